// One device's memory: takes buffers from the plugin, and lends parts of them as Storage.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <tenon/device.hpp>
#include <vector>

#include "runtime/spin_lock.hpp"
#include "runtime/stream_state.hpp"

namespace tenon::detail {

enum class Use : uint8_t { read, write };

/// A released block goes back to the stream that it was allocated on, where later work is ordered
/// after its last use. If other streams used it, it first waits for an event on each.
class CachingAllocator {
 public:
  explicit CachingAllocator(DeviceState& device);

  /// Throws OutOfMemoryError once the whole cache has been released in vain.
  StorageRef allocate(uint64_t bytes, StreamState& stream) {
    const uint64_t list = quick_list(bytes);
    if (list < quick_lists_) [[likely]] {
      const std::scoped_lock lock(quick_lock_);
      if (Block* block = stream.pool.quick[list]) [[likely]] {
        stream.pool.quick[list] = block->next_quick;
        return lend(block, bytes);
      }
    }
    return allocate_bytes(bytes, stream);
  }
  /// For a device with shaped buffers. The form has at least one dimension and one element.
  StorageRef allocate(const BufferForm& form, StreamState& stream);

  void release(Storage* storage) noexcept {
    auto* block = static_cast<Block*>(storage);
    const uint64_t list = quick_list(block->capacity);
    if (list < quick_lists_ && block->other_streams.empty()) [[likely]] {
      const std::scoped_lock lock(quick_lock_);
      block->next_quick = std::exchange(block->stream->pool.quick[list], block);
      allocated_ -= block->capacity;
      return;
    }
    release_to_pool(block);
  }

  /// Comes before work on `stream` that uses the storage, which is then not reused until that work
  /// has finished.
  void note_use(Storage& storage, StreamState& stream, Use use) {
    if (storage.stream != &stream) [[unlikely]] {
      note_other_stream(storage, stream, use);
    }
  }

  /// Waits for the work that may still use free blocks, and releases the buffers that are all free.
  void empty_cache();
  MemoryStats stats();
  void reset_peaks();

 private:
  /// What is asked for. `form` is null unless the device has shaped buffers.
  struct Request {
    uint64_t capacity;
    const BufferForm* form;
    StreamState& stream;
  };

  /// A released block, and the events after which nothing uses it.
  struct Pending {
    Block* block;
    std::vector<std::pair<const StreamState*, std::shared_ptr<EventState>>> uses;
    /// Whether it then goes back to the plugin, and not to its pool.
    bool leaves = false;
  };

  /// An empty request wraps around, to no list.
  uint64_t quick_list(uint64_t bytes) const { return (bytes - 1) >> granule_bits_; }

  /// Needs `quick_lock_`.
  StorageRef lend(Block* block, uint64_t bytes) {
    allocated_ += block->capacity;
    peak_ = std::max(peak_, allocated_);
    block->references.store(1, std::memory_order_relaxed);
    block->uploaded = false;
    block->bytes = bytes;
    return StorageRef(block);
  }

  StorageRef allocate_bytes(uint64_t bytes, StreamState& stream);
  StorageRef allocate_from_pool(uint64_t bytes, const BufferForm* form, StreamState& stream);
  void release_to_pool(Block* block) noexcept;
  void note_other_stream(Storage& storage, StreamState& stream, Use use);

  // These need `mutex_`.
  Block* find_block(const Request& request);
  Block* new_block(const Request& request, uint64_t buffer_bytes);
  [[noreturn]] void throw_out_of_memory(uint64_t bytes, std::string_view cause);
  void recycle(const Pending& finished);
  void recycle_pending(bool wait);
  void flush_quick_lists(StreamState& stream);
  /// They go back to the plugin once the work queued so far has finished. Does not wait.
  void retire_free_buffers();

  DeviceState& device_;
  const bool cached_;
  /// Whether a buffer holds several blocks.
  const bool splits_;
  const int granule_bits_;
  const uint64_t quick_lists_;

  SpinLock quick_lock_;  ///< guards the quick lists and the next two
  uint64_t allocated_ = 0;
  uint64_t peak_ = 0;

  std::mutex mutex_;  ///< guards the pools and the rest; taken before `quick_lock_`
  uint64_t reserved_ = 0;
  uint64_t peak_reserved_ = 0;
  /// As `peak_` was before the program reset it. The size of the cache follows both.
  uint64_t earlier_peak_ = 0;
  std::list<Pending> pending_;
};

}  // namespace tenon::detail
