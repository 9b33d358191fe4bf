#include "numerics/bounds.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::detail {
namespace {

/// How many terms one element of a result can have, beyond the first.
double reduction_length(const JudgedCall& call) {
  if (call.op.family == Family::elementwise && !call.is_derivative) {
    return 0;
  }
  const bool by_family = call.op.has_kernels() && !call.is_derivative;
  int64_t length = 0;
  for (const HostArray* input : call.inputs) {
    const std::vector<int64_t>& shape = input->shape;
    if (by_family && is_matrix_product(call.op)) {
      return static_cast<double>(shape.back());
    }
    if (by_family && is_factorisation(call.op)) {
      return static_cast<double>(shape.end()[-2] * shape.back());
    }
    const bool line = by_family && call.op.family == Family::along_dim && !shape.empty();
    length = std::max(length, line ? shape[call.line_dim] : input->size());
  }
  return static_cast<double>(length);
}

/// Whether every element of every floating-point input passes the test.
bool all_inputs(const JudgedCall& call, const auto& test) {
  return std::ranges::all_of(call.inputs, [&](const HostArray* input) {
    for (int64_t i = 0; i < input->size() && is_floating_point(input->dtype); ++i) {
      if (!test(input->real(i))) {
        return false;
      }
    }
    return true;
  });
}

/// Sums of small multiples of a half, and of their products, are exact in float32 in any order.
bool sums_exactly(const JudgedCall& call, double length) {
  const bool plain_sum = call.combiner == "sum" || is_matrix_product(call.op);
  return plain_sum && (length + 1) * 64 < 0x1p24 && all_inputs(call, [](double value) {
           return std::abs(value) <= 4 && value * 2 == std::round(value * 2);
         });
}

/// What the device's inexact kernels add to a relative error, in one step.
double declared_error(const JudgedCall& call) {
  // Each of two factors may be cut, which loses up to one unit in its last place.
  const double factors = call.declares(TENON_NUMERICS_REDUCED_PRECISION) ? 0x1p-6
                         : call.reduced_entry                            ? 0x1p-9
                                                                         : 0;
  return factors + (call.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS) ? 0x1p-15 : 0);
}

/// `steps` is the dtype that values are rounded to between the ops of a composite or a derivative.
Bound bound_for(const JudgedCall& call, Accuracy accuracy, DType dtype, double length,
                std::optional<DType> steps) {
  const auto underflow = [&](DType of) {
    // A function of one step has nothing to lose to flushing but its result.
    const bool flushes = call.may_flush() && (accuracy != Accuracy::approximated || steps);
    return flushes ? format_of(of).smallest_normal() : format_of(of).smallest_subnormal();
  };
  const DType working = widened(dtype);
  const double base = accuracy == Accuracy::accumulated    ? 4
                      : accuracy == Accuracy::approximated ? 8
                                                           : 16;
  // A tree multiplies equal factors by squaring, which repeats one rounding in every pair.
  const double squaring = call.combiner == "prod" ? length : 0;
  // A loop over equal terms rounds each the same way. A longer sum has to be made in blocks.
  const double drift =
      call.from_program && accuracy == Accuracy::accumulated ? std::min(length, 8192.0) / 2 : 0;
  const double growth = std::max({4 * std::sqrt(length), squaring, drift});
  Bound bound{(base + growth) * format_of(working).roundoff(), (4 + length) * underflow(working)};
  if (steps) {
    bound.relative += 8 * format_of(*steps).roundoff();
    bound.absolute += 4 * underflow(*steps);
  }
  const bool one_step =
      !steps && (call.op.kind == OpKind::primitive || accuracy == Accuracy::accumulated);
  bound.relative += declared_error(call) * (one_step ? 1 : 8);
  return bound;
}

}  // namespace

Bound result_bound(const JudgedCall& call, DType dtype) {
  const Accuracy accuracy = call.accuracy();
  const double length = reduction_length(call);
  if (accuracy == Accuracy::accumulated && sums_exactly(call, length)) {
    return {};
  }
  std::optional<DType> steps;
  if (call.op.kind == OpKind::composite) {
    steps = call.autocast.value_or(dtype);
  } else if (call.op.rounds_midway && is_half(call.autocast.value_or(call.dtype))) {
    steps = dtype;
  }
  return bound_for(call, accuracy, dtype, length, steps);
}

Bound derivative_bound(const JudgedCall& call, DType dtype, DType coarsest) {
  return bound_for(call, Accuracy::normwise, dtype, reduction_length(call), coarsest);
}

}  // namespace tenon::detail
