#include "runtime/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "device/sanitizer.hpp"
#include "runtime/devices.hpp"
#include "runtime/streams.hpp"

namespace emulator {
namespace {

/// All that CUDA promises.
constexpr size_t kAlignment = 256;
/// Poisoning more would make a program pay for pages that it never uses.
constexpr size_t kMostPoisoned = 64 << 20;
/// In place of a device: pinned host memory.
constexpr int kPinned = kDeviceCount;

struct Allocation {
  Range range;
  int device;
  bool needs_grant = false;
};

std::mutex mutex;
auto& allocations = *new std::map<const void*, Allocation>;
size_t used[kDeviceCount + 1];
thread_local Grants* grants = nullptr;

Range range_of(const void* address, size_t bytes) {
  return {static_cast<const std::byte*>(address), bytes};
}

std::optional<Allocation> holder_of(const void* address) {
  const std::lock_guard lock(mutex);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) {
    return std::nullopt;
  }
  const Allocation& found = std::prev(after)->second;
  return address < found.range.data() + found.range.size() ? std::optional(found) : std::nullopt;
}

/// A device or kPinned; nothing for pageable memory.
std::optional<int> place_of(const void* address, size_t bytes) {
  require(address != nullptr, kInvalidValue, "a null pointer");
  const std::optional<Allocation> holder = holder_of(address);
  if (!holder) {
    return std::nullopt;
  }
  // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): `require` has thrown
  const size_t offset = static_cast<const std::byte*>(address) - holder->range.data();
  require(bytes <= holder->range.size() - offset, kInvalidValue,
          "a copy or fill goes past the end of its allocation");
  return holder->device;
}

bool is_device(std::optional<int> place) { return place && *place != kPinned; }

void* allocate_on(int device, size_t bytes) {
  throw_if_lost(current_device());
  if (bytes == 0) {
    return nullptr;
  }
  const std::lock_guard lock(mutex);
  void* address = nullptr;
  require(bytes <= kDeviceMemory - used[device] && posix_memalign(&address, kAlignment, bytes) == 0,
          kOutOfMemory, "out of memory");
  std::memset(address, kPoison, std::min(bytes, kMostPoisoned));
  set_accessible(address, bytes, device == kPinned);
  used[device] += bytes;
  allocations[address] = {range_of(address, bytes), device};
  return address;
}

/// Both vendors wait for the device first, and for every device if the memory is pinned.
void release_from(bool pinned, void* address) {
  if (address == nullptr) {
    return;
  }
  const std::optional<Allocation> holder = holder_of(address);
  require(holder && holder->range.data() == address && (holder->device == kPinned) == pinned,
          kInvalidValue, "the pointer is no live allocation of this kind");
  for (int device = 0; device < kDeviceCount; ++device) {
    if (pinned || device == holder->device) {
      wait_for_device(device);
    }
  }
  const std::lock_guard lock(mutex);
  allocations.erase(address);
  used[holder->device] -= holder->range.size();
  std::free(address);
}

void enqueue_copy(void* target, const void* source, size_t bytes, Stream* stream) {
  const auto to = reinterpret_cast<uintptr_t>(target);
  const auto from = reinterpret_cast<uintptr_t>(source);
  require(to + bytes <= from || from + bytes <= to, kInvalidValue, "a copy's ranges overlap");
  enqueue(stream, [=] {
    const Access access({range_of(target, bytes), range_of(source, bytes)});
    std::memcpy(target, source, bytes);
  });
}

}  // namespace

void restrict_to_grants(const void* allocation) {
  const std::lock_guard lock(mutex);
  allocations.at(allocation).needs_grant = true;
}

Grants::Grants() { grants = this; }

Grants::~Grants() { grants = nullptr; }

void Grants::add(Range range) { grants->ranges_.push_back(range); }

std::vector<Range> Grants::reach(int device) {
  if (!has_sanitizer()) {
    return {};
  }
  std::vector<Range> ranges = grants != nullptr ? grants->ranges_ : std::vector<Range>();
  const std::lock_guard lock(mutex);
  for (const auto& [address, allocation] : allocations) {
    if (allocation.device == device && !(allocation.needs_grant && grants != nullptr)) {
      ranges.push_back(allocation.range);
    }
  }
  return ranges;
}

Access::Access(std::vector<Range> ranges) : ranges_(std::move(ranges)) {
  std::erase_if(ranges_, [](Range range) {
    const std::optional<Allocation> holder = holder_of(range.data());
    return !holder || holder->device == kPinned;
  });
  for (const Range range : ranges_) {
    set_accessible(range.data(), range.size(), true);
  }
}

Access::~Access() {
  for (const Range range : ranges_) {
    // The sanitizer works in groups of 8 bytes, and opened the first group from its start.
    const size_t before = reinterpret_cast<uintptr_t>(range.data()) % 8;
    set_accessible(range.data() - before, before + range.size(), false);
  }
}

Error allocate(void** address, size_t bytes) {
  return runtime_call([&] { *address = allocate_on(current_device(), bytes); });
}

Error release(void* address) {
  return runtime_call([&] { release_from(false, address); });
}

Error allocate_pinned(void** address, size_t bytes) {
  return runtime_call([&] { *address = allocate_on(kPinned, bytes); });
}

Error release_pinned(void* address) {
  return runtime_call([&] { release_from(true, address); });
}

Error map_pinned(void** on_device, void* on_host) {
  return runtime_call([&] {
    require(place_of(on_host, 1) == kPinned, kInvalidValue, "only pinned memory can be mapped");
    *on_device = on_host;
  });
}

Error memory_info(size_t* free, size_t* total) {
  return runtime_call([&] {
    throw_if_lost(current_device());
    const std::lock_guard lock(mutex);
    *free = kDeviceMemory - used[current_device()];
    *total = kDeviceMemory;
  });
}

Error copy(void* target, const void* source, size_t bytes, CopyKind kind, Stream* stream) {
  return runtime_call([&] {
    const std::optional<int> to = place_of(target, bytes);
    const std::optional<int> from = place_of(source, bytes);
    const int actual = (is_device(from) ? kDeviceToHost : 0) + (is_device(to) ? kHostToDevice : 0);
    require(kind == kInferred || kind == actual, kInvalidMemcpyDirection,
            "a copy's pointers do not match its direction");
    enqueue_copy(target, source, bytes, stream);
    // With pageable memory, or none of a device's, the call may wait for the stream.
    if (!to || !from || actual == kHostToHost) {
      wait_for_stream(stream);
    }
  });
}

Error copy_to_peer(void* target, int target_device, const void* source, int source_device,
                   size_t bytes, Stream* stream) {
  return runtime_call([&] {
    model_of(target_device);
    model_of(source_device);
    require(place_of(target, bytes) == target_device && place_of(source, bytes) == source_device,
            kInvalidValue, "a copy's pointers are not on the devices that it names");
    enqueue_copy(target, source, bytes, stream);
  });
}

Error fill(void* target, int byte, size_t bytes, Stream* stream) {
  return runtime_call([&] {
    require(place_of(target, bytes) == device_of(stream), kInvalidValue,
            "a fill's memory is not on its stream's device");
    enqueue(stream, [=] {
      const Access access({range_of(target, bytes)});
      std::memset(target, byte, bytes);
    });
  });
}

}  // namespace emulator
