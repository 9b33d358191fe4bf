#pragma once

#include "checks/placement.hpp"

namespace tenon::conformance {

/// The elements of input number `position`. With Spread::special, two neighbouring inputs of the
/// same large shape hold every pair of special values.
HostArray draw_values(const OperandSpec& spec, size_t position, Random random);

}  // namespace tenon::conformance
