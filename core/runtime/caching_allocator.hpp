// One device's memory: takes buffers from the plugin, and lends parts of them as Storage.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <tenon/device.hpp>
#include <vector>

#include "runtime/spin_lock.hpp"
#include "runtime/stream_state.hpp"

namespace tenon::detail {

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
    return allocate_from_pool(bytes, stream);
  }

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

  /// Keeps the storage from being reused until the work now queued on `stream` has finished.
  void note_use(Storage& storage, StreamState& stream) {
    if (storage.stream != &stream && !storage.is_borrowed()) [[unlikely]] {
      note_other_stream(static_cast<Block&>(storage), stream);
    }
  }

  /// Waits for the work that may still use free blocks, and releases the buffers that are all free.
  void empty_cache();
  MemoryStats stats();

 private:
  /// A released block, and the events after which nothing uses it.
  struct Pending {
    Block* block;
    std::list<EventState> uses;
  };

  /// An empty request wraps around, to no list.
  uint64_t quick_list(uint64_t bytes) const { return (bytes - 1) >> granule_bits_; }

  /// Needs `quick_lock_`.
  StorageRef lend(Block* block, uint64_t bytes) {
    allocated_ += block->capacity;
    peak_ = std::max(peak_, allocated_);
    block->references.store(1, std::memory_order_relaxed);
    block->bytes = bytes;
    return StorageRef(block);
  }

  StorageRef allocate_from_pool(uint64_t bytes, StreamState& stream);
  void release_to_pool(Block* block) noexcept;
  void note_other_stream(Block& block, StreamState& stream);

  // These need `mutex_`.
  Block* find_block(uint64_t capacity, StreamState& stream);
  Block* new_block(uint64_t capacity, uint64_t buffer_bytes, StreamState& stream);
  [[noreturn]] void throw_out_of_memory(uint64_t bytes, std::string_view cause);
  void recycle(Block* block);
  void recycle_pending(bool wait);
  void flush_quick_lists(StreamState& stream);
  void release_free_buffers();
  void release_buffer(Block* block);

  DeviceState& device_;
  const bool cached_;
  const int granule_bits_;
  const uint64_t quick_lists_;

  SpinLock quick_lock_;  ///< guards the quick lists and the next two
  uint64_t allocated_ = 0;
  uint64_t peak_ = 0;

  std::mutex mutex_;  ///< guards the pools and the rest; taken before `quick_lock_`
  uint64_t reserved_ = 0;
  std::list<Pending> pending_;
};

}  // namespace tenon::detail
