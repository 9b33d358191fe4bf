// For ops over lists of tensors.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

template <class Function>
std::vector<Tensor> each(TensorList tensors, Function function) {
  std::vector<Tensor> results;
  results.reserve(tensors.size());
  for (const Tensor& x : tensors) {
    results.push_back(function(x));
  }
  return results;
}

/// The first of the tensors. Throws if there is none, or if they are not all on one device.
inline const Tensor& first_of(std::string_view op, TensorList tensors) {
  if (tensors.empty()) {
    fail("{}: expected at least one tensor", op);
  }
  for (const Tensor& x : tensors) {
    if (x.device() != tensors[0].device()) {
      fail("{}: the tensors are on {} and {}. Move them with to().", op, tensors[0].device().str(),
           x.device().str());
    }
  }
  return tensors[0];
}

/// The dtype that holds them all, whatever their shapes.
inline DType common_dtype(TensorList tensors) {
  DType dtype = tensors.empty() ? kBool : tensors[0].dtype();
  for (const Tensor& x : tensors) {
    dtype = promote_types(dtype, x.dtype());
  }
  return dtype;
}

}  // namespace tenon::detail
