// The handles of the ABI, as kernels see them.
#pragma once

#include <tenon/plugin.h>

#include "base/platform.hpp"

namespace tenon::gpu {

/// What a failing kernel leaves for the next synchronisation, in host memory that the device maps.
struct FailureRecord {
  TenonStatus status;  ///< written last
  const char* op_name;
  int64_t index;
  int64_t size;
};

/// A stream's place for failures, by the device's addresses.
struct FailureSlot {
  /// In device memory, where a million failing threads can cheaply find that one came first.
  uint32_t* claimed;
  FailureRecord* record;
};

constexpr int kArrivalCounters = 1024;

}  // namespace tenon::gpu

struct TenonDevice {
  int index;
  int multiprocessors;
  int max_shared_bytes;  ///< for one block, with `allow_shared_bytes`
  int major;             ///< the compute capability
  int minor;
  void* context;  ///< CUDA's primary context
};

struct TenonStream {
  tenon::gpu::NativeStream native;
  tenon::gpu::FailureSlot failures;
  /// kArrivalCounters on the device, by which the blocks of a kernel learn which finished last.
  /// They are 0 between kernels.
  uint32_t* arrivals;
};

namespace tenon::gpu {

/// Makes a device the thread's current one for a while. Kernel entries already run inside one.
class DeviceScope {
 public:
  explicit DeviceScope(const TenonDevice& device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  bool restores_ = false;
  intptr_t previous_ = 0;  ///< a CUDA context, or a HIP device
};

}  // namespace tenon::gpu
