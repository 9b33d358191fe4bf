// The order of copies and callbacks on a stream.
#include <algorithm>
#include <atomic>

#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kBytes = StalledWork::kBytes;

void in_order(RawDevice& device) {
  void* second = device.allocate(kBytes);
  const StalledWork work(device);
  device.copy(work.stream, second, 0, work.buffer, 0, kBytes);
  const ByteView later = device.scribble(work.stream, work.buffer, 0, kBytes);
  work.stall.release_soon();
  device.expect_contents(work.stream, second, work.sent, "in a copy queued between two uploads");
  device.expect_contents(work.stream, work.buffer, later, "after two uploads");
  expect_bytes(work.received, work.sent, "in a download queued between two uploads");
}

/// A copy with memory that is not pinned may wait for the stream, but may not overtake it.
void pageable_in_order(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kBytes);
  const std::span<std::byte> bytes = device.pageable(kBytes);
  const StalledWork read(device, stream, buffer);
  read.stall.release_soon();
  device.download(stream, bytes, buffer, 0);
  device.synchronize(stream);
  expect_bytes(bytes, read.sent, "in a download to ordinary memory, queued after an upload");

  const StalledWork overwritten(device, stream, buffer);
  overwritten.stall.release_soon();
  device.upload(stream, buffer, 0, bytes);
  device.expect_contents(stream, buffer, bytes,
                         "after an upload from ordinary memory, queued after another");
  expect_bytes(overwritten.received, overwritten.sent, "in a download queued between two uploads");
}

/// More than a ring of commands or of staging buffers is likely to hold. A full one may block.
void long_queue(RawDevice& device) {
  constexpr uint64_t kCopies = 5000;
  constexpr uint64_t kPiece = 8;
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kCopies * kPiece);
  device.stall(stream).release_soon();
  const std::span<std::byte> sent = device.host_memory(kCopies * kPiece);
  device.randomise(sent);
  for (uint64_t offset = 0; offset < sent.size(); offset += kPiece) {
    device.upload(stream, buffer, offset, sent.subspan(offset, kPiece));
  }
  device.expect_contents(stream, buffer, sent,
                         fmt::format("after {} uploads without a wait", kCopies));
}

void synchronize_waits(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kBytes);
  // A stream that was idle once does not stay so.
  for (int round = 0; round < 2; ++round) {
    const StalledWork work(device, stream, buffer);
    work.stall.release_soon();
    device.synchronize(stream);
    work.expect_finished("stream_synchronize");
  }
  if (const auto stream_query = device.plugin.device.stream_query) {
    RawDevice::check(stream_query(device.handle, stream), "stream_query, on an idle stream,");
    const StalledWork work(device, stream, buffer);
    work.stall.release_soon();
    TenonStatus status = TENON_OK;
    while ((status = stream_query(device.handle, stream)) == TENON_NOT_READY) {
      pause_briefly();
    }
    RawDevice::check(status, "stream_query");
    work.expect_finished("stream_query");
  }
}

void callback_runs_once(RawDevice& device) {
  struct Witness {
    const StalledWork work;
    std::atomic<int> calls = 0;
    std::atomic<bool> early = false;
  };
  // A plugin that calls it late must not crash the worker.
  static std::deque<Witness> witnesses;
  Witness& witness = witnesses.emplace_back(StalledWork(device));
  const auto note = [](void* argument) {
    auto& self = *static_cast<Witness*>(argument);
    if (self.calls++ == 0) {
      self.early =
          self.work.stall.is_holding() || !std::ranges::equal(self.work.received, self.work.sent);
    }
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
  if (device.plugin.device.stream_callback == nullptr) {
    cannot_tell(
        "without `stream_callback` no stream can be stalled, so the rules on order catch only what "
        "loses a race");
  }
  TenonEvent* event = device.event();
  const StalledWork work(device);
  // Work may be deferred until something asks for it.
  device.record(event, work.stream);
  device.is_ready(event);
  pause_briefly();
  if (work.stall.is_holding() && !std::ranges::equal(work.received, Bytes(kBytes))) {
    reject("a download ran while the callback before it was blocked");
  }
}

constexpr Rule kStreamRules[] = {
    {"STREAM-4", "runs_once", callback_runs_once, has_callbacks},
    {"STREAM-4", "holds_back", callback_holds_back, has_streams},
    {"STREAM-2", "synchronize_waits", synchronize_waits, has_streams},
    {"STREAM-1", "in_order", in_order, has_streams},
    {"STREAM-1", "pageable", pageable_in_order, has_streams},
    {"STREAM-1", "long_queue", long_queue, has_streams, Level::standard},
};

}  // namespace

std::span<const Rule> stream_rules() { return kStreamRules; }

}  // namespace tenon::conformance
