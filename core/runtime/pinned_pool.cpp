#include "runtime/pinned_pool.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"

namespace tenon::detail {
namespace {

constexpr uint64_t kAlignment = 64;

/// Four sizes to each power of two: few enough to be reused, and at most a quarter too large.
uint64_t capacity_for(uint64_t bytes) {
  const uint64_t step = std::max(std::bit_floor(bytes) / 4, kAlignment);
  return std::max((bytes + step - 1) / step, uint64_t{1}) * step;
}

}  // namespace

void* PinnedPool::pin(uint64_t capacity) {
  const auto allocate_pinned = device_.plugin.allocator.allocate_pinned;
  if (allocate_pinned == nullptr) {
    return std::aligned_alloc(kAlignment, capacity);
  }
  void* address = nullptr;
  const TenonStatus status = allocate_pinned(device_.handle, capacity, &address);
  if (status == TENON_OUT_OF_MEMORY) {
    return nullptr;
  }
  device_.check(status, "pinning memory");
  return address;
}

StorageRef PinnedPool::allocate(uint64_t bytes) {
  refuse_if_inherited(device_.source);
  DeviceState& host = host_device().state();
  const uint64_t capacity = capacity_for(bytes);
  std::unique_lock lock(mutex_);
  if (lent_ == 0 && free_.empty()) {
    hold_across_fork(mutex_);
  }
  const auto kept = free_.extract(capacity);
  lock.unlock();
  void* address = kept ? kept.mapped() : pin(capacity);
  if (address == nullptr) {
    device_.drain();
    empty_cache();
    address = pin(capacity);
  }
  if (address == nullptr) {
    fail<OutOfMemoryError>("{} cannot pin {} bytes of the host's memory: {}", device_.label, bytes,
                           take_failure(TENON_OUT_OF_MEMORY));
  }
  lock.lock();
  ++lent_;
  lock.unlock();
  StorageRef storage = borrow_storage(host, address, bytes, [this, capacity, address] {
    const std::scoped_lock returning(mutex_);
    free_.emplace(capacity, address);
    --lent_;
  });
  storage->pinned_by = &device_.source;
  return storage;
}

void PinnedPool::empty_cache() {
  const auto release_pinned = device_.plugin.allocator.release_pinned;
  const std::scoped_lock lock(mutex_);
  for (const auto& [capacity, address] : std::exchange(free_, {})) {
    if (release_pinned != nullptr) {
      release_pinned(device_.handle, address);
    } else {
      std::free(address);
    }
  }
}

bool PinnedPool::is_in_use() {
  const std::scoped_lock lock(mutex_);
  return lent_ != 0;
}

}  // namespace tenon::detail
