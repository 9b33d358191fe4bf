// A plugin's streams and events. On a synchronous device they hold no handle and never wait.
#pragma once

#include <tenon/plugin.h>

#include <chrono>

#include "runtime/block_pool.hpp"

namespace tenon::detail {

class DeviceState;

/// It lives as long as its device.
class StreamState {
 public:
  explicit StreamState(DeviceState& owner);
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  /// Waits, and throws what queued work has failed with.
  void synchronize() const;
  /// Waits, but leaves a failure for the program's own next synchronisation.
  void drain() const;
  bool has_finished() const;

  DeviceState& device;
  TenonStream* handle = nullptr;
  /// Memory that work queued here may reuse at once. It belongs to the device's allocator.
  BlockPool pool;
};

class EventState {
 public:
  explicit EventState(DeviceState& owner);
  ~EventState();
  EventState(const EventState&) = delete;
  EventState& operator=(const EventState&) = delete;

  void record(const StreamState& stream);
  bool is_ready() const;
  void synchronize() const;
  /// Holds the stream's later work back. For another device's stream, the host waits instead.
  void hold_back(const StreamState& stream) const;
  double seconds_until(const EventState& end) const;

  DeviceState& device;

 private:
  TenonEvent* handle_ = nullptr;
  /// A synchronous device's time is the host's.
  std::chrono::steady_clock::time_point recorded_at_;
};

}  // namespace tenon::detail
