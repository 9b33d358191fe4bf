#include "runtime/caching_allocator.hpp"

#include <algorithm>
#include <bit>

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/idle.hpp"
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
      splits_(cached_ && !device.has_shaped_buffers()),
      granule_bits_(std::countr_zero(std::max(device.info.alignment, kMinGranule))),
      quick_lists_(
          splits_ ? std::min(BlockPool::kQuickLists, BlockPool::kLargeBytes >> granule_bits_) : 0) {
}

StorageRef CachingAllocator::allocate_bytes(uint64_t bytes, StreamState& stream) {
  if (bytes == 0) {
    return borrow_storage(device_, nullptr, 0, {});
  }
  return device_.has_shaped_buffers()
             ? allocate(BufferForm{kUInt8, {static_cast<int64_t>(bytes)}}, stream)
             : allocate_from_pool(bytes, nullptr, stream);
}

StorageRef CachingAllocator::allocate(const BufferForm& form, StreamState& stream) {
  uint64_t bytes = element_size(form.dtype);
  for (const int64_t size : form.shape) {
    bytes *= size;
  }
  return allocate_from_pool(bytes, &form, stream);
}

StorageRef CachingAllocator::allocate_from_pool(uint64_t bytes, const BufferForm* form,
                                                StreamState& stream) {
  const uint64_t granule = uint64_t{1} << granule_bits_;
  const uint64_t capacity = round_up(bytes, granule);
  const uint64_t largest = device_.info.max_allocation / granule * granule;
  const Request request{capacity, form, stream};
  const std::scoped_lock lock(mutex_);
  // Not from the constructor, as a device that fails to open is destroyed.
  if (reserved_ == 0) {
    hold_across_fork(mutex_);
    hold_across_fork(quick_lock_);
  }
  if (device_.is_shut_down()) {
    refuse_if_inherited(device_.source);
    fail("{} was shut down, as the process is exiting", device_.label);
  }
  if (capacity > largest) {
    throw_out_of_memory(bytes, fmt::format("its largest buffer is {}", readable(largest)));
  }
  Block* block = find_block(request);
  if (block == nullptr) {
    const uint64_t roomy = splits_ ? std::min(round_up(capacity, kBufferStep), largest) : capacity;
    block = new_block(request, roomy);
  }
  if (block == nullptr) {
    log_line(TENON_LOG_INFO, fmt::format("{} is full; releasing the cache", device_.label));
    recycle_pending(/*wait=*/true);
    block = find_block(request);
  }
  if (block == nullptr) {
    retire_free_buffers();
    recycle_pending(/*wait=*/true);
    block = new_block(request, capacity);
  }
  if (block == nullptr && splits_ && capacity <= BlockPool::kLargeBytes) {
    // Better a small tensor in a large buffer than none.
    block = stream.pool.take(BlockPool::kLargeBytes + granule);
  }
  if (block == nullptr) {
    throw_out_of_memory(bytes, take_failure(TENON_OUT_OF_MEMORY));
  }
  const std::scoped_lock quick_lock(quick_lock_);
  return lend(block, bytes);
}

Block* CachingAllocator::find_block(const Request& request) {
  recycle_pending(/*wait=*/false);
  BlockPool& pool = request.stream.pool;
  if (request.form != nullptr) {
    return pool.take(*request.form);
  }
  Block* block = pool.take(request.capacity);
  if (block == nullptr && request.capacity <= BlockPool::kLargeBytes && splits_) {
    flush_quick_lists(request.stream);
    block = pool.take(request.capacity);
  }
  return block;
}

