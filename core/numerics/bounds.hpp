// How far a floating-point result may be from the true one. docs/numerics.md states the same.
#pragma once

#include "numerics/judged_call.hpp"

namespace tenon::detail {

/// An error of `relative * scale + absolute`.
struct Bound {
  double relative = 0;
  double absolute = 0;
};

/// For a result of this dtype, if its accuracy is worse than `rounded`.
Bound result_bound(const JudgedCall& call, DType dtype);

/// For a gradient or tangent, whose steps round to `coarsest`.
Bound derivative_bound(const JudgedCall& call, DType dtype, DType coarsest);

}  // namespace tenon::detail
