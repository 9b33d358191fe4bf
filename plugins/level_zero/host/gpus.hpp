// The GPUs of every driver, found once and kept until the process ends.
#pragma once

#include <tenon/plugin.h>

#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "host/signals.hpp"

namespace tenon::level_zero {

/// One for all devices of a driver, so that they share events and pinned memory.
struct Context {
  explicit Context(ze_driver_handle_t driver);

  ze_context_handle_t handle;
  SignalPool signals;
};

class Driver {
 public:
  explicit Driver(ze_driver_handle_t handle) : handle_(handle) {}

  /// Made when the first device is opened.
  Context& context();

 private:
  ze_driver_handle_t handle_;
  std::mutex mutex_;
  std::optional<Context> context_;
};

struct Gpu {
  Driver* driver;
  ze_device_handle_t handle;
  std::string name;
  bool has_float64;
  bool keeps_subnormals;
  bool rounds_division;
  uint32_t queue_group;
  uint64_t memory_bytes;
  uint64_t max_allocation;
  uint64_t max_groups;      ///< in one launch
  int64_t resident_items;   ///< how many work-items keep it busy
  uint64_t ticks_a_second;  ///< of timestamps
  uint32_t timestamp_bits;
};

/// Those that can run the kernels. If there is none, throws the reason.
const std::deque<Gpu>& gpus();

}  // namespace tenon::level_zero
