// Sharing host memory with other frameworks, without a copy. Include <dlpack/dlpack.h> for the
// structs.
#pragma once

#include <tenon/tensor.hpp>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tenon {

/// Lends the tensor's memory until the result's deleter is called, which any thread may do, once.
/// The tensor must be in the host's memory. Autograd sees nothing that the borrower does.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);
/// For consumers from before DLPack 1.0. Refuses read-only memory, which it cannot mark.
DLManagedTensor* to_dlpack_legacy(const Tensor& tensor);

/// A tensor on `cpu` over the producer's memory, with any strides. Ops refuse to write to memory
/// that is marked read-only. The deleter runs once, on the thread that drops the last tensor over
/// the memory. If this throws, `managed` is still the caller's.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace tenon
