#pragma once

#include <cmath>

#include "checks/placement.hpp"

namespace tenon::conformance {

/// The elements of input number `position`. With Spread::special, two neighbouring inputs of the
/// same large shape hold every pair of special values.
HostArray draw_values(const OperandSpec& spec, size_t position, Random random);

/// The same for a device that holds an int64 in 32 bits. Only a planted value may not fit.
HostArray draw_narrow_values(const OperandSpec& spec, size_t position, Random random);

using detail::FloatFormat;
using detail::format_of;
using detail::replace_subnormals;

}  // namespace tenon::conformance
