#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "runtime/device_state.hpp"
#include "testing.hpp"

namespace tenon {

/// Holds a stream's later work back until it is released or goes, so that a missing wait shows on
/// every run, and a needless one hangs.
class Stall {
 public:
  explicit Stall(const Stream& stream) {
    const StreamGuard guard(stream);
    const detail::DeviceState& device = stream.device().state();
    const auto wait = [](void* gate) {
      const std::unique_ptr<std::future<void>> opened(static_cast<std::future<void>*>(gate));
      opened->wait();
    };
    device.check(device.plugin.device.stream_callback(device.handle, device.current_stream().handle,
                                                      wait, new std::future(gate_.get_future())),
                 "stalling");
  }
  void release() { gate_.set_value(); }

 private:
  std::promise<void> gate_;
};

/// Gives work that wrongly does not wait for a stalled stream the time to run ahead.
inline void let_others_run() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

}  // namespace tenon
