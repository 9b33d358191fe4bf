// Systems with a subnormal pivot, whose reciprocal may overflow. OpenBLAS's getrf then skips the
// division without a word, and its trsm multiplies by infinity. These divide, and are slow.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/view.hpp"

namespace tenon_cpu {

// No double is subnormal in it.
using Extended = long double;

// Whether the diagonal of a dense [n, n] matrix holds a subnormal.
template <class T>
bool has_tiny_pivot(const T* a, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    if (std::fpclassify(a[i * n + i]) == FP_SUBNORMAL) {
      return true;
    }
  }
  return false;
}

// Replaces the [n, k] right-hand sides `x` by the solution for a triangle of `a`. Both are
// row-major, with those strides between rows.
template <class T>
void substitute(const T* a, int64_t a_stride, T* x, int64_t x_stride, int64_t n, int64_t k,
                bool upper) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = upper ? n - 1 - step : step;
    for (int64_t column = 0; column < k; ++column) {
      Extended rest = x[i * x_stride + column];
      for (int64_t j = upper ? i + 1 : 0; j < (upper ? n : i); ++j) {
        rest -= static_cast<Extended>(a[i * a_stride + j]) * x[j * x_stride + column];
      }
      x[i * x_stride + column] = static_cast<T>(rest / a[i * a_stride + i]);
    }
  }
}

// Solves a x = b by Gauss's elimination with partial pivoting, in `rows`, which has room for `a`
// and `b` side by side. Returns gesv's `info`.
template <class T>
int32_t eliminate(const View& a, const View& b, const View& x, Extended* rows) {
  const int64_t n = b.dims[0].size;
  const int64_t k = b.dims[1].size;
  const auto row = [&](int64_t i) { return rows + i * (n + k); };
  const auto at = [](const View& matrix, int64_t i, int64_t j) -> T& {
    return reinterpret_cast<T*>(matrix.data)[i * matrix.dims[0].stride + j * matrix.dims[1].stride];
  };
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n + k; ++j) {
      row(i)[j] = j < n ? at(a, i, j) : at(b, i, j - n);
    }
  }
  for (int64_t p = 0; p < n; ++p) {
    int64_t largest = p;
    for (int64_t i = p + 1; i < n; ++i) {
      largest = std::abs(row(i)[p]) > std::abs(row(largest)[p]) ? i : largest;
    }
    if (row(largest)[p] == 0) {
      return static_cast<int32_t>(p + 1);
    }
    if (largest != p) {
      std::swap_ranges(row(p), row(p + 1), row(largest));
    }
    for (int64_t i = p + 1; i < n; ++i) {
      const Extended factor = row(i)[p] / row(p)[p];
      for (int64_t j = p + 1; j < n + k; ++j) {
        row(i)[j] -= factor * row(p)[j];
      }
    }
  }
  substitute(rows, n + k, rows + n, n + k, n, k, true);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < k; ++j) {
      at(x, i, j) = static_cast<T>(row(i)[n + j]);
    }
  }
  return 0;
}

}  // namespace tenon_cpu
