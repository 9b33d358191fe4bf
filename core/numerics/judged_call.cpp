#include "numerics/judged_call.hpp"

#include <algorithm>

namespace tenon::detail {
namespace {

/// Whether its formula has a division, a root or a transcendental function.
bool has_functions(const Op& op) {
  switch (op.id) {
    case TENON_OP_DIV:
    case TENON_OP_SQRT:
      return true;
    case TENON_OP_REDUCE:
    case TENON_OP_SCAN:
    case TENON_OP_SCATTER:
    case TENON_OP_SOFTMAX_BACKWARD:
    case TENON_OP_MAX_POOL_BACKWARD:
    case TENON_OP_SGD_STEP:
    case TENON_OP_SGD_MOMENTUM_STEP:
      return false;
    default:
      return op.accuracy > Accuracy::rounded &&
             !(op.accuracy == Accuracy::accumulated && multiplies_factors(op));
  }
}

}  // namespace

uint32_t inexact_in(const Op& op, DType dtype) {
  return (dtype == kFloat32 && multiplies_factors(op) ? TENON_NUMERICS_REDUCED_PRECISION : 0) |
         (is_floating_point(dtype) && has_functions(op) ? TENON_NUMERICS_APPROXIMATE_FUNCTIONS : 0);
}

bool multiplies_factors(const Op& op) {
  return op.has_kernels() && (is_matrix_product(op) || op.name.starts_with("convolution") ||
                              op.name.find("attention") != std::string_view::npos);
}

bool is_matrix_product(const Op& op) {
  return (op.has_kernels() && op.family == Family::matrix && !is_factorisation(op)) ||
         op.id == TENON_OP_MATMUL_BIAS;
}

bool holds_vectors(const Op& op, size_t output) {
  const std::string_view name = op.outputs[output].name;
  return is_factorisation(op) && !op.attrs.empty() && op.attrs[0].name == "vectors" &&
         (name == "q" || name == "u" || name == "v" || name == "vh");
}

bool selects(const Op& op, std::string_view combiner) {
  return op.accuracy <= Accuracy::rounded ||
         (!combiner.empty() && combiner != "sum" && combiner != "prod");
}

bool JudgedCall::only_moves() const {
  if (op.id == TENON_OP_COPY) {
    return inputs[0]->dtype == dtype;
  }
  return op.id == TENON_OP_FILL || op.id == TENON_OP_GATHER || combiner == "replace" ||
         (op.id == TENON_OP_WHERE && inputs[1]->dtype == inputs[2]->dtype);
}

bool JudgedCall::may_flush() const {
  // Instructions that multiply and add bfloat16 flush, on every processor that has them.
  const bool in_bfloat16 = multiplies_factors(op) && (dtype == kBFloat16 || reduced_entry);
  return in_bfloat16 || declares(TENON_NUMERICS_REDUCED_PRECISION) ||
         (declares(TENON_NUMERICS_FLUSHES_SUBNORMALS) && !only_moves());
}

Accuracy JudgedCall::accuracy() const {
  const Accuracy own =
      selects(op, combiner) ? std::min(op.accuracy, Accuracy::rounded) : op.accuracy;
  return declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS) ? std::max(own, Accuracy::approximated)
                                                        : own;
}

}  // namespace tenon::detail
