// One memory, seen as PyTorch's tensor and as Tenon's.
#pragma once

#include <ATen/core/Tensor.h>

#include <tenon/tensor.hpp>

#include "tensor/thread_state.hpp"

namespace tenon::bridge {

c10::ScalarType torch_dtype(DType dtype);
/// Nothing for a dtype that Tenon or the device lacks. Such tensors are kept as bytes.
std::optional<DType> dtype_on(Device device, c10::ScalarType dtype);

inline std::string name_of(c10::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

inline IntArrayRef dims(c10::IntArrayRef list) { return {list.data(), list.size()}; }
inline c10::IntArrayRef dims(IntArrayRef list) { return {list.data(), list.size()}; }

/// The elements of a tensor on the plugin or on PyTorch's CPU, without a copy.
Tensor seen_by_tenon(const at::Tensor& tensor, DType dtype);
/// Its bytes, along one more dimension.
Tensor bytes_of(const at::Tensor& tensor);

/// PyTorch's tensor over memory that nothing else refers to. No stride may be negative.
at::Tensor handed_over(const Tensor& tensor);
/// The same in a storage that PyTorch has already, which starts `byte_offset` into the memory.
at::Tensor seen_by_pytorch(const Tensor& tensor, c10::Storage storage, int64_t byte_offset = 0);

/// For a scope, ops run below Tenon's own autograd, autocast and inference mode.
struct BelowLayers {
  detail::WithoutLayers layers;
  detail::ScopedValue<bool> inference{detail::thread_state.inference, false};
};

}  // namespace tenon::bridge
