#pragma once

#include <memory>
#include <tenon/device.hpp>

namespace tenon {

namespace detail {
class StreamState;
class EventState;
}  // namespace detail

class Event;

/// A queue of work on one device. A synchronous device has one stream, which is never behind.
/// Ordering between streams is the program's job; keeping memory alive for them is not.
class Stream {
 public:
  /// A new stream.
  explicit Stream(Device device = default_device());

  Device device() const;
  /// Its number on its device. The default stream's is 0.
  int64_t id() const;
  /// Whether the work queued so far is done.
  bool query() const;
  /// Waits for the work queued so far, and throws what it has failed with.
  void synchronize() const;
  /// Holds later work on this stream back until the event's latest recording is ready.
  void wait_event(const Event& event) const;
  /// Holds later work on this stream back until all that `other` has queued so far is done.
  void wait_stream(const Stream& other) const;

  bool operator==(const Stream&) const = default;

 private:
  friend class Event;
  friend class StreamGuard;
  friend Stream current_stream(Device device);
  friend Stream default_stream(Device device);
  friend void set_stream(const Stream& stream);
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StreamState> state_;
};

/// The stream on which this thread's ops on `device` are queued.
Stream current_stream(Device device = default_device());
/// The one that is current on every thread until it chooses another.
Stream default_stream(Device device = default_device());
/// Makes a stream and its device the current ones, on this thread.
void set_stream(const Stream& stream);

/// The same for a scope.
class StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;

 private:
  DeviceGuard device_;
  std::shared_ptr<detail::StreamState> outer_;
};

/// A point in a stream. It belongs to the device of its first recording.
class Event {
 public:
  void record(const Stream& stream = current_stream());
  /// Whether the work before the latest recording is done. True if there was none.
  bool query() const;
  void synchronize() const;
  /// Milliseconds from this event to `end`. Waits for both.
  double elapsed_time(const Event& end) const;

 private:
  friend class Stream;
  std::shared_ptr<detail::EventState> state_;
};

}  // namespace tenon
