// Without `stream_callback` nothing can be stalled, and these catch only what loses a race.
#include <algorithm>
#include <atomic>

#include "cases/samples.hpp"
#include "checks/raw_call.hpp"
#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kBytes = 4096;

/// An upload and its download, queued behind a stall.
struct StalledWork {
  explicit StalledWork(RawDevice& device)
      : stream(device.stream()),
        buffer(device.allocate(kBytes)),
        stall(device.stall(stream)),
        sent(device.scribble(stream, buffer, 0, kBytes)),
        received(device.fetch(stream, buffer, 0, kBytes)) {
    stall.expect_no_wait("queueing a copy");
  }

  /// For a call that must not return before the work has finished.
  void expect_finished(std::string_view function) const {
    if (!stall.was_released()) {
      reject("`{}` returned while the stream was stalled", function);
    }
    expect_bytes(received, sent, fmt::format("when `{}` had returned", function));
  }

  TenonStream* stream;
  void* buffer;
  Stall& stall;
  const Bytes& sent;
  const Bytes& received;
};

void wait_for(const RawDevice& device, TenonEvent* event) {
  RawDevice::check(device.plugin.device.event_synchronize(device.handle, event),
                   "event_synchronize");
}

void in_order(RawDevice& device) {
  const StalledWork work(device);
  void* second = device.allocate(kBytes);
  RawDevice::check(
      device.plugin.allocator.copy(device.handle, work.stream, second, 0, work.buffer, 0, kBytes),
      "copy");
  const Bytes& later = device.scribble(work.stream, work.buffer, 0, kBytes);
  work.stall.release_soon();
  device.expect_contents(work.stream, second, work.sent, "in a copy queued between two uploads");
  device.expect_contents(work.stream, work.buffer, later, "after two uploads");
  expect_bytes(work.received, work.sent, "in a download queued between two uploads");
}

void synchronize_waits(RawDevice& device) {
  const StalledWork work(device);
  work.stall.release_soon();
  device.synchronize(work.stream);
  work.expect_finished("stream_synchronize");
}

/// A call of the op's first sample that meets a bad value, ready to launch.
struct FailingCall {
  FailingCall(DeviceState& device, const Op& op, const TenonKernel& kernel, int64_t bad_value)
      : c(planted(op, bad_value)),
        operands(operands_of(op, c)),
        attrs(op, c),
        scene(device, operands),
        call(device, kernel, kInt32, attrs.get()) {}

  static Case planted(const Op& op, int64_t bad_value) {
    Case sample = parse_samples(op, kInt32)[0];
    sample.inputs[1].planted = bad_value;
    sample.outputs[0].layout = Layout::contiguous;
    return sample;
  }

  static HostOperands operands_of(const Op& op, const Case& c) {
    HostOperands made{make_inputs(op, c)};
    made.outputs = make_outputs(op, c, made.inputs, {HostArray(kInt32, c.inputs[1].shape)});
    return made;
  }

  Case c;
  HostOperands operands;
  AttrValues attrs;
  Scene scene;
  RawCall call;
};

void first_failure(RawDevice& raw) {
  DeviceState& device = default_device().state();
  FailingCall gather(device, *detail::find_op(TENON_OP_GATHER),
                     *device.kernels(TENON_OP_GATHER, kInt32)[0], -1);
  FailingCall div(device, *detail::find_op(TENON_OP_DIV), *device.kernels(TENON_OP_DIV, kInt32)[0],
                  0);
  if (gather.call.launch(gather.operands, gather.scene).code != TENON_OK) {
    inapplicable("the kernel fails at once, and queues nothing");
  }
  div.call.launch(div.operands, div.scene);
  if (const Status status = gather.call.synchronize(); status.code != TENON_BAD_INDEX) {
    reject("after a bad index and then a division by zero, `stream_synchronize` returned {}",
           describe(status));
  }
  if (const Status status = gather.call.synchronize(); status.code != TENON_OK) {
    reject("a second `stream_synchronize` still returned {}", describe(status));
  }
  void* buffer = raw.allocate(kBytes);
  TenonStream* stream = device.current_stream().handle;
  raw.expect_contents(stream, buffer, raw.scribble(stream, buffer, 0, kBytes), "after a failure");
}

void callback_runs_once(RawDevice& device) {
  struct Witness {
    const StalledWork work;
    std::atomic<int> calls = 0;
    std::atomic<bool> early = false;
  } witness{StalledWork(device)};
  const auto note = [](void* argument) {
    auto& self = *static_cast<Witness*>(argument);
    self.early = !self.work.stall.was_released() || self.work.received != self.work.sent;
    ++self.calls;
  };
  RawDevice::check(
      device.plugin.device.stream_callback(device.handle, witness.work.stream, note, &witness),
      "stream_callback");
  witness.work.stall.release_soon();
  device.synchronize(witness.work.stream);
  device.synchronize(witness.work.stream);
  if (witness.calls != 1) {
    reject("the callback ran {} times", witness.calls.load());
  }
  if (witness.early) {
    reject("the callback ran before the work that was queued before it");
  }
}

