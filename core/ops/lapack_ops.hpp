// The ops that factorise matrices and solve with them.
#pragma once

#include "ops/matrix_checks.hpp"

namespace tenon::detail {

/// Only the two that solve have derivatives. None of them throws because of a value.
extern const Op qr_op, cholesky_op, solve_op, solve_triangular_op, eigh_op, svd_op;

/// Whether a call on `a` would be given a gradient or a tangent.
inline bool is_differentiated(const Tensor& a) {
  return (thread_state.layers & layers_of(impl(a)) & kAutogradLayer) != 0;
}

inline Tensor transposed_matrices(const Tensor& x) { return x.transpose(-2, -1); }

/// solve_triangular_op, for x a = b.
Tensor solved_from_right(const Tensor& a, const Tensor& b, bool upper, bool unit = false);

}  // namespace tenon::detail
