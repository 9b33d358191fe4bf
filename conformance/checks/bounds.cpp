#include "checks/bounds.hpp"

#include <algorithm>
#include <cmath>

#include "cases/numerics.hpp"
#include "cases/resize.hpp"
#include "cases/samples.hpp"
#include "checks/values.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;
using detail::Family;

/// How many terms one element of a result can have, beyond the first.
double reduction_length(const Op& op, const Case& c, const HostOperands& operands) {
  if (op.family == Family::elementwise && !c.is_derivative()) {
    return 0;
  }
  const bool by_family = op.has_kernels() && !c.is_derivative();
  int64_t length = 0;
  for (const HostOperand& input : operands.inputs) {
    const Shape& shape = input.values.shape;
    if (by_family && is_matrix_product(op)) {
      return static_cast<double>(shape.back());
    }
    const bool line = by_family && op.family == Family::along_dim && !shape.empty();
    length = std::max(length, line ? shape[line_dim(c)] : input.values.size());
  }
  return static_cast<double>(length);
}

/// Whether every element of every floating-point input passes the test.
bool all_inputs(const HostOperands& operands, const auto& test) {
  return std::ranges::all_of(operands.inputs, [&](const HostOperand& input) {
    for (int64_t i = 0; i < input.values.size() && is_floating_point(input.values.dtype); ++i) {
      if (!test(input.values.real(i))) {
        return false;
      }
    }
    return true;
  });
}

/// Sums of small multiples of a half, and of their products, are exact in float32 in any order.
bool sums_exactly(const Op& op, const Case& c, const HostOperands& operands, double length) {
  const bool plain_sum = combiner_of(op, c) == "sum" || is_matrix_product(op);
  return plain_sum && (length + 1) * 64 < 0x1p24 && all_inputs(operands, [](double value) {
           return std::abs(value) <= 4 && value * 2 == std::round(value * 2);
         });
}

/// What the device's inexact kernels add to a relative error, in one step.
double declared_error(const Case& c) {
  // Each of two factors may be cut, which loses up to one unit in its last place.
  const double factors = c.declares(TENON_NUMERICS_REDUCED_PRECISION) ? 0x1p-6
                         : c.reduced_entry                            ? 0x1p-9
                                                                      : 0;
  return factors + (c.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS) ? 0x1p-15 : 0);
}

/// `steps` is the dtype that values are rounded to between the ops of a composite or a derivative.
Bound bound_for(const Op& op, const Case& c, Accuracy accuracy, DType dtype, double length,
                std::optional<DType> steps) {
  const auto underflow = [&](DType of) {
    // A function of one step has nothing to lose to flushing but its result.
    const bool flushes = may_flush(op, c) && (accuracy != Accuracy::approximated || steps);
    return flushes ? format_of(of).smallest_normal() : format_of(of).smallest_subnormal();
  };
  const DType working = detail::widened(dtype);
  const double base = accuracy == Accuracy::accumulated    ? 4
                      : accuracy == Accuracy::approximated ? 8
                                                           : 16;
  // A tree multiplies equal factors by squaring, which repeats one rounding in every pair.
  const double growth = std::max(4 * std::sqrt(length), combiner_of(op, c) == "prod" ? length : 0);
  Bound bound{(base + growth) * format_of(working).roundoff(), (4 + length) * underflow(working)};
  if (steps) {
    bound.relative += 8 * format_of(*steps).roundoff();
    bound.absolute += 4 * underflow(*steps);
  }
  const bool one_step =
      !steps && (op.kind == detail::OpKind::primitive || accuracy == Accuracy::accumulated);
  bound.relative += declared_error(c) * (one_step ? 1 : 8);
  return bound;
}

}  // namespace

Accuracy accuracy_of(const Op& op, const Case& c) {
  const Accuracy own = selects(op, c) ? std::min(op.accuracy, Accuracy::rounded) : op.accuracy;
  return c.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS) ? std::max(own, Accuracy::approximated)
                                                          : own;
}

bool may_flush(const Op& op, const Case& c) {
  // Instructions that multiply and add bfloat16 flush, on every processor that has them.
  const bool in_bfloat16 = multiplies_factors(op) && (c.dtype == kBFloat16 || c.reduced_entry);
  return in_bfloat16 || c.declares(TENON_NUMERICS_REDUCED_PRECISION) ||
         (c.declares(TENON_NUMERICS_FLUSHES_SUBNORMALS) && !only_moves(op, c));
}

Bound result_bound(const Op& op, const Case& c, const HostOperands& operands, DType dtype) {
  const Accuracy accuracy = accuracy_of(op, c);
  const double length = reduction_length(op, c, operands);
  if (accuracy == Accuracy::accumulated && sums_exactly(op, c, operands, length)) {
    return {};
  }
  const bool rounds_between =
      op.kind == detail::OpKind::composite || (op.rounds_midway && detail::is_half(c.dtype));
  return bound_for(op, c, accuracy, dtype, length,
                   rounds_between ? std::optional(c.autocast().value_or(dtype)) : std::nullopt);
}

Bound derivative_bound(const Op& op, const Case& c, const HostOperands& operands, DType dtype,
                       DType coarsest) {
  return bound_for(op, c, Accuracy::normwise, dtype, reduction_length(op, c, operands), coarsest);
}

}  // namespace tenon::conformance
