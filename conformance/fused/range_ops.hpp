// One step, on intervals.
#pragma once

#include <cmath>

#include "fused/ranges.hpp"

namespace tenon::conformance {

/// The order of a Range's ends.
inline bool is_below(double a, double b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

/// `dtype` is the result's, and the arguments have one size.
Range applied(const detail::Op& op, DType dtype, const std::vector<Range>& args, uint32_t numerics);

/// Combines each `length` neighbouring terms. `drawn`: they are independent of each other.
Range reduced(uint32_t combiner, const Range& terms, int64_t length, bool drawn, uint32_t numerics);

}  // namespace tenon::conformance
