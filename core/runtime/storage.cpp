#include "runtime/storage.hpp"

#include "runtime/device_state.hpp"

namespace tenon::detail {
namespace {

struct BorrowedStorage : Storage {
  std::function<void()> on_release;
};

}  // namespace

StorageRef borrow_storage(DeviceState& device, void* address, uint64_t bytes,
                          std::function<void()> on_release) {
  auto* storage = new BorrowedStorage;
  // Kernels judge alignment by the offset alone, so the buffer starts on the device's alignment.
  const auto start = reinterpret_cast<uintptr_t>(address);
  storage->device = &device;
  storage->offset = start % device.info.alignment;
  storage->buffer = reinterpret_cast<void*>(start - storage->offset);  // NOLINT(*-no-int-to-ptr)
  storage->buffer_bytes = storage->offset + bytes;
  storage->bytes = bytes;
  storage->on_release = std::move(on_release);
  return StorageRef(storage);
}

void destroy(Storage* storage) noexcept {
  if (storage->quantizer) [[unlikely]] {
    storage->quantizer.reset();
  }
  if (!storage->is_borrowed()) [[likely]] {
    storage->device->allocator.release(storage);
    return;
  }
  const std::unique_ptr<BorrowedStorage> borrowed(static_cast<BorrowedStorage*>(storage));
  if (borrowed->on_release) {
    borrowed->on_release();
  }
}

}  // namespace tenon::detail
