// Moving elements with the allocator table's copies, which every plugin has.
#pragma once

#include <tenon/tensor.hpp>

namespace tenon::detail {

/// The first values of a new, dense tensor that is not empty, from host memory with the same
/// layout, which is free again on return. It waits for the device only if there are many.
void upload(const Tensor& target, const void* source);
/// All from the tensor's lowest element to its highest, gaps included. Waits for the device.
void download(void* target, const Tensor& source);

/// A copy on one device, if the two are dense with the same dtype and strides.
bool try_copying_bytes(const Tensor& target, const Tensor& source);

/// A tensor on the host device with the same elements: over the same memory if the host can address
/// it, and otherwise a copy. Waits for the current stream.
Tensor seen_from_host(const Tensor& tensor);

/// A new host tensor without gaps, in memory that `device` has pinned.
Tensor allocate_pinned(DeviceState& device, DType dtype, IntArrayRef sizes, IntArrayRef strides);

/// Copies between any two devices, converting and broadcasting. The target must not overlap itself.
/// The host does not wait for a copy between peers; with `non_blocking`, nor for one from the host
/// or into pinned memory.
void transfer(const Tensor& target, const Tensor& source, bool non_blocking = false);

}  // namespace tenon::detail
