// An open device: its memory and its modules.
#pragma once

#include <tenon/plugin.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <unordered_map>

#include "host/gpus.hpp"
#include "host/spirv.hpp"

struct TenonDevice {};

namespace tenon::level_zero {

constexpr uint64_t kAlignment = 256;

class Device : public TenonDevice {
 public:
  explicit Device(const Gpu& which) : gpu(which), context(which.driver->context()) {}

  static Device& of(TenonDevice* device) { return *static_cast<Device*>(device); }

  /// Resident, and not counted.
  Memory allocate(uint64_t bytes) const;

  void* allocate_buffer(uint64_t bytes);
  void release_buffer(void* buffer);
  /// Less only this process's buffers: the core API does not tell what others hold.
  uint64_t free_bytes();

  /// Compiled on first use.
  ze_module_handle_t module(const char* name, Spirv code);

  /// Whether this device's commands may use the other's memory.
  bool is_linked_to(const Device& peer) const;

  /// Runs `work`, unless the device is lost, which lasts (STREAM-3).
  template <class Work>
  void unless_lost(Work work) {
    if (lost_) {
      throw sdk::Failure(TENON_DEVICE_LOST, gpu.name + " was lost earlier: restart the program");
    }
    try {
      work();
    } catch (const sdk::Failure& failure) {
      if (failure.status == TENON_DEVICE_LOST) {
        lost_ = true;
      } else if (failure.status == TENON_OUT_OF_MEMORY || failure.status == TENON_FAILED) {
        // Intel's driver calls any submission that is refused a lack of memory.
        check_status();
      }
      throw;
    }
  }

  /// After a query has found work unfinished. Only a long wait makes the driver look by itself.
  void look_for_hang();

  const Gpu& gpu;
  Context& context;

 private:
  /// Throws if the driver says that the device is lost.
  void check_status();

  std::atomic<bool> lost_ = false;
  std::atomic<std::chrono::steady_clock::time_point> next_look_{};
  std::mutex buffers_mutex_;
  std::unordered_map<void*, uint64_t> buffer_sizes_;
  uint64_t used_bytes_ = 0;
  std::mutex modules_mutex_;
  std::unordered_map<const uint32_t*, Owned<ze_module_handle_t>> modules_;
};

template <auto function, class... Arguments>
void call_on_device(TenonDevice* device, Arguments... arguments) {
  Device::of(device).unless_lost([&] { function(Device::of(device), arguments...); });
}

/// Makes an entry of a table from a function that takes a Device& first, and throws.
template <auto function, class... Arguments>
TenonStatus on_device(TenonDevice* device, Arguments... arguments) noexcept {
  return sdk::guarded<call_on_device<function, Arguments...>>(device, arguments...);
}

extern const TenonDeviceTable kDeviceTable;
extern const TenonAllocatorTable kAllocatorTable;

}  // namespace tenon::level_zero
