// The ops that factorise matrices and solve with them, and the checks around their calls.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// Only the two that solve have derivatives. None of them throws because of a value.
extern const Op qr_op, cholesky_op, solve_op, solve_triangular_op, eigh_op, svd_op;

/// Checks that `a` holds matrices of floats. The result says how to compute with them: 16-bit
/// floats in float32, in which autocast also leaves the results.
Widened checked_matrices(std::string_view op, const Tensor& a);
Widened checked_squares(std::string_view op, const Tensor& a);

/// The elements of a square matrix that an op reads.
enum class Triangle : uint8_t { both, lower, upper, strictly_lower, strictly_upper };

Triangle triangle_of(bool upper, bool unit);
/// With zeros in place of the others.
Tensor only(Triangle triangle, const Tensor& a);

/// These wait for the device, and throw a LinAlgError that names the first matrix at fault.
void require_finite(std::string_view op, const Tensor& a, Triangle read = Triangle::both,
                    std::string_view name = "the input");
/// `info` is [..., 1, 1], and 0 for a matrix that is in order. In `fault`, {} is any other value.
void require_no_fault(std::string_view op, const Tensor& info, std::string_view fault);

/// Whether a call on `a` would be given a gradient or a tangent.
inline bool is_differentiated(const Tensor& a) {
  return (thread_state.layers & layers_of(impl(a)) & kAutogradLayer) != 0;
}

inline Tensor transposed_matrices(const Tensor& x) { return x.transpose(-2, -1); }

/// solve_triangular_op, for x a = b.
Tensor solved_from_right(const Tensor& a, const Tensor& b, bool upper, bool unit = false);

}  // namespace tenon::detail