void callback_holds_back(RawDevice& device) {
  const StalledWork work(device);
  pause_briefly();
  if (work.received != Bytes(kBytes)) {
    reject("a download ran while the callback before it was blocked");
  }
}

void never_recorded(RawDevice& device) {
  TenonEvent* event = device.event();
  if (!device.is_ready(event)) {
    reject("an event that was never recorded is not ready");
  }
  wait_for(device, event);
  TenonStream* stream = device.stream();
  RawDevice::check(device.plugin.device.stream_wait_event(device.handle, stream, event),
                   "stream_wait_event");
  device.synchronize(stream);
}

void each_recording(RawDevice& device) {
  TenonEvent* event = device.event();
  for (int recording = 1; recording <= 2; ++recording) {
    const StalledWork work(device);
    device.record(event, work.stream);
    if (!work.stall.was_released() && device.is_ready(event)) {
      work.stall.expect_no_wait("`event_record` or `event_query`");
      reject("recording {} is ready while the stream is stalled before it", recording);
    }
    work.stall.release_soon();
    wait_for(device, event);
    work.expect_finished("event_synchronize");
    wait_for(device, event);
    if (!device.is_ready(event)) {
      reject("the event is not ready after `event_synchronize`");
    }
  }
}

void polling(RawDevice& device) {
  const StalledWork work(device);
  TenonEvent* event = device.event();
  device.record(event, work.stream);
  Stall& later = device.stall(work.stream);
  work.stall.release_soon();
  while (!device.is_ready(event)) {
    std::this_thread::yield();
  }
  work.expect_finished("event_query");
  later.expect_no_wait("the event, which was recorded before it,");
}

void elapsed(RawDevice& device) {
  TenonStream* stream = device.stream();
  TenonEvent* events[] = {device.event(), device.event()};
  device.record(events[0], stream);
  device.scribble(stream, device.allocate(kBytes), 0, kBytes);
  device.record(events[1], stream);
  device.synchronize(stream);
  double seconds = -1;
  RawDevice::check(
      device.plugin.device.event_elapsed(device.handle, events[0], events[1], &seconds),
      "event_elapsed");
  if (!(seconds >= 0)) {
    reject("`event_elapsed` gave {} seconds from an event to a later one", seconds);
  }
}

enum class Then : uint8_t { nothing, record_again, destroy };

template <Then then>
void stream_waits(RawDevice& device) {
  const StalledWork work(device);
  TenonStream* waiting = device.stream();
  TenonEvent* event = device.event();
  device.record(event, work.stream);
  RawDevice::check(device.plugin.device.stream_wait_event(device.handle, waiting, event),
                   "stream_wait_event");
  work.stall.expect_no_wait("`stream_wait_event`");
  if (then == Then::record_again) {
    device.record(event, device.stream());
  } else if (then == Then::destroy) {
    device.destroy(event);
  }
  work.stall.release_soon();
  device.expect_contents(waiting, work.buffer, work.sent, "read after `stream_wait_event`");
}

bool has_streams(const BackendInfo& backend) { return backend.asynchronous; }
bool has_callbacks(const BackendInfo& backend) { return backend.has_callbacks; }
bool has_elapsed(const BackendInfo& backend) { return backend.has_event_elapsed; }

bool has_failing_kernels(const BackendInfo& backend) {
  const auto has = [&](uint32_t op) {
    return std::ranges::any_of(backend.kernels, [&](const KernelDescription& kernel) {
      return kernel.op == op && detail::contains(kernel.dtypes & backend.device().dtypes, kInt32) &&
             kernel.max_rank >= 3;
    });
  };
  return backend.asynchronous && detail::contains(backend.device().dtypes, kInt64) &&
         has(TENON_OP_GATHER) && has(TENON_OP_DIV);
}

constexpr Rule kRules[] = {
    {"STREAM-1", "in_order", in_order, has_streams},
    {"STREAM-2", "synchronize_waits", synchronize_waits, has_streams},
    {"STREAM-3", "first_failure", first_failure, has_failing_kernels},
    {"STREAM-4", "runs_once", callback_runs_once, has_callbacks},
    {"STREAM-4", "holds_back", callback_holds_back, has_callbacks},
    {"EVENT-1", "never_recorded", never_recorded, has_streams},
    {"EVENT-1", "each_recording", each_recording, has_streams},
    {"EVENT-1", "polling", polling, has_streams},
    {"EVENT-1", "elapsed", elapsed, has_elapsed},
    {"EVENT-2", "waits", stream_waits<Then::nothing>, has_streams},
    {"EVENT-2", "recorded_again", stream_waits<Then::record_again>, has_streams},
    {"EVENT-2", "destroyed", stream_waits<Then::destroy>, has_streams},
};

}  // namespace

std::span<const Rule> stream_rules() { return kRules; }

}  // namespace tenon::conformance
