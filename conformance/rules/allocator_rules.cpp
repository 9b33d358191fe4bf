#include <algorithm>
#include <cstring>

#include "checks/raw_call.hpp"
#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kSizes[] = {1, 64, 65, 1000, 4096, 4097, 64, 70000, 1};
/// More than any device has.
constexpr uint64_t kHuge = uint64_t{1} << 56;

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

TenonMemoryInfo memory_of(const RawDevice& device) {
  TenonMemoryInfo memory{.struct_size = sizeof memory};
  if (device.plugin.allocator.memory_info != nullptr) {
    RawDevice::check(device.plugin.allocator.memory_info(device.handle, &memory), "memory_info");
  }
  return memory;
}

void disjoint(RawDevice& device) {
  TenonStream* stream = device.stream();
  std::vector<std::pair<void*, const Bytes*>> live;
  for (int round = 0; round < 3; ++round) {
    for (const uint64_t size : kSizes) {
      const uint64_t bytes = std::min(size, device.info.max_allocation);
      void* buffer = device.allocate(bytes);
      live.emplace_back(buffer, &device.scribble(stream, buffer, 0, bytes));
    }
    for (const auto& [buffer, contents] : live) {
      device.expect_contents(stream, buffer, *contents, "after writes to other buffers");
    }
    // Holes, for the next round to land in.
    for (size_t i = 0; i < live.size(); ++i) {
      device.release(live[i].first);
      live.erase(live.begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

void aligned(RawDevice& device) {
  for (const uint64_t size : kSizes) {
    void* buffer = device.allocate(std::min(size, device.info.max_allocation));
    if (reinterpret_cast<uintptr_t>(buffer) % device.info.alignment != 0) {
      reject("the buffer at {} is not aligned to {} bytes", buffer, device.info.alignment);
    }
  }
}

void out_of_memory(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* kept = device.allocate(256);
  const Bytes& contents = device.scribble(stream, kept, 0, 256);
  const uint64_t alignment = device.info.alignment;
  const uint64_t bytes = std::min(kHuge, device.info.max_allocation / alignment * alignment);
  std::vector<void*> granted;
  TenonStatus status = TENON_OK;
  for (uint64_t i = 0; i <= memory_of(device).total_bytes / bytes && status == TENON_OK; ++i) {
    void* buffer = nullptr;
    status = device.try_allocate(bytes, &buffer);
    granted.insert(granted.end(), status == TENON_OK ? 1 : 0, buffer);
  }
  if (const Status answer = taken(status); status != TENON_OUT_OF_MEMORY) {
    reject("asking for more memory than there is gave {}, expected TENON_OUT_OF_MEMORY",
           describe(answer));
  }
  std::ranges::for_each(granted, [&](void* buffer) { device.release(buffer); });
  device.expect_contents(stream, kept, contents, "after running out of memory");
  device.expect_round_trip("after running out of memory");
}

void reuse(RawDevice& device) {
  // In all, twice the memory of a small device.
  const uint64_t total = memory_of(device).total_bytes;
  const uint64_t bytes =
      std::min(std::clamp<uint64_t>(total / 16, 4096, 16 << 20), device.info.max_allocation);
  TenonStream* stream = device.stream();
  for (int round = 0; round < 32; ++round) {
    void* buffer = device.allocate(bytes);
    device.expect_contents(stream, buffer, device.scribble(stream, buffer, 0, 64),
                           "in memory that was released before");
    device.release(buffer);
  }
}

void uploads(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(kCopyBuffer);
  Bytes expected = device.scribble(stream, buffer, 0, kCopyBuffer);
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
  const Bytes& contents = device.scribble(stream, buffer, 0, kCopyBuffer);
  for (const Range range : kRanges) {
    Bytes got(range.bytes + 2 * kMargin, std::byte{0x5a});
    Bytes expected = got;
    std::memcpy(expected.data() + kMargin, contents.data() + range.offset, range.bytes);
    RawDevice::check(device.plugin.allocator.download(device.handle, stream, got.data() + kMargin,
                                                      buffer, range.offset, range.bytes),
                     "download");
    device.synchronize(stream);
    expect_bytes(got, expected, after("download", range) + " to byte 65");
  }
}

void copies(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* target = device.allocate(3 * kCopyBuffer);
  void* other = device.allocate(3 * kCopyBuffer);
  Bytes expected = device.scribble(stream, target, 0, 3 * kCopyBuffer);
  const Bytes& others = device.scribble(stream, other, 0, 3 * kCopyBuffer);
  for (void* source : {other, target}) {
    for (const Range range : kRanges) {
      const uint64_t from = kCopyBuffer + device.random.below(kCopyBuffer);
      RawDevice::check(device.plugin.allocator.copy(device.handle, stream, target, range.offset,
                                                    source, from, range.bytes),
                       "copy");
      std::memcpy(expected.data() + range.offset,
                  (source == other ? others : expected).data() + from, range.bytes);
      device.expect_contents(stream, target, expected, after("copy", range));
    }
  }
  device.expect_contents(stream, other, others, "in the source of `copy`");
}

void addresses(RawDevice& device) {
  TenonStream* stream = device.stream();
  auto* buffer = static_cast<std::byte*>(device.allocate(1000));
  Bytes contents = device.scribble(stream, buffer, 0, 1000);
  device.synchronize(stream);
  expect_bytes({buffer, buffer + 1000}, contents, "read through the buffer's address");
  std::ranges::reverse(contents);
  std::ranges::copy(contents, buffer);
  device.expect_contents(stream, buffer, contents, "after a write through the buffer's address");
}

bool is_addressable(const BackendInfo& backend) { return backend.device().host_addressable; }

/// Memory that is the host's is never filled piece by piece.
bool can_run_out(const BackendInfo& backend) {
  return backend.device().max_allocation >= kHuge ||
         (backend.has_memory_info && !is_addressable(backend));
}

constexpr Rule kRules[] = {
    {"ALLOC-1", "disjoint", disjoint},
    {"ALLOC-2", "aligned", aligned, is_addressable},
    {"ALLOC-3", "out_of_memory", out_of_memory, can_run_out},
    {"ALLOC-4", "reuse", reuse},
    {"ALLOC-5", "upload", uploads},
    {"ALLOC-5", "download", downloads},
    {"ALLOC-5", "copy", copies},
    {"ALLOC-6", "addresses", addresses, is_addressable},
};

}  // namespace

std::span<const Rule> allocator_rules() { return kRules; }

}  // namespace tenon::conformance
