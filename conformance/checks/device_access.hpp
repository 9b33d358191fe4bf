// A device's memory through its plugin's own tables, so that no kernel and no route of core's has
// a part in placing or reading what a check judges.
#pragma once

#include <tenon/tensor.hpp>

#include "checks/placement.hpp"
#include "runtime/device_state.hpp"

namespace tenon::conformance {

using detail::DeviceState;

/// A new contiguous tensor, and any tensor's elements. Both wait for the current stream.
Tensor upload(DeviceState& device, const HostArray& values);
HostArray download(const Tensor& tensor);

/// Bytes at an offset into a tensor's storage. Both wait for the current stream.
void write_storage(const Tensor& tensor, uint64_t offset, const Bytes& bytes);
Bytes read_storage(const Tensor& tensor, uint64_t offset, uint64_t bytes);

/// The size to allocate. Skips the case if no buffer of the device is so large.
uint64_t buffer_bytes(const DeviceState& device, DType dtype, const Shape& shape);

/// A contiguous tensor in a buffer that core's cache never sees. Undefined if there is no room.
Tensor allocate_own(DeviceState& device, DType dtype, const Shape& shape);

/// Skips the case unless twice as much is free: others need memory too, on a host most of all.
void require_room(DeviceState& device, uint64_t bytes);

/// Waits for the current stream, so that the next case finds neither its work nor its failure.
void discard_failure(DeviceState& device);

}  // namespace tenon::conformance
