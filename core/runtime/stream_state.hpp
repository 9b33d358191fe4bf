// A plugin's streams and events. On a synchronous device they hold no handle and never wait.
#pragma once

#include <tenon/plugin.h>

#include <chrono>
#include <memory>

#include "runtime/block_pool.hpp"

namespace tenon::detail {

class DeviceState;
class EventState;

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
  /// An event that is ready once the work queued so far has finished.
  std::shared_ptr<EventState> mark_end() const;
  /// Holds later work back until all that `other` has queued so far has finished.
  void wait_for(const StreamState& other) const;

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
  /// Holds the stream's later work back. If its device cannot wait for this one, the host does.
  void hold_back(const StreamState& stream) const;
  double seconds_until(const EventState& end) const;

  DeviceState& device;

 private:
  TenonEvent* handle_ = nullptr;
  /// A synchronous device's time is the host's.
  std::chrono::steady_clock::time_point recorded_at_;
};

}  // namespace tenon::detail
