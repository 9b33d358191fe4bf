// The public streams and events, and which stream is current.
#include <ranges>
#include <tenon/stream.hpp>
#include <vector>

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"

namespace tenon {
namespace {

/// The streams of this thread's live guards, innermost last.
thread_local std::vector<std::shared_ptr<detail::StreamState>> guarded;

const std::shared_ptr<detail::StreamState>* guarded_on(const detail::DeviceState& device) {
  for (const auto& stream : std::views::reverse(guarded)) {
    if (&stream->device == &device) {
      return &stream;
    }
  }
  return nullptr;
}

}  // namespace

detail::StreamState& detail::DeviceState::guarded_or_default_stream() const {
  const auto* stream = guarded_on(*this);
  return stream != nullptr ? **stream : *default_stream_;
}

Stream current_stream(Device device) {
  const auto* stream = guarded_on(device.state());
  return Stream(stream != nullptr ? *stream : device.state().share_default_stream());
}

Stream::Stream(Device device) : state_(device.state().lend_stream()) {}

Device Stream::device() const { return Device(state_->device); }

void Stream::synchronize() const { state_->synchronize(); }

void Stream::wait_event(const Event& event) const {
  if (event.state_) {
    event.state_->hold_back(*state_);
  }
}

void Stream::wait_stream(const Stream& other) const {
  Event end;
  end.record(other);
  wait_event(end);
}

StreamGuard::StreamGuard(const Stream& stream) { guarded.push_back(stream.state_); }

StreamGuard::~StreamGuard() { guarded.pop_back(); }

void Event::record(const Stream& stream) {
  if (!state_) {
    state_ = std::make_shared<detail::EventState>(stream.state_->device);
  }
  state_->record(*stream.state_);
}

bool Event::query() const { return !state_ || state_->is_ready(); }

void Event::synchronize() const {
  if (state_) {
    state_->synchronize();
  }
}

double Event::elapsed_time(const Event& end) const {
  if (!state_ || !end.state_) {
    detail::fail("Event::elapsed_time: both events must have been recorded");
  }
  return 1000 * state_->seconds_until(*end.state_);
}

}  // namespace tenon
