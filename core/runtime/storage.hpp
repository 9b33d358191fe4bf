// The memory behind a tensor and its views.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <tenon/dtype.hpp>
#include <utility>
#include <vector>

#include "runtime/spin_lock.hpp"

namespace tenon::detail {

class DeviceState;
class StreamState;
struct Plugin;
struct StoredQuantizer;

/// The array that a shaped buffer was allocated for.
struct BufferForm {
  DType dtype = kUInt8;
  std::vector<int64_t> shape;

  auto operator<=>(const BufferForm&) const = default;
};

/// A range of one of a plugin's buffers.
struct Storage {
  std::atomic<uint32_t> references = 1;
  /// Counts writes, so that autograd and autocast notice them.
  std::atomic<uint32_t> version = 0;
  DeviceState* device = nullptr;
  /// The stream that it was allocated on. Null for memory that someone else owns.
  StreamState* stream = nullptr;
  void* buffer = nullptr;
  uint64_t buffer_bytes = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  /// Only borrowed memory can be.
  bool read_only = false;
  /// Its first values are an upload that the program takes to have finished.
  bool uploaded = false;
  /// For host memory: the plugin whose queued copies can use it.
  const Plugin* pinned_by = nullptr;
  /// Set on a device with shaped buffers, where a storage is a whole buffer.
  const BufferForm* form = nullptr;
  /// What the bytes stand for, to the tensors over them that have a quantized dtype.
  std::shared_ptr<const StoredQuantizer> quantizer;

  bool is_borrowed() const { return stream == nullptr; }
  /// Not a locked increment: writes to one tensor from two threads are a race already.
  void note_write() {
    version.store(version.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
};

void destroy(Storage* storage) noexcept;

/// Shared ownership of a Storage.
class StorageRef {
 public:
  StorageRef() = default;
  /// Takes over one reference.
  explicit StorageRef(Storage* storage) : storage_(storage) {}
  StorageRef(const StorageRef& other) : storage_(other.storage_) {
    if (storage_ != nullptr) {
      storage_->references.fetch_add(1, std::memory_order_relaxed);
    }
  }
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef() {
    if (storage_ != nullptr && drop_reference(storage_->references)) {
      destroy(storage_);
    }
  }

  Storage* get() const { return storage_; }
  Storage* operator->() const { return storage_; }
  Storage& operator*() const { return *storage_; }

 private:
  Storage* storage_ = nullptr;
};

/// Storage over host memory that someone else owns. `on_release` runs after its last use.
StorageRef borrow_storage(DeviceState& device, void* address, uint64_t bytes,
                          std::function<void()> on_release);

}  // namespace tenon::detail
