// The two 8-bit floats: a sign, then the exponent, then the fraction.
#pragma once

#include <cstdint>
#include <tenon/dtype.hpp>

namespace tenon::detail {

struct Float8Format {
  static constexpr int kSign = 0x80;
  static constexpr int kNan = 0x7f;

  int fraction_bits;
  /// That of the least normal number.
  int least_exponent;
  /// What every greater magnitude is rounded as.
  float limit;
  bool has_infinity;

  /// Rounds to nearest even.
  uint8_t encode(float value) const;
  double decode(uint8_t bits) const;
};

/// As in PyTorch, e4m3fn saturates, and e5m2 overflows to infinity, which has the bits of 2^16.
constexpr Float8Format float8_format(DType dtype) {
  return dtype == kFloat8_e4m3fn ? Float8Format{3, -6, 448, false}
                                 : Float8Format{2, -14, 65536, true};
}

}  // namespace tenon::detail