/// Null if the device is out of memory.
Block* CachingAllocator::new_block(const Request& request, uint64_t buffer_bytes) {
  const auto [capacity, form, stream] = request;
  // Ever larger requests never fit the buffers that earlier ones left behind. A host with virtual
  // memory would not refuse them until far too late.
  std::unique_lock quick_lock(quick_lock_);
  const uint64_t limit = 2 * std::max({earlier_peak_, peak_, allocated_ + capacity}) + kCacheSlack;
  quick_lock.unlock();
  if (reserved_ + buffer_bytes > limit) {
    retire_free_buffers();
    recycle_pending(/*wait=*/false);
  }

  auto block = std::make_unique<Block>();
  TenonAllocation wanted{
      .struct_size = sizeof wanted, .bytes = buffer_bytes, .alignment = device_.info.alignment};
  if (form != nullptr) {
    block->own_form = *form;
    block->form = &block->own_form;
    wanted.dtype = static_cast<uint32_t>(form->dtype);
    wanted.rank = static_cast<uint32_t>(form->shape.size());
    wanted.shape = form->shape.data();
  }
  const TenonStatus status =
      device_.plugin.allocator.allocate(device_.handle, &wanted, &block->buffer);
  if (status == TENON_OUT_OF_MEMORY) {
    return nullptr;
  }
  device_.check(status, "allocating memory");
  if (block->buffer == nullptr) {
    fail("{}: `allocate` succeeded, but gave a NULL buffer", device_.label);
  }
  reserved_ += buffer_bytes;
  peak_reserved_ = std::max(peak_reserved_, reserved_);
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
  if (const std::optional<MemoryInfo> info = device_.memory_info()) {
    figures = fmt::format("; the device has {} free of {}", readable(info->free_bytes),
                          readable(info->total_bytes));
  }
  std::unique_lock quick_lock(quick_lock_);
  const uint64_t allocated = allocated_;
  quick_lock.unlock();
  fail<OutOfMemoryError>("{} is out of memory for {}: {}. Tensors hold {} of the {} reserved{}.",
                         device_.label, readable(bytes), cause, readable(allocated),
                         readable(reserved_), figures);
}

void CachingAllocator::note_other_stream(Storage& storage, StreamState& stream, Use use) {
  if (storage.is_borrowed()) {
    return;
  }
  std::vector<StreamState*>& users = static_cast<Block&>(storage).other_streams;
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(users, &stream) == users.end()) {
    // The block's own stream may still hold work of its last owner, which the program knows
    // nothing of. Whoever reads has waited for a write, and so for that work.
    if (use == Use::write || storage.uploaded) {
      stream.wait_for(*storage.stream);
    }
    users.push_back(&stream);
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
    Pending pending{.block = block, .leaves = !cached_};
    if (device_.is_shut_down()) {
      pending_.push_back(std::move(pending));
    } else if (users.empty()) {
      recycle(pending);
    } else {
      for (const StreamState* user : users) {
        pending.uses.emplace_back(user, try_to_mark_end(*user));
      }
      pending_.push_back(std::move(pending));
    }
  } catch (const std::exception& error) {
    // The host has no memory to keep track of the block, so it is never reused.
    log_line(TENON_LOG_WARNING, error.what());
  }
}

void CachingAllocator::recycle(const Pending& finished) {
  Block* block = finished.block;
  if (finished.leaves) {
    device_.plugin.allocator.release(device_.handle, block->buffer);
    reserved_ -= block->buffer_bytes;
    delete block;
  } else {
    block->stream->pool.put(block);
  }
}

void CachingAllocator::recycle_pending(bool wait) {
  // A stream's events come in order, so after one that is not ready none is asked.
  std::vector<const StreamState*> behind;
  const auto has_passed = [&](auto& use) {
    auto& [stream, event] = use;
    if (std::ranges::find(behind, stream) != behind.end()) {
      return false;
    }
    if (!event) {
      event = stream->mark_end();
    }
    if (event->is_ready()) {
      return true;
    }
    if (wait) {
      event->synchronize();
    } else {
      behind.push_back(stream);
    }
    return wait;
  };
  for (auto it = pending_.begin(); it != pending_.end();) {
    if (std::ranges::all_of(it->uses, has_passed)) {
      recycle(*it);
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

void CachingAllocator::retire_free_buffers() {
  for (StreamState* stream : device_.streams()) {
    flush_quick_lists(*stream);
    const std::vector<Block*> buffers = stream->pool.take_whole_buffers();
    const auto end = buffers.empty() ? nullptr : try_to_mark_end(*stream);  // ALLOC-4
    for (Block* block : buffers) {
      pending_.push_back({.block = block, .uses = {{stream, end}}, .leaves = true});
    }
  }
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  recycle_pending(/*wait=*/true);
  retire_free_buffers();
  recycle_pending(/*wait=*/true);
}

MemoryStats CachingAllocator::stats() {
  const std::scoped_lock lock(mutex_);
  const std::scoped_lock quick_lock(quick_lock_);
  return {.allocated_bytes = static_cast<int64_t>(allocated_),
          .peak_allocated_bytes = static_cast<int64_t>(peak_),
          .reserved_bytes = static_cast<int64_t>(reserved_),
          .peak_reserved_bytes = static_cast<int64_t>(peak_reserved_)};
}

void CachingAllocator::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  const std::scoped_lock quick_lock(quick_lock_);
  earlier_peak_ = std::max(earlier_peak_, std::exchange(peak_, allocated_));
  peak_reserved_ = reserved_;
}

}  // namespace tenon::detail
