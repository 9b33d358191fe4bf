#include "runtime/caching_allocator.hpp"

#include <algorithm>
#include <bit>

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"
#include "runtime/host_services.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

/// Buffers come in multiples of this, so that requests of nearly one size can share them.
constexpr uint64_t kBufferStep = uint64_t{2} << 20;
/// The cache may hold twice the peak in use, and this much more.
constexpr uint64_t kCacheSlack = uint64_t{64} << 20;
/// Blocks come in multiples of a cache line, or of the device's alignment if that is more.
constexpr uint64_t kMinGranule = 64;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

std::string readable(uint64_t bytes) {
  if (bytes < uint64_t{1} << 20) {
    return fmt::format("{} bytes", bytes);
  }
  const bool gibibytes = bytes >= uint64_t{1} << 30;
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / (gibibytes ? 0x1p30 : 0x1p20),
                     gibibytes ? "GiB" : "MiB");
}

}  // namespace

CachingAllocator::CachingAllocator(DeviceState& device)
    : device_(device),
      cached_((device.info.flags & TENON_DEVICE_UNCACHED) == 0),
      granule_bits_(std::countr_zero(std::max(device.info.alignment, kMinGranule))),
      quick_lists_(
          cached_ ? std::min(BlockPool::kQuickLists, BlockPool::kLargeBytes >> granule_bits_) : 0) {
}

StorageRef CachingAllocator::allocate_from_pool(uint64_t bytes, StreamState& stream) {
  if (bytes == 0) {
    return borrow_storage(device_, nullptr, 0, {});
  }
  const uint64_t granule = uint64_t{1} << granule_bits_;
  const uint64_t capacity = round_up(bytes, granule);
  const uint64_t largest = device_.info.max_allocation / granule * granule;
  const std::scoped_lock lock(mutex_);
  if (device_.is_shut_down()) {
    fail("{} was shut down, as the process is exiting", device_.label);
  }
  if (capacity > largest) {
    throw_out_of_memory(bytes, fmt::format("its largest buffer is {}", readable(largest)));
  }
  Block* block = find_block(capacity, stream);
  if (block == nullptr) {
    const uint64_t roomy = cached_ ? std::min(round_up(capacity, kBufferStep), largest) : capacity;
    block = new_block(capacity, roomy, stream);
  }
  if (block == nullptr) {
    log_line(TENON_LOG_INFO, fmt::format("{} is full; releasing the cache", device_.label));
    recycle_pending(/*wait=*/true);
    block = find_block(capacity, stream);
  }
  if (block == nullptr) {
    release_free_buffers();
    block = new_block(capacity, capacity, stream);
  }
  if (block == nullptr) {
    throw_out_of_memory(bytes, take_failure(TENON_OUT_OF_MEMORY));
  }
  const std::scoped_lock quick_lock(quick_lock_);
  return lend(block, bytes);
}

Block* CachingAllocator::find_block(uint64_t capacity, StreamState& stream) {
  recycle_pending(/*wait=*/false);
  Block* block = stream.pool.take(capacity);
  if (block == nullptr && capacity <= BlockPool::kLargeBytes && cached_) {
    flush_quick_lists(stream);
    block = stream.pool.take(capacity);
  }
  return block;
}

/// Null if the device is out of memory.
Block* CachingAllocator::new_block(uint64_t capacity, uint64_t buffer_bytes, StreamState& stream) {
  // Ever larger requests never fit the buffers that earlier ones left behind. A host with virtual
  // memory would not refuse them until far too late.
  std::unique_lock quick_lock(quick_lock_);
  const uint64_t limit = 2 * std::max(peak_, allocated_ + capacity) + kCacheSlack;
  quick_lock.unlock();
  if (reserved_ + buffer_bytes > limit) {
    release_free_buffers();
  }

  auto block = std::make_unique<Block>();
  const TenonAllocation request{
      .struct_size = sizeof request, .bytes = buffer_bytes, .alignment = device_.info.alignment};
  const TenonStatus status =
      device_.plugin.allocator.allocate(device_.handle, &request, &block->buffer);
  if (status == TENON_OUT_OF_MEMORY) {
    return nullptr;
  }
  device_.check(status, "allocating memory");
  if (block->buffer == nullptr) {
    fail("{}: `allocate` succeeded, but gave a NULL buffer", device_.label);
  }
  reserved_ += buffer_bytes;
  block->device = &device_;
  block->stream = &stream;
  block->buffer_bytes = buffer_bytes;
  block->capacity = buffer_bytes;
  block->is_large = capacity > BlockPool::kLargeBytes;
  if (buffer_bytes == capacity) {
    return block.release();
  }
  stream.pool.put(block.release());
  return stream.pool.take(capacity);
}

