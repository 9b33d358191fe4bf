#include "runtime/stream_state.hpp"

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"
#include "runtime/forking.hpp"

namespace tenon::detail {
namespace {

/// False once the process is exiting, when all work has finished and the handles may be gone.
bool has_queues(const DeviceState& device) {
  if (device.is_shut_down()) {
    refuse_if_inherited(device.source);
    return false;
  }
  return device.asynchronous;
}

}  // namespace

StreamState::StreamState(DeviceState& owner) : device(owner) {
  if (has_queues(device)) {
    device.check(device.plugin.device.stream_create(device.handle, &handle), "creating a stream");
  }
}

void StreamState::synchronize() const {
  if (has_queues(device)) {
    ++device.synchronizations;
    device.check(device.plugin.device.stream_synchronize(device.handle, handle), "queued work");
    device.in_flight.release_finished(this);
  }
}

void StreamState::drain() const {
  if (!has_queues(device)) {
    return;
  }
  try {
    mark_end()->synchronize();
  } catch (const std::exception&) {
    // Callers go on to free what the work uses, so it has to finish even without an event.
    synchronize();
    throw;
  }
}

bool StreamState::has_finished() const {
  const auto stream_query = device.plugin.device.stream_query;
  if (!has_queues(device) || stream_query == nullptr) {
    return mark_end()->is_ready();
  }
  const TenonStatus status = stream_query(device.handle, handle);
  if (status == TENON_NOT_READY) {
    return false;
  }
  device.check(status, "querying a stream");
  return true;
}

std::shared_ptr<EventState> StreamState::mark_end() const {
  auto end = std::make_shared<EventState>(device);
  end->record(*this);
  return end;
}

void StreamState::wait_for(const StreamState& other) const {
  if (&other != this) {
    other.mark_end()->hold_back(*this);
  }
}

EventState::EventState(DeviceState& owner) : device(owner) {
  if (has_queues(device)) {
    device.check(device.plugin.device.event_create(device.handle, &handle_), "creating an event");
    ++device.live_events;
  }
}

EventState::~EventState() {
  if (device.asynchronous && !device.is_shut_down()) {
    device.plugin.device.event_destroy(device.handle, handle_);
    --device.live_events;
  }
}

void EventState::record(const StreamState& stream) {
  if (&stream.device != &device) {
    fail("Event::record: the event belongs to {}, and the stream to {}", device.label,
         stream.device.label);
  }
  if (has_queues(device)) {
    device.check(device.plugin.device.event_record(device.handle, handle_, stream.handle),
                 "recording an event");
  } else {
    recorded_at_ = std::chrono::steady_clock::now();
  }
}

bool EventState::is_ready() const {
  if (!has_queues(device)) {
    return true;
  }
  const TenonStatus status = device.plugin.device.event_query(device.handle, handle_);
  if (status == TENON_NOT_READY) {
    return false;
  }
  device.check(status, "querying an event");
  return true;
}

void EventState::synchronize() const {
  if (has_queues(device)) {
    ++device.synchronizations;
    device.check(device.plugin.device.event_synchronize(device.handle, handle_),
                 "waiting for an event");
  }
}

void EventState::hold_back(const StreamState& stream) const {
  const DeviceState& waiting = stream.device;
  if (&waiting != &device && !waiting.is_peer_of(device)) {
    synchronize();
  } else if (has_queues(device) && has_queues(waiting)) {
    const TenonStatus status =
        waiting.plugin.device.stream_wait_event(waiting.handle, stream.handle, handle_);
    if (status == TENON_DECLINED && &waiting != &device) {
      synchronize();
    } else {
      waiting.check(status, "making a stream wait");
    }
  }
}

double EventState::seconds_until(const EventState& end) const {
  if (&end.device != &device) {
    fail("Event::elapsed_time: the events belong to {} and {}", device.label, end.device.label);
  }
  if (!has_queues(device)) {
    return std::chrono::duration<double>(end.recorded_at_ - recorded_at_).count();
  }
  if (device.plugin.device.event_elapsed == nullptr) {
    fail("Event::elapsed_time: {} does not time its events", device.label);
  }
  for (const EventState* event : {this, &end}) {
    if (!event->is_ready()) {
      event->synchronize();
    }
  }
  double seconds = 0;
  device.check(device.plugin.device.event_elapsed(device.handle, handle_, end.handle_, &seconds),
               "timing events");
  return seconds;
}

}  // namespace tenon::detail
