// What is current on this thread: a device for each plugin, and a stream for each device.
#pragma once

#include <memory>

#include "runtime/device_state.hpp"

namespace tenon::detail {

/// The one that this thread has chosen, or else the one that TENON_BACKEND names, or the first.
DeviceState& current_device(const Plugin& plugin);
/// Null if this thread has not chosen one.
DeviceState* chosen_device(const Plugin& plugin);
/// Makes `device` the plugin's current one, or with null undoes that. Returns the last choice.
DeviceState* choose_device(const Plugin& plugin, DeviceState* device);

/// The plugin whose current device gets new tensors. Null stands for that of TENON_BACKEND.
const Plugin* chosen_default();
void choose_default(const Plugin* plugin);

std::shared_ptr<StreamState> share_current_stream(const DeviceState& device);
/// Makes `stream` its device's current one. Returns the one that was.
std::shared_ptr<StreamState> choose_stream(std::shared_ptr<StreamState> stream);

/// Queues work on a stream for a scope. It leaves the current device alone.
class OnStream {
 public:
  explicit OnStream(StreamState& stream)
      : outer_(choose_stream({std::shared_ptr<void>(), &stream})) {}
  ~OnStream() { choose_stream(std::move(outer_)); }
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;

 private:
  std::shared_ptr<StreamState> outer_;
};

}  // namespace tenon::detail
