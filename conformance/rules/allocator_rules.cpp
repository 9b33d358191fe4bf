// Buffers, and copies within one device.
#include <algorithm>
#include <cstring>
#include <tenon/device.hpp>

#include "rules/gauges.hpp"
#include "rules/probe.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kSizes[] = {1, 64, 65, 1000, 4096, 4097, 64, 70000, 1};

struct Range {
  uint64_t offset;
  uint64_t bytes;
};
constexpr uint64_t kCopyBuffer = 8192;
constexpr Range kRanges[] = {{0, 1},   {1, 1},    {3, 7},    {63, 2},         {64, 64},
                             {5, 129}, {1, 4097}, {8191, 1}, {0, kCopyBuffer}};

std::string after(std::string_view function, Range range) {
  return fmt::format("after `{}` of {} bytes at offset {}", function, range.bytes, range.offset);
}

uint64_t at_most(const RawDevice& device, uint64_t bytes) {
  return std::min(bytes,
                  device.info.max_allocation / device.info.alignment * device.info.alignment);
}

Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

void disjoint(RawDevice& device) {
  TenonStream* stream = device.stream();
  std::vector<std::pair<void*, ByteView>> live;
  for (int round = 0; round < 3; ++round) {
    for (const uint64_t size : kSizes) {
      void* buffer = device.allocate(at_most(device, size));
      live.emplace_back(buffer, device.scribble(stream, buffer, 0, at_most(device, size)));
    }
    for (const auto& [buffer, contents] : live) {
      device.expect_contents(stream, buffer, contents, "after writes to other buffers");
    }
    // Holes, for the next round to land in.
    for (size_t i = 0; i < live.size(); ++i) {
      device.release(live[i].first);
      live.erase(live.begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

void aligned(RawDevice& device) {
  if (!device.has(TENON_DEVICE_HOST_ADDRESSABLE)) {
    cannot_tell("a handle does not show where its memory starts");
  }
  for (const uint64_t size : kSizes) {
    void* buffer = device.allocate(at_most(device, size));
    if (reinterpret_cast<uintptr_t>(buffer) % device.info.alignment != 0) {
      reject("the buffer at {} is not aligned to {} bytes", buffer, device.info.alignment);
    }
  }
}

/// For a device whose largest buffer is less than its memory. Gives the status that ends it.
TenonStatus fill_memory(RawDevice& device) {
  constexpr uint64_t kMostToFill = uint64_t{8} << 30;
  constexpr int64_t kMostResident = 512 << 20;
  const TenonMemoryInfo memory = device.memory();
  if (!device_gauge(device, 0) || memory.total_bytes > kMostToFill) {
    cannot_tell("no single request is too large, and the memory is the host's or too much to fill");
  }
  const uint64_t own = default_device().memory_stats().reserved_bytes;
  if (memory.total_bytes - memory.free_bytes > own + memory.total_bytes / 64) {
    cannot_tell(
        "no single request is too large, and filling the memory would harm its other users");
  }
  const uint64_t piece = at_most(device, std::max<uint64_t>(memory.total_bytes / 32, 4096));
  const int64_t resident = resident_bytes();
  RawDevice hoarder(device, 0);
  for (uint64_t held = 0; held <= memory.total_bytes; held += piece) {
    void* buffer = nullptr;
    if (const TenonStatus status = hoarder.try_allocate(piece, &buffer); status != TENON_OK) {
      return status;
    }
    if (resident_bytes() - resident > kMostResident) {
      cannot_tell("filling the device's memory would fill the host's");
    }
  }
  cannot_tell("the device grants more memory than it has");
}

void out_of_memory(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* kept = device.allocate(256);
  const ByteView contents = device.scribble(stream, kept, 0, 256);
  const KernelResults before(device);
  void* buffer = nullptr;
  const Status status = taken(device.info.max_allocation >= kTooManyBytes
                                  ? device.try_allocate(kTooManyBytes, &buffer)
                                  : fill_memory(device));
  if (status.code != TENON_OUT_OF_MEMORY) {
    reject("asking for more memory than there is gave {}, expected TENON_OUT_OF_MEMORY",
           describe(status));
  }
  device.expect_contents(stream, kept, contents, "after running out of memory");
  before.expect_same(device, "after running out of memory");
}

void out_of_pinned_memory(RawDevice& device) {
  const KernelResults before(device);
  void* address = nullptr;
  const Status status =
      taken(device.plugin.allocator.allocate_pinned(device.handle, kTooManyBytes, &address));
  if (status.code != TENON_OUT_OF_MEMORY) {
    reject("asking to pin more memory than there is gave {}, expected TENON_OUT_OF_MEMORY",
           describe(status));
  }
  device.pinned(1024);
  before.expect_same(device, "after running out of pinned memory");
}

void uploads(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kCopyBuffer);
  Bytes expected = copy_of(device.scribble(stream, buffer, 0, kCopyBuffer));
  for (const Range range : kRanges) {
    std::ranges::copy(device.scribble(stream, buffer, range.offset, range.bytes),
                      expected.data() + range.offset);
    device.expect_contents(stream, buffer, expected, after("upload", range));
  }
}

void downloads(RawDevice& device) {
  constexpr uint64_t kMargin = 65;
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kCopyBuffer);
  const ByteView contents = device.scribble(stream, buffer, 0, kCopyBuffer);
  for (const Range range : kRanges) {
    const std::span<std::byte> got = device.pageable(range.bytes + 2 * kMargin);
    device.randomise(got);
    Bytes expected = copy_of(got);
    std::memcpy(expected.data() + kMargin, contents.data() + range.offset, range.bytes);
    device.download(stream, got.subspan(kMargin, range.bytes), buffer, range.offset);
    device.synchronize(stream);
    expect_bytes(got, expected, after("download", range) + " to byte 65");
  }
}

void copies(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* target = device.allocate(3 * kCopyBuffer);
  void* other = device.allocate(3 * kCopyBuffer);
  Bytes expected = copy_of(device.scribble(stream, target, 0, 3 * kCopyBuffer));
  const ByteView others = device.scribble(stream, other, 0, 3 * kCopyBuffer);
  for (void* source : {other, target}) {
    for (const Range range : kRanges) {
      const uint64_t from = kCopyBuffer + device.random.below(kCopyBuffer);
      device.copy(stream, target, range.offset, source, from, range.bytes);
      std::memcpy(expected.data() + range.offset,
                  (source == other ? others.data() : expected.data()) + from, range.bytes);
      device.expect_contents(stream, target, expected, after("copy", range));
    }
  }
  device.expect_contents(stream, other, others, "in the source of `copy`");
}

/// Past the size at which a plugin splits a copy between threads, or stages it in pieces.
void large_copies(RawDevice& device) {
  const uint64_t room = device_gauge(device, 0) ? device.memory().free_bytes / 4 : UINT64_MAX;
  const uint64_t size = at_most(device, std::clamp<uint64_t>(room, 4096, 9 << 20));
  const Range range{3, size - 10};
  TenonStream* stream = device.stream();
  void* first = device.allocate(size);
  void* second = device.allocate(size);
  const ByteView sent = device.scribble(stream, first, range.offset, range.bytes);
  device.copy(stream, second, 5, first, range.offset, range.bytes);
  const ByteView got = device.fetch(stream, second, 5, range.bytes);
  device.synchronize(stream);
  expect_bytes(got, sent, after("upload", range) + ", its `copy` and its `download`");
}

void check_address(RawDevice& device, std::span<std::byte> memory, std::string_view whose) {
  TenonStream* stream = device.stream();
  const ByteView sent = device.scribble(stream, memory.data(), 0, memory.size());
  device.synchronize(stream);
  expect_bytes(memory, sent, fmt::format("read through {}", whose));
  device.randomise(memory);
  device.expect_contents(stream, memory.data(), copy_of(memory),
                         fmt::format("after a write through {}", whose));
}

void addresses(RawDevice& device) {
  check_address(device, {static_cast<std::byte*>(device.allocate(1000)), 1000},
                "the buffer's address");
}

void borrowed(RawDevice& device) {
  const uint64_t alignment = device.info.alignment;
  const std::span<std::byte> memory = device.pageable(1024 + 2 * alignment);
  const uint64_t skipped = alignment - reinterpret_cast<uintptr_t>(memory.data()) % alignment;
  check_address(device, memory.subspan(skipped, 1024), "an address of the host's own");
}

bool is_addressable(const BackendInfo& backend) { return backend.device().host_addressable; }
bool borrows(const BackendInfo& backend) { return backend.borrows_host_memory; }

constexpr Rule kAllocatorRules[] = {
    {"ALLOC-5", "upload", uploads},
    {"ALLOC-5", "download", downloads},
    {"ALLOC-5", "copy", copies},
    {"ALLOC-5", "large", large_copies, nullptr, Level::standard},
    {"ALLOC-1", "disjoint", disjoint},
    {"ALLOC-2", "aligned", aligned},
    {"ALLOC-3", "out_of_memory", out_of_memory, nullptr, Level::standard},
    {"ALLOC-3", "pinned", out_of_pinned_memory, has_pinned, Level::standard},
    {"ALLOC-6", "addresses", addresses, is_addressable},
    {"ALLOC-6", "borrowed", borrowed, borrows},
};

}  // namespace

std::span<const Rule> allocator_rules() { return kAllocatorRules; }

}  // namespace tenon::conformance
