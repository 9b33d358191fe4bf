#include "observe/device_clock.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runtime/fail.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

constexpr size_t kMostPending = 16384;

}  // namespace

int64_t host_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

MarkRef DeviceClock::begin(DeviceState& device) {
  if (!device.asynchronous || device.plugin.device.event_elapsed == nullptr) {
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  if (pending_count_ >= kMostPending) {
    for (auto& [stream, lane] : lanes_) {
      collect(lane, false);
    }
  }
  if (finished_ || pending_count_ >= kMostPending) {
    return nullptr;
  }
  const StreamState& stream = device.current_stream();
  const auto is_of_device = [&](const auto& lane) { return &lane.first->device == &device; };
  if (!lanes_.contains(&stream) && std::ranges::none_of(lanes_, is_of_device)) {
    first_use_();
  }
  // Before the mark, so that the time it takes is not the op's.
  collect(lanes_[&stream], false);
  return add(stream, {});
}

MarkRef DeviceClock::end(const Mark& start, std::function<void(const Mark&)> then) {
  const std::scoped_lock lock(mutex_);
  return finished_ ? nullptr : add(*start.stream, std::move(then));
}

void DeviceClock::finish() {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  for (auto& [stream, lane] : lanes_) {
    collect(lane, true);
  }
  lanes_.clear();
}

MarkRef DeviceClock::add(const StreamState& stream, std::function<void(const Mark&)> then) {
  Lane& lane = lanes_[&stream];
  if (lane.failed) {
    return nullptr;
  }
  try {
    if (lane.spare.empty()) {
      lane.spare.push_back(std::make_unique<EventState>(stream.device));
    }
    const int64_t now = host_now();
    lane.spare.back()->record(stream);
    lane.pending.push_back({std::make_shared<Mark>(Mark{&stream}), std::move(lane.spare.back()),
                            now, std::move(then)});
  } catch (const Error& error) {
    give_up(lane, error);
    return nullptr;
  }
  lane.spare.pop_back();
  ++pending_count_;
  return lane.pending.back().mark;
}

void DeviceClock::collect(Lane& lane, bool waits) {
  try {
    if (waits && !lane.pending.empty()) {
      lane.pending.back().event->synchronize();
    }
    while (!lane.pending.empty() && lane.pending.front().event->is_ready()) {
      Pending& next = lane.pending.front();
      Mark& mark = *next.mark;
      mark.host_time = next.queued_at;
      if (const Mark* last = lane.last.mark.get()) {
        const double given = 1e9 * lane.last.event->seconds_until(*next.event);
        const double elapsed = given > 0 && given < 1e17 ? given : 0;
        mark.device_time = last->device_time + elapsed;
        // It was passed after it was queued, and by now. An idle stream so corrects the offset
        // between the two clocks, and nothing has to wait to measure that.
        mark.host_time = std::clamp<int64_t>(last->host_time + std::llround(elapsed),
                                             next.queued_at, host_now());
        lane.spare.push_back(std::move(lane.last.event));
      }
      mark.passed = true;
      lane.last = std::move(next);
      lane.pending.pop_front();
      --pending_count_;
      if (const auto then = std::exchange(lane.last.then, nullptr)) {
        then(mark);
      }
    }
  } catch (const Error& error) {
    give_up(lane, error);
  }
}

/// Timing must not fail an op that would have worked.
void DeviceClock::give_up(Lane& lane, const std::exception& error) {
  log_line(TENON_LOG_WARNING, fmt::format("a stream is no longer timed: {}", error.what()));
  pending_count_ -= lane.pending.size();
  lane.pending.clear();
  lane.failed = true;
}

}  // namespace tenon::detail
