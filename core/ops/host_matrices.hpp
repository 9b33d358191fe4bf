// Factorisations of one matrix on the host, in float64. Matrices are dense, row by row.
#pragma once

#include <cstdint>
#include <span>

namespace tenon::detail {

/// Inverts a matrix of n rows in place. False if it is singular, and then it holds anything.
bool invert(std::span<double> matrix, int64_t n);

/// The thin SVD of a finite matrix of m rows and n columns. With k = min(m, n), `factors` gets
/// m + 1 + n rows of k: U, the singular values from the greatest down, and V. False if the
/// iteration does not converge.
bool decompose_singular(std::span<const double> matrix, int64_t m, int64_t n,
                        std::span<double> factors);

}  // namespace tenon::detail
