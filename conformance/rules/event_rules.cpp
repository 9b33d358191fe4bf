#include <chrono>

#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

void never_recorded(RawDevice& device) {
  TenonEvent* event = device.event();
  if (!device.is_ready(event)) {
    reject("an event that was never recorded is not ready");
  }
  device.synchronize(event);
  TenonStream* stream = device.stream();
  device.wait(stream, event);
  device.synchronize(stream);
}

void each_recording(RawDevice& device) {
  TenonEvent* event = device.event();
  for (int recording = 1; recording <= 2; ++recording) {
    const StalledWork work(device);
    device.record(event, work.stream);
    if (device.is_ready(event) && work.stall.is_holding()) {
      reject("recording {} is ready while the stream is stalled before it", recording);
    }
    work.stall.expect_no_wait("`event_record` or `event_query`");
    work.stall.release_soon();
    device.synchronize(event);
    work.expect_finished("event_synchronize");
    device.synchronize(event);
    if (!device.is_ready(event)) {
      reject("the event is not ready after `event_synchronize`");
    }
  }
}

void latest_recording(RawDevice& device) {
  TenonEvent* event = device.event();
  TenonStream* streams[] = {device.stream(), device.stream()};
  Stall& older = device.stall(streams[0]);
  device.record(event, streams[0]);
  Stall& latest = device.stall(streams[1]);
  device.record(event, streams[1]);
  older.release();
  device.is_ready(event);
  pause_briefly();
  if (device.is_ready(event) && latest.is_holding()) {
    reject("an older recording made the event ready, while the latest one is stalled");
  }
}

void polling(RawDevice& device) {
  TenonEvent* event = device.event();
  const StalledWork work(device);
  device.record(event, work.stream);
  Stall& later = device.stall(work.stream);
  work.stall.release_soon();
  while (!device.is_ready(event)) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  work.expect_finished("event_query");
  later.expect_no_wait("the event, which was recorded before it,");
}

void elapsed(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(StalledWork::kBytes);
  TenonEvent* events[] = {device.event(), device.event()};
  const auto start = std::chrono::steady_clock::now();
  device.record(events[0], stream);
  StalledWork(device, stream, buffer).stall.release_soon();
  device.record(events[1], stream);
  device.synchronize(stream);
  const std::chrono::duration<double> on_host = std::chrono::steady_clock::now() - start;
  double seconds = -1;
  RawDevice::check(
      device.plugin.device.event_elapsed(device.handle, events[0], events[1], &seconds),
      "event_elapsed");
  // A simulator's clock is its own, so this only tells seconds from smaller units.
  if (!(seconds >= 0 && seconds <= 10 * on_host.count())) {
    reject(
        "`event_elapsed` gave {} seconds from an event to a later one, within {:.3f} s on the host",
        seconds, on_host.count());
  }
}

enum class Then : uint8_t { nothing, record_again, destroy };

template <Then then>
void stream_waits(RawDevice& device) {
  TenonStream* waiting = device.stream();
  TenonStream* idle = device.stream();
  TenonEvent* event = device.event();
  const StalledWork work(device);
  // What is done to the event must find the wait still to come.
  Stall& gate = device.stall(waiting);
  device.record(event, work.stream);
  device.wait(waiting, event);
  work.stall.expect_no_wait("`stream_wait_event`");
  if (then == Then::record_again) {
    device.record(event, idle);
  } else if (then == Then::destroy) {
    device.destroy(event);
  }
  gate.release();
  work.stall.release_soon();
  device.expect_contents(waiting, work.buffer, work.sent, "read after `stream_wait_event`");
}

bool has_elapsed(const BackendInfo& backend) { return backend.has_event_elapsed; }

constexpr Rule kEventRules[] = {
    {"EVENT-1", "never_recorded", never_recorded, has_streams},
    {"EVENT-1", "each_recording", each_recording, has_streams},
    {"EVENT-1", "latest_recording", latest_recording, has_callbacks},
    {"EVENT-1", "polling", polling, has_streams},
    {"EVENT-1", "elapsed", elapsed, has_elapsed},
    {"EVENT-2", "waits", stream_waits<Then::nothing>, has_streams},
    {"EVENT-2", "recorded_again", stream_waits<Then::record_again>, has_streams},
    {"EVENT-2", "destroyed", stream_waits<Then::destroy>, has_streams},
};

}  // namespace

std::span<const Rule> event_rules() { return kEventRules; }

}  // namespace tenon::conformance
