// Level Zero's events. One can be signalled only once until it is reset, and must not be reset
// while a command refers to it. So each recording takes another, and commands share in owning it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "host/loader.hpp"

namespace tenon::level_zero {

struct Signal {
  /// Only `wait` is sure to throw if the device is lost.
  bool is_ready() const { return wait_for(0); }
  void wait() const { wait_for(UINT64_MAX); }

  ze_event_handle_t event;
  uint64_t* timestamp;  ///< host memory for a device to write to

 private:
  bool wait_for(uint64_t nanoseconds) const;
};

using SharedSignal = std::shared_ptr<const Signal>;

/// It never shrinks, and outlives its signals.
class SignalPool {
 public:
  explicit SignalPool(ze_context_handle_t context) : context_(context) {}

  /// Not yet signalled. It comes back when its last owner is gone.
  SharedSignal take();

 private:
  void grow();

  ze_context_handle_t context_;
  std::mutex mutex_;
  std::vector<Memory> timestamps_;
  std::vector<std::unique_ptr<const Signal>> idle_;
};

}  // namespace tenon::level_zero
