// The checks around a factorisation or a solve.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

void require_matrices(std::string_view op, const Tensor& a);
void require_squares(std::string_view op, const Tensor& a);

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

}  // namespace tenon::detail
