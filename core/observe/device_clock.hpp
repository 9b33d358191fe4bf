// When an asynchronous device reaches points in its streams, from events that nobody waits for.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/device_state.hpp"

namespace tenon::detail {

/// Nanoseconds on the clock that all processes of this machine share.
int64_t host_now();

/// A point in a stream. Its times hold once it has been passed.
struct Mark {
  const StreamState* stream = nullptr;
  bool passed = false;
  /// Nanoseconds by the device's own clock, from the stream's first mark.
  double device_time = 0;
  /// The same moment as host_now() would give it. It never goes back within a stream.
  int64_t host_time = 0;
};
using MarkRef = std::shared_ptr<const Mark>;

class DeviceClock {
 public:
  /// `first_use` is called for each device, before an event of it is made.
  explicit DeviceClock(void (*first_use)()) : first_use_(first_use) {}

  /// Marks the end of the current stream. Null if the device is synchronous, cannot time its
  /// events, or is so far behind that there are too many marks.
  MarkRef begin(DeviceState& device);

  /// Marks the end of the same stream, and has `then` called with that mark once it is passed: on
  /// any thread, under this clock's lock, or never if the device fails.
  MarkRef end(const Mark& start, std::function<void(const Mark&)> then = {});

  /// Waits for all marks, and destroys the events. There are no marks afterwards.
  void finish();

 private:
  struct Pending {
    std::shared_ptr<Mark> mark;
    std::unique_ptr<EventState> event;
    int64_t queued_at = 0;
    std::function<void(const Mark&)> then;
  };
  struct Lane {
    std::deque<Pending> pending;
    /// The last that was passed, from which the next is measured.
    Pending last;
    std::vector<std::unique_ptr<EventState>> spare;
    bool failed = false;
  };

  MarkRef add(const StreamState& stream, std::function<void(const Mark&)> then);
  void collect(Lane& lane, bool waits);
  void give_up(Lane& lane, const std::exception& error);

  void (*first_use_)();
  std::mutex mutex_;
  std::map<const StreamState*, Lane> lanes_;
  size_t pending_count_ = 0;
  bool finished_ = false;
};

}  // namespace tenon::detail
