#include "runtime/float8.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tenon::detail {

uint8_t Float8Format::encode(float value) const {
  const int sign = std::signbit(value) ? kSign : 0;
  if (std::isnan(value)) {
    return sign | kNan;
  }
  const float magnitude = std::min(std::abs(value), limit);
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  // The leading bit, and a carry out of the fraction, add themselves to the exponent's field.
  const float significand = std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent));
  return sign | (((exponent - least_exponent) << fraction_bits) + static_cast<int>(significand));
}

double Float8Format::decode(uint8_t bits) const {
  const int field = (bits & ~kSign) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const int significand = fraction | (field == 0 ? 0 : 1 << fraction_bits);
  double magnitude =
      std::ldexp(significand, std::max(field, 1) - 1 + least_exponent - fraction_bits);
  if (magnitude > limit) {
    // A quiet NaN that keeps the fraction.
    magnitude = std::bit_cast<double>(uint64_t{0xfff} << 51 | static_cast<uint64_t>(fraction)
                                                                  << (52 - fraction_bits));
  } else if (magnitude == limit && has_infinity) {
    magnitude = std::numeric_limits<double>::infinity();
  }
  return std::copysign(magnitude, (bits & kSign) != 0 ? -1 : 1);
}

}  // namespace tenon::detail
