// What formulas and schedules mean, worked out slowly on the host.
#pragma once

#include <vector>

#include "numerics/host_array.hpp"
#include "schedule/schedule.hpp"

namespace tenon::detail {

/// The formula's arrays after its stores. It shares nothing with the scheduler but the arithmetic.
std::vector<HostArray> evaluate(const Formula& formula, std::vector<HostArray> arrays);

/// The formula's arrays after each kernel's steps have run in order. Throws at a position outside
/// its operand.
std::vector<HostArray> evaluate(const Schedule& schedule, std::vector<HostArray> arrays);

}  // namespace tenon::detail
