// The three tables of the plugin, and the state behind its handles.
#pragma once

#include <mutex>
#include <span>
#include <tenon/sdk/status.hpp>
#include <vector>

#include "base/device.hpp"
#include "host/stream_memory.hpp"

namespace tenon::gpu {

/// What a TenonDevice* really points at.
struct OpenDevice : TenonDevice {
  explicit OpenDevice(const TenonDevice& properties) : TenonDevice(properties) {}

  static OpenDevice& of(TenonDevice* device) { return *static_cast<OpenDevice*>(device); }

  StreamMemoryPool stream_memory;
  std::mutex peers_mutex;
  /// The devices that direct access to has been tried.
  std::vector<int> peers;
};

/// For the entries that cannot fail. Whatever they could not give back went with a lost device, or
/// with the runtime as the process ends.
template <class Body>
void release_on(const TenonDevice& device, Body body) noexcept {
  try {
    const DeviceScope scope(device);
    body();
  } catch (...) {
    sdk::host->log(TENON_LOG_DEBUG, sdk::current_failure().what());
  }
}

extern const TenonDeviceTable kDeviceTable;
extern const TenonAllocatorTable kAllocatorTable;

/// Every Registration's entries, by preference.
std::span<const TenonKernel> kernel_table();

}  // namespace tenon::gpu
