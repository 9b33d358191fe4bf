// The public streams and events.
#include <algorithm>
#include <tenon/stream.hpp>
#include <vector>

#include "runtime/current.hpp"
#include "runtime/fail.hpp"
#include "runtime/stream_calls.hpp"

namespace tenon {

constinit thread_local uint64_t detail::stream_calls = 0;

Stream current_stream(Device device) {
  return Stream(detail::share_current_stream(device.state()));
}

Stream default_stream(Device device) { return Stream(device.state().share_default_stream()); }

void set_stream(const Stream& stream) {
  ++detail::stream_calls;
  set_device(stream.device());
  detail::choose_stream(stream.state_);
}

Stream::Stream(Device device) : state_(device.state().lend_stream()) {}

Device Stream::device() const { return Device(state_->device); }

void Stream::synchronize() const {
  ++detail::stream_calls;
  state_->synchronize();
}

void Stream::wait_event(const Event& event) const {
  ++detail::stream_calls;
  if (event.state_) {
    event.state_->hold_back(*state_);
  }
}

void Stream::wait_stream(const Stream& other) const {
  ++detail::stream_calls;
  state_->wait_for(*other.state_);
}

bool Stream::query() const {
  ++detail::stream_calls;
  return state_->has_finished();
}

int64_t Stream::id() const {
  const std::vector<detail::StreamState*> all = state_->device.streams();
  return std::ranges::find(all, state_.get()) - all.begin();
}

StreamGuard::StreamGuard(const Stream& stream)
    : device_(stream.device()), outer_(detail::choose_stream(stream.state_)) {
  ++detail::stream_calls;
}

StreamGuard::~StreamGuard() { detail::choose_stream(std::move(outer_)); }

void Event::record(const Stream& stream) {
  ++detail::stream_calls;
  if (!state_) {
    state_ = std::make_shared<detail::EventState>(stream.state_->device);
  }
  state_->record(*stream.state_);
}

bool Event::query() const {
  ++detail::stream_calls;
  return !state_ || state_->is_ready();
}

void Event::synchronize() const {
  ++detail::stream_calls;
  if (state_) {
    state_->synchronize();
  }
}

double Event::elapsed_time(const Event& end) const {
  ++detail::stream_calls;
  if (!state_ || !end.state_) {
    detail::fail("Event::elapsed_time: both events must have been recorded");
  }
  return 1000 * state_->seconds_until(*end.state_);
}

}  // namespace tenon