void CachingAllocator::throw_out_of_memory(uint64_t bytes, std::string_view cause) {
  std::string figures;
  TenonMemoryInfo info{.struct_size = sizeof info};
  const auto memory_info = device_.plugin.allocator.memory_info;
  if (memory_info != nullptr && memory_info(device_.handle, &info) == TENON_OK) {
    figures = fmt::format("; the device has {} free of {}", readable(info.free_bytes),
                          readable(info.total_bytes));
  }
  std::unique_lock quick_lock(quick_lock_);
  const uint64_t allocated = allocated_;
  quick_lock.unlock();
  fail<OutOfMemoryError>("{} is out of memory for {}: {}. Tensors hold {} of the {} reserved{}.",
                         device_.label, readable(bytes), cause, readable(allocated),
                         readable(reserved_), figures);
}

void CachingAllocator::note_other_stream(Block& block, StreamState& stream) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(block.other_streams, &stream) == block.other_streams.end()) {
    block.other_streams.push_back(&stream);
  }
}

void CachingAllocator::release_to_pool(Block* block) noexcept {
  const std::scoped_lock lock(mutex_);
  {
    const std::scoped_lock quick_lock(quick_lock_);
    allocated_ -= block->capacity;
  }
  try {
    std::vector<StreamState*> users = std::exchange(block->other_streams, {});
    if (!cached_ && device_.asynchronous) {
      users.push_back(block->stream);
    }
    if (device_.is_shut_down()) {
      pending_.push_back({block});
    } else if (users.empty()) {
      recycle(block);
    } else {
      Pending pending{block};
      for (const StreamState* user : users) {
        pending.uses.emplace_back(device_).record(*user);
      }
      pending_.push_back(std::move(pending));
    }
  } catch (const std::exception& error) {
    // Nothing can tell when the block is safe to reuse, so it never is.
    log_line(TENON_LOG_WARNING, error.what());
  }
}

void CachingAllocator::recycle(Block* block) {
  if (cached_) {
    block->stream->pool.put(block);
  } else {
    release_buffer(block);
  }
}

void CachingAllocator::recycle_pending(bool wait) {
  for (auto it = pending_.begin(); it != pending_.end();) {
    if (wait) {
      std::ranges::for_each(it->uses, &EventState::synchronize);
    }
    if (std::ranges::all_of(it->uses, &EventState::is_ready)) {
      recycle(it->block);
      it = pending_.erase(it);
    } else {
      ++it;
    }
  }
}

void CachingAllocator::flush_quick_lists(StreamState& stream) {
  std::unique_lock quick_lock(quick_lock_);
  const auto lists = std::exchange(stream.pool.quick, {});
  quick_lock.unlock();
  for (Block* block : lists) {
    while (block != nullptr) {
      stream.pool.put(std::exchange(block, block->next_quick));
    }
  }
}

void CachingAllocator::release_free_buffers() {
  for (StreamState* stream : device_.streams()) {
    flush_quick_lists(*stream);
    const std::vector<Block*> buffers = stream->pool.take_whole_buffers();
    if (!buffers.empty()) {
      stream->drain();  // ALLOC-4
    }
    for (Block* block : buffers) {
      release_buffer(block);
    }
  }
}

void CachingAllocator::release_buffer(Block* block) {
  device_.plugin.allocator.release(device_.handle, block->buffer);
  reserved_ -= block->buffer_bytes;
  delete block;
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  recycle_pending(/*wait=*/true);
  release_free_buffers();
}

MemoryStats CachingAllocator::stats() {
  const std::scoped_lock lock(mutex_);
  const std::scoped_lock quick_lock(quick_lock_);
  return {.allocated_bytes = static_cast<int64_t>(allocated_),
          .peak_allocated_bytes = static_cast<int64_t>(peak_),
          .reserved_bytes = static_cast<int64_t>(reserved_)};
}

}  // namespace tenon::detail
