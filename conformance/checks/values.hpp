#pragma once

#include <cmath>

#include "checks/placement.hpp"

namespace tenon::conformance {

/// The elements of input number `position`. With Spread::special, two neighbouring inputs of the
/// same large shape hold every pair of special values.
HostArray draw_values(const OperandSpec& spec, size_t position, Random random);

/// The same for a device that holds an int64 in 32 bits. Only a planted value may not fit.
HostArray draw_narrow_values(const OperandSpec& spec, size_t position, Random random);

struct FloatFormat {
  int digits;
  int max_exponent;

  double smallest_normal() const { return std::ldexp(1, 1 - max_exponent); }
  double smallest_subnormal() const { return smallest_normal() * epsilon(); }
  double epsilon() const { return std::ldexp(1, 1 - digits); }
  /// Half the distance from 1 to the next number.
  double roundoff() const { return epsilon() / 2; }
  double largest() const { return std::ldexp(2 - epsilon(), max_exponent); }
};

FloatFormat format_of(DType dtype);

/// Gives each subnormal element this magnitude, and says whether there was one.
bool replace_subnormals(HostArray& values, double magnitude);

}  // namespace tenon::conformance
