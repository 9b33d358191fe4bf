// What the low-rank methods ask of a matrix.
#pragma once

#include <limits>

#include "ops/define.hpp"

namespace tenon::detail {

inline bool is_stored_sparsely(const Tensor& a) { return a.is_sparse() || a.is_sparse_csr(); }

/// The matrix in the form that multiplies fastest.
inline Tensor for_products(const Tensor& a) {
  return a.defined() && a.is_sparse() ? a.to_sparse_csr() : a;
}

inline double epsilon_of(DType dtype) {
  return dtype == kFloat64 ? std::numeric_limits<double>::epsilon()
                           : std::numeric_limits<float>::epsilon();
}

inline void check_matrices(std::string_view op, const Tensor& a) {
  if (a.dtype() != kFloat32 && a.dtype() != kFloat64) {
    fail<TypeError>("{}: A is {}; expected float32 or float64", op, a.dtype());
  }
  if (a.dim() < 2 || (is_stored_sparsely(a) && a.dim() != 2)) {
    fail<ValueError>("{}: A has the shape {}; expected a matrix, or a dense batch of them", op,
                     a.sizes());
  }
}

inline void check_beside(std::string_view op, std::string_view name, const Tensor& x,
                         const Tensor& a) {
  if (x.dtype() != a.dtype() || x.device() != a.device()) {
    fail<TypeError>("{}: A is {} on {}, and {} is {} on {}", op, a.dtype(), a.device().str(), name,
                    x.dtype(), x.device().str());
  }
}

}  // namespace tenon::detail
