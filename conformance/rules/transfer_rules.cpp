// Copies to a peer, and with pinned memory.
#include <algorithm>

#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kTransferBytes = StalledWork::kBytes;

/// A device with a stream and a buffer.
struct End {
  explicit End(RawDevice& on)
      : device(on), stream(on.stream()), buffer(on.allocate(kTransferBytes)) {}

  RawDevice& device;
  TenonStream* stream;
  void* buffer;
};

void copy_to_peer(const End& from, uint64_t source_offset, const End& to, uint64_t target_offset,
                  uint64_t bytes) {
  const TenonStatus status = from.device.plugin.allocator.copy_to_peer(
      from.device.handle, from.stream, to.device.handle, to.buffer, target_offset, from.buffer,
      source_offset, bytes);
  if (status == TENON_DECLINED) {
    cannot_tell("`copy_to_peer` declined: " + taken(status).message);
  }
  RawDevice::check(status, "copy_to_peer");
}

/// Runs the check in each direction, after a first copy has set up what the devices need.
template <void (*check)(const End& from, const End& to)>
void both_ways(RawDevice& device) {
  const std::unique_ptr<RawDevice> peer = device.open_another();
  const End ends[] = {End(device), End(*peer)};
  for (int from = 0; from < 2; ++from) {
    try {
      copy_to_peer(ends[from], 0, ends[1 - from], 0, kTransferBytes);
      ends[from].device.synchronize(ends[from].stream);
      check(ends[from], ends[1 - from]);
    } catch (Verdict& verdict) {
      // Each may be waiting for the other, or writing to its memory.
      const std::jthread other([&] { peer->drain(); });
      device.drain();
      verdict.message = fmt::format("from device {} to {}: {}", ends[from].device.index,
                                    ends[1 - from].device.index, verdict.message);
      throw;
    }
    device.drain();
    peer->drain();
  }
}

void peer_bytes(const End& from, const End& to) {
  const ByteView source = from.device.scribble(from.stream, from.buffer, 0, kTransferBytes);
  const ByteView old = to.device.scribble(to.stream, to.buffer, 0, kTransferBytes);
  Bytes expected(old.begin(), old.end());
  to.device.synchronize(to.stream);
  constexpr uint64_t kCopies[][3] = {
      {7, 3, 1}, {64, 129, 1001}, {1, 0, kTransferBytes - 1}, {0, 0, kTransferBytes}};
  for (const auto& [source_offset, target_offset, bytes] : kCopies) {
    copy_to_peer(from, source_offset, to, target_offset, bytes);
    from.device.synchronize(from.stream);
    std::ranges::copy(source.subspan(source_offset, bytes), expected.data() + target_offset);
    to.device.expect_contents(to.stream, to.buffer, expected,
                              fmt::format("after a copy of {} bytes from offset {} to offset {}",
                                          bytes, source_offset, target_offset));
  }
}

void peer_in_order(const End& from, const End& to) {
  const StalledWork work(from.device, from.stream, from.buffer);
  work.stall.release_soon();
  copy_to_peer(from, 0, to, 0, kTransferBytes);
  from.device.scribble(from.stream, from.buffer, 0, kTransferBytes);
  from.device.synchronize(from.stream);
  to.device.expect_contents(to.stream, to.buffer, work.sent,
                            "in a copy queued between two uploads");
}

/// The copy must not land before the peer's own upload.
void peer_events(const End& from, const End& to) {
  TenonEvent* written = to.device.event();
  const ByteView source = from.device.scribble(from.stream, from.buffer, 0, kTransferBytes);
  from.device.synchronize(from.stream);
  const StalledWork work(to.device, to.stream, to.buffer);
  to.device.record(written, to.stream);
  from.device.wait(from.stream, written);
  work.stall.expect_no_wait("`stream_wait_event`");
  work.stall.release_soon();
  copy_to_peer(from, 0, to, 0, kTransferBytes);
  from.device.synchronize(from.stream);
  to.device.expect_contents(to.stream, to.buffer, source,
                            "in a copy that waited for the peer's event");
}

void pinned_is_ordinary(RawDevice& device) {
  std::vector<std::pair<ByteView, Bytes>> live;
  for (const uint64_t bytes : {1, 63, 64, 1000, 4097, 8}) {
    const std::span<std::byte> memory = device.pinned(bytes);
    if (reinterpret_cast<uintptr_t>(memory.data()) % 64 != 0) {
      reject("the pinned memory at {} is not aligned to 64 bytes",
             static_cast<void*>(memory.data()));
    }
    device.randomise(memory);
    live.emplace_back(memory, Bytes(memory.begin(), memory.end()));
  }
  for (const auto& [memory, contents] : live) {
    expect_bytes(memory, contents, "after writes to other pinned memory");
  }
}

/// A download into the middle of pinned memory, then an upload of what that will have written.
void relay_through(RawDevice& device, std::span<std::byte> pinned) {
  const std::span<std::byte> relay = pinned.subspan(3, kTransferBytes);
  const End source(device);
  void* target = device.allocate(kTransferBytes);
  const ByteView sent = device.scribble(source.stream, source.buffer, 0, kTransferBytes);
  device.synchronize(source.stream);
  std::ranges::fill(relay, std::byte{0});
  Stall& stall = device.stall(source.stream);
  device.download(source.stream, relay, source.buffer, 0);
  device.upload(source.stream, target, 0, relay);
  stall.expect_no_wait("queueing a copy with pinned memory");
  if (stall.is_holding() && !std::ranges::equal(relay, Bytes(kTransferBytes))) {
    reject("a download wrote to pinned memory before its turn");
  }
  stall.release_soon();
  device.expect_contents(source.stream, target, sent,
                         "after an upload of pinned memory that an earlier download was to fill");
}

void pinned_in_turn(RawDevice& device) { relay_through(device, device.pinned(2 * kTransferBytes)); }

void pinned_everywhere(RawDevice& device) {
  relay_through(*device.open_another(), device.pinned(2 * kTransferBytes));
}

bool has_peers(const BackendInfo& backend) {
  return backend.has_peer_copies && backend.devices.size() > 1;
}
bool queues_to_peers(const BackendInfo& backend) {
  return has_peers(backend) && has_streams(backend);
}
bool pins_for_several(const BackendInfo& backend) {
  return has_pinned(backend) && backend.devices.size() > 1;
}

constexpr Rule kTransferRules[] = {
    {"ALLOC-8", "bytes", both_ways<peer_bytes>, has_peers},
    {"ALLOC-8", "in_order", both_ways<peer_in_order>, queues_to_peers},
    {"ALLOC-8", "events", both_ways<peer_events>, queues_to_peers},
    {"ALLOC-9", "ordinary", pinned_is_ordinary, has_pinned},
    {"ALLOC-9", "in_turn", pinned_in_turn, has_pinned},
    {"ALLOC-9", "every_device", pinned_everywhere, pins_for_several},
};

}  // namespace

std::span<const Rule> transfer_rules() { return kTransferRules; }

}  // namespace tenon::conformance
