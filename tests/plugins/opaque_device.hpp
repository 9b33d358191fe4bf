// A device whose buffer handles are not addresses: a host that reads through one crashes.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "fixture.hpp"

struct TenonDevice {
 public:
  explicit TenonDevice(uint64_t capacity) : capacity_(capacity) {}

  void* allocate(uint64_t bytes) {
    ++fixture::counts.allocate_calls;
    const std::lock_guard lock(mutex_);
    if (bytes > capacity_ - used_) {
      throw std::bad_alloc();
    }
    // Handles are unique across devices, never reused, and outside every address space.
    static std::atomic<uintptr_t> next_handle = 0xDEAD'0000'0000'0000;
    void* handle = reinterpret_cast<void*>(next_handle += 4096);
    buffers_.emplace(handle, std::make_shared<Bytes>(bytes, junk));
    used_ += bytes;
    ++fixture::counts.buffers;
    fixture::counts.buffer_bytes += bytes;
    return handle;
  }

  void release(void* handle) {
    const std::lock_guard lock(mutex_);
    const auto entry = buffers_.extract(handle);
    if (!entry) {
      return fixture::host->log(TENON_LOG_ERROR, "the host released a buffer that is not alive");
    }
    Bytes& bytes = *entry.mapped();
    std::ranges::fill(bytes, junk);
    used_ -= bytes.size();
    --fixture::counts.buffers;
    fixture::counts.buffer_bytes -= bytes.size();
  }

  // The address of a range of a buffer. It keeps the bytes alive, so that work which outlives the
  // buffer's release reads junk instead of crashing.
  std::shared_ptr<uint8_t> resolve(void* handle, uint64_t offset, uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = buffers_.find(handle);
    fixture::require(found != buffers_.end(), "a handle is not a live buffer of this device");
    const std::shared_ptr<Bytes>& buffer = found->second;
    fixture::require(bytes > 0 && offset <= buffer->size() && bytes <= buffer->size() - offset,
                     "a range is empty or reaches outside its buffer");
    return {buffer, buffer->data() + offset};
  }

  void describe_memory(TenonMemoryInfo* info) {
    const std::lock_guard lock(mutex_);
    info->total_bytes = capacity_;
    info->free_bytes = capacity_ - used_;
  }

 private:
  using Bytes = std::vector<uint8_t>;

  // NaN in every float, and an index that is out of range.
  static constexpr uint8_t junk = 0xFF;

  std::mutex mutex_;
  std::map<void*, std::shared_ptr<Bytes>> buffers_;
  uint64_t capacity_;
  uint64_t used_ = 0;
};

namespace fixture {

template <uint64_t capacity>
TenonStatus open(int32_t, TenonDevice** device) {
  return guarded([&] {
    *device = new TenonDevice(capacity);
    return TENON_OK;
  });
}

inline void close(TenonDevice* device) { delete device; }

inline TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  return guarded([&] {
    *buffer = device->allocate(request->bytes);
    return TENON_OK;
  });
}

inline void release(TenonDevice* device, void* buffer) { device->release(buffer); }

}  // namespace fixture
