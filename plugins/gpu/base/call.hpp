// The parts of a call, in the types that kernels want.
#pragma once

#include <tenon/plugin.h>

#include "base/platform.hpp"

namespace tenon::gpu {

/// An operand's first element, or nullptr for an absent one.
template <class T>
T* data(const TenonTensor* tensor) {
  return tensor != nullptr ? static_cast<T*>(tenon_data(tensor)) : nullptr;
}

/// An operand of one dimension, as a kernel's argument.
template <class T>
struct Vector {
  T* first;  ///< nullptr for an absent one
  int64_t stride;

  Vector(const TenonTensor* tensor)
      : first(data<T>(tensor)), stride(tensor != nullptr ? tensor->dl.strides[0] : 0) {}

  GPU_FUNCTION T& operator[](int64_t i) const { return first[i * stride]; }
};

inline int element_size(const TenonTensor* tensor) { return tensor->dl.dtype.bits / 8; }

GPU_SHARED_FUNCTION bool is_aligned(const void* address, size_t bytes) {
  return (reinterpret_cast<uintptr_t>(address) & (bytes - 1)) == 0;
}

/// A `scalar` attribute as an element of the dtype.
uint64_t element_bits(const TenonAttr& value, uint32_t dtype);

void* workspace_bytes(const TenonCall& call, uint64_t bytes);

/// Scratch memory, aligned to 256 bytes, that lasts until the call's work has finished.
template <class T>
T* workspace(const TenonCall& call, int64_t count) {
  return static_cast<T*>(workspace_bytes(call, count * sizeof(T)));
}

}  // namespace tenon::gpu
