// What the low-rank methods ask of a matrix.
#pragma once

#include <limits>

#include "ops/define.hpp"

namespace tenon::detail {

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
  if (a.dim() < 2 || (!is_strided(a) && a.dim() != 2)) {
    fail<ValueError>("{}: A is {}, with the shape {}; expected a matrix, or a dense batch of them",
                     op, is_strided(a) ? "dense" : "sparse", a.sizes());
  }
}

inline void check_beside(std::string_view op, std::string_view name, const Tensor& x,
                         const Tensor& a) {
  if (x.dtype() != a.dtype()) {
    fail<TypeError>("{}: A is {}, and {} is {}", op, a.dtype(), name, x.dtype());
  }
  if (x.device() != a.device()) {
    fail<ValueError>("{}: A is on {}, and {} is on {}", op, a.device().str(), name,
                     x.device().str());
  }
}

}  // namespace tenon::detail
