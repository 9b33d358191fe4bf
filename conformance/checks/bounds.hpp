// How far a floating-point result may be from the true one. docs/numerics.md states the same.
#pragma once

#include "checks/operands.hpp"

namespace tenon::conformance {

/// An error of `relative * scale + absolute`.
struct Bound {
  double relative = 0;
  double absolute = 0;
};

/// The op's class, as the case's combiner and its device's declarations leave it.
detail::Accuracy accuracy_of(const Op& op, const Case& c);

/// Whether subnormal operands and results may count as zero.
bool may_flush(const Op& op, const Case& c);

/// For a result of this dtype, if its accuracy is worse than `rounded`.
Bound result_bound(const Op& op, const Case& c, const HostOperands& operands, DType dtype);

/// For a gradient or tangent, whose steps round to `coarsest`.
Bound derivative_bound(const Op& op, const Case& c, const HostOperands& operands, DType dtype,
                       DType coarsest);

}  // namespace tenon::conformance
