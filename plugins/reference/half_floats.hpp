// float16 and bfloat16, from their definitions.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenon::reference {

struct HalfFormat {
  int fraction_bits;
  int max_exponent;
};

inline constexpr HalfFormat float16_format{.fraction_bits = 10, .max_exponent = 15};
inline constexpr HalfFormat bfloat16_format{.fraction_bits = 7, .max_exponent = 127};

// Rounds to nearest even in one step: going through float would round twice.
inline uint16_t encode(long double value, HalfFormat format) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = (2 * format.max_exponent + 1) << format.fraction_bits;
  if (std::isnan(value)) {
    return sign | infinity | 1 << (format.fraction_bits - 1);
  }
  if (value == 0) {
    return sign;
  }
  const int min_exponent = 1 - format.max_exponent;
  const int exponent = std::max(std::ilogb(value), min_exponent);
  if (exponent > format.max_exponent) {
    return sign | infinity;
  }
  const long significand =
      std::lrint(std::scalbn(std::abs(value), format.fraction_bits - exponent));
  // The significand's leading bit adds one to the exponent field, and a subnormal has none. One
  // that was rounded up to the next power of two adds another, which may make infinity.
  return sign | (((exponent - min_exponent) << format.fraction_bits) + significand);
}

inline float decode_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float decode_float16(uint16_t bits) {
  const float sign = (bits & 0x8000) != 0 ? -1 : 1;
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  if (exponent == 31) {
    using Limits = std::numeric_limits<float>;
    return std::copysign(fraction == 0 ? Limits::infinity() : Limits::quiet_NaN(), sign);
  }
  if (exponent == 0) {
    return sign * fraction * 0x1p-24f;
  }
  return sign * (1024 + fraction) * 0x1p-25f * (1 << exponent);
}

}  // namespace tenon::reference
