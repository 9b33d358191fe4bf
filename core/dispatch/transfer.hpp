// Moving elements with the allocator table's copies, which every plugin has. Those that involve
// the host return when they are done.
#pragma once

#include <tenon/tensor.hpp>

namespace tenon::detail {

/// For a dense tensor that is not empty, and host memory with the same layout.
void upload(const Tensor& target, const void* source);
/// All from the tensor's lowest element to its highest, gaps included.
void download(void* target, const Tensor& source);

/// A copy on one device, if the two are dense with the same dtype and strides.
bool try_copying_bytes(const Tensor& target, const Tensor& source);

/// A tensor on the host device with the same elements: over the same memory if the host can address
/// it, and otherwise a copy. Waits for the current stream.
Tensor seen_from_host(const Tensor& tensor);

/// Copies between any two devices, converting and broadcasting. The target must not overlap itself.
void transfer(const Tensor& target, const Tensor& source);

}  // namespace tenon::detail
