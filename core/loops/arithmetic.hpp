// The elementwise ops on single values, as <tenon/ops.h> states them. It shares no code with any
// plugin.
#pragma once

#include <array>
#include <tenon/scalar.hpp>

namespace tenon::detail::loops {

/// An elementwise op without attributes, with a result of `dtype`. Floats are worked out in float64
/// and rounded once. Throws for any other op, and for an integer divided by zero.
Scalar compute(uint32_t op, DType dtype, const std::array<Scalar, 3>& args);

/// `combiner` is a TENON_COMBINE_*.
Scalar combine(uint32_t combiner, DType dtype, Scalar old, Scalar value);

/// What a combiner other than REPLACE leaves every value unchanged with.
Scalar identity_of(uint32_t combiner, DType dtype);

}  // namespace tenon::detail::loops
