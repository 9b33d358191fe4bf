// The little memory that each stream has for its kernels: see TenonStream.
#pragma once

#include <mutex>
#include <vector>

#include "base/device.hpp"

namespace tenon::gpu {

struct StreamMemory {
  static constexpr size_t kDeviceBytes = (kArrivalCounters + 1) * sizeof(uint32_t);

  uint32_t* counters;            ///< on the device: the arrivals, then FailureSlot::claimed
  FailureRecord* record;         ///< by the host's address
  FailureRecord* mapped_record;  ///< by the device's
};

/// Allocating and freeing can wait for the whole device, which making or destroying a stream should
/// not. So this allocates for many streams at a time, and frees only in `release`. The device must
/// be the current one.
class StreamMemoryPool {
 public:
  StreamMemory take();
  void give_back(const StreamMemory& memory);
  void release();

 private:
  void grow();

  std::mutex mutex_;
  std::vector<StreamMemory> idle_;
  std::vector<void*> on_device_;
  std::vector<void*> on_host_;
};

}  // namespace tenon::gpu
