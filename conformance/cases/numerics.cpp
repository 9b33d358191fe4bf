#include "cases/numerics.hpp"

#include <algorithm>

#include "cases/resize.hpp"
#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;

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

bool only_moves(const Op& op, const Case& c) {
  if (op.id == TENON_OP_COPY) {
    return c.inputs[0].dtype == c.dtype;
  }
  return op.id == TENON_OP_FILL || op.id == TENON_OP_GATHER || combiner_of(op, c) == "replace" ||
         (op.id == TENON_OP_WHERE && c.inputs[1].dtype == c.inputs[2].dtype);
}

bool selects(const Op& op, const Case& c) {
  const std::string_view combiner = combiner_of(op, c);
  return op.accuracy <= Accuracy::rounded ||
         (!combiner.empty() && combiner != "sum" && combiner != "prod");
}

bool has_unfit_scalar(const Op& op, const Case& c) {
  if (!c.declares(TENON_NUMERICS_NARROW_INT64) || c.dtype != kInt64) {
    return false;
  }
  if (op.id == TENON_OP_FILL) {
    return !fits_in_32_bits(parse_scalar(c.attrs[TENON_FILL_VALUE]).to<int64_t>());
  }
  return std::ranges::any_of(c.inputs, [](const OperandSpec& input) {
    return input.layout == Layout::number && !fits_in_32_bits(input.planted.value_or(0));
  });
}

}  // namespace tenon::conformance
