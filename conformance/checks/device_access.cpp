#include "checks/device_access.hpp"

#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {

using detail::impl;

uint64_t buffer_bytes(const DeviceState& device, DType dtype, const Shape& shape) {
  const auto alignment = static_cast<int64_t>(device.info.alignment);
  const uint64_t bytes =
      (element_count(shape) * element_size(dtype) + alignment - 1) / alignment * alignment;
  if (bytes > device.info.max_allocation) {
    throw Verdict{Outcome::skipped, "an operand is larger than the device's largest buffer"};
  }
  return bytes;
}

void write_storage(const Tensor& tensor, uint64_t offset, const Bytes& bytes) {
  const detail::Storage& storage = *impl(tensor).storage;
  DeviceState& device = *storage.device;
  if (!bytes.empty()) {
    const detail::StreamState& stream = device.current_stream();
    device.check(
        device.plugin.allocator.upload(device.handle, stream.handle, storage.buffer,
                                       storage.offset + offset, bytes.data(), bytes.size()),
        "upload");
    stream.synchronize();
  }
}

Bytes read_storage(const Tensor& tensor, uint64_t offset, uint64_t bytes) {
  const detail::Storage& storage = *impl(tensor).storage;
  DeviceState& device = *storage.device;
  Bytes found(bytes);
  const detail::StreamState& stream = device.current_stream();
  device.check(device.plugin.allocator.download(device.handle, stream.handle, found.data(),
                                                storage.buffer, storage.offset + offset, bytes),
               "download");
  stream.synchronize();
  return found;
}

Tensor allocate_own(DeviceState& device, DType dtype, const Shape& shape) {
  const uint64_t bytes = buffer_bytes(device, dtype, shape);
  TenonAllocation request{
      .struct_size = sizeof request, .bytes = bytes, .alignment = device.info.alignment};
  if (device.has_shaped_buffers()) {
    request.dtype = static_cast<uint32_t>(dtype);
    request.rank = shape.size();
    request.shape = shape.data();
  }
  void* buffer = nullptr;
  const TenonStatus status = device.plugin.allocator.allocate(device.handle, &request, &buffer);
  if (status == TENON_OUT_OF_MEMORY) {
    return {};
  }
  device.check(status, "allocate");
  const auto form = std::make_shared<detail::BufferForm>(detail::BufferForm{dtype, shape});
  detail::StorageRef storage = detail::borrow_storage(
      device, nullptr, bytes,
      [&device, buffer, form] { device.plugin.allocator.release(device.handle, buffer); });
  // Set afterwards, since a handle need not be an address.
  storage->buffer = buffer;
  storage->form = device.has_shaped_buffers() ? form.get() : nullptr;
  return detail::make_tensor(std::move(storage), dtype, shape,
                             place(dtype, shape, Layout::contiguous, Random(0, "")).strides, 0);
}

void require_room(DeviceState& device, uint64_t bytes) {
  TenonMemoryInfo memory{.struct_size = sizeof memory};
  const auto ask = device.plugin.allocator.memory_info;
  const bool known = ask != nullptr && ask(device.handle, &memory) == TENON_OK;
  if (known ? memory.free_bytes < 2 * bytes : device.is_host_addressable()) {
    throw Verdict{Outcome::skipped,
                  known ? "the device has too little memory"
                        : "without `memory_info`, it is unknown whether the host has the memory"};
  }
}

Tensor upload(DeviceState& device, const HostArray& values) {
  Tensor tensor = detail::allocate(device, values.dtype, values.shape);
  write_storage(tensor, 0, values.bytes);
  return tensor;
}

HostArray download(const Tensor& tensor) {
  Placement placement{tensor.dtype(), tensor.sizes().vec(), tensor.strides().vec()};
  if (tensor.numel() == 0) {
    return {placement.dtype, placement.shape};
  }
  placement.offset = -detail::reach(tensor.sizes(), tensor.strides()).low;
  const int64_t size = tensor.element_size();
  return placement.gather(
      read_storage(tensor, (impl(tensor).offset - placement.offset) * size, placement.end() * size)
          .data());
}

void discard_failure(DeviceState& device) {
  if (device.asynchronous) {
    taken(device.plugin.device.stream_synchronize(device.handle, device.current_stream().handle));
  }
}

}  // namespace tenon::conformance
