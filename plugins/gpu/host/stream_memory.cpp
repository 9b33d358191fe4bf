#include "host/stream_memory.hpp"

#include "base/status.hpp"
#include "host/vendor.hpp"

namespace tenon::gpu {

StreamMemory StreamMemoryPool::take() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) {
    grow();
  }
  const StreamMemory memory = idle_.back();
  idle_.pop_back();
  return memory;
}

void StreamMemoryPool::give_back(const StreamMemory& memory) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(memory);
}

void StreamMemoryPool::release() {
  for (void* address : on_device_) {
    GPU_CALL(Free, address);
  }
  for (void* address : on_host_) {
    check(vendor::release_host(address), "FreeHost");
  }
}

void StreamMemoryPool::grow() {
  constexpr size_t kStreams = 64;
  void* counters = nullptr;
  GPU_CALL(Malloc, &counters, kStreams * StreamMemory::kDeviceBytes);
  on_device_.push_back(counters);
  void* records = on_host_.emplace_back(vendor::allocate_host(kStreams * sizeof(FailureRecord)));
  void* mapped = nullptr;
  GPU_CALL(HostGetDevicePointer, &mapped, records, 0);
  for (size_t i = 0; i < kStreams; ++i) {
    idle_.push_back({static_cast<uint32_t*>(counters) + i * (kArrivalCounters + 1),
                     static_cast<FailureRecord*>(records) + i,
                     static_cast<FailureRecord*>(mapped) + i});
  }
}

}  // namespace tenon::gpu
