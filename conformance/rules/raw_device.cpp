#include "rules/raw_device.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

namespace tenon::conformance {
namespace {

void keep_for_good(std::shared_ptr<void> thing) {
  static auto* const kept = new std::vector<std::shared_ptr<void>>;
  kept->push_back(std::move(thing));
}

}  // namespace
namespace {

constexpr uint64_t kStagingBytes = 1 << 20;

}  // namespace

RawDevice::RawDevice(const detail::Plugin& source, int device_index, uint64_t seed)
    : plugin(source), index(device_index), info(source.describe(index)), random(seed, "bytes") {}

RawDevice::RawDevice(const RawDevice& other, uint64_t seed)
    : plugin(other.plugin),
      index(other.index),
      info(other.info),
      handle(other.handle),
      random(seed, "bytes") {}

RawDevice::~RawDevice() {
  drain();
  if (std::uncaught_exceptions() > 0 && !host_->stalls.empty()) {
    // A plugin that failed to wait may still be at work, and a crash would hide the message.
    keep_for_good(std::move(host_));
    return;
  }
  for (TenonEvent* event : events_) {
    plugin.device.event_destroy(handle, event);
  }
  for (TenonStream* stream : streams_) {
    plugin.device.stream_destroy(handle, stream);
  }
  for (void* buffer : buffers_) {
    plugin.allocator.release(handle, buffer);
  }
  for (void* address : pinned_) {
    plugin.allocator.release_pinned(handle, address);
  }
  if (opened_ && plugin.device.close != nullptr) {
    plugin.device.close(handle);
  }
}

void RawDevice::check(TenonStatus status, std::string_view function) {
  if (status != TENON_OK) {
    reject("`{}` returned {}", function, describe(taken(status)));
  }
}

void RawDevice::open() {
  if (plugin.device.open != nullptr) {
    check(plugin.device.open(index, &handle), "open");
    opened_ = true;
  }
}

std::unique_ptr<RawDevice> RawDevice::open_another() {
  auto other = std::make_unique<RawDevice>(plugin, index == 0 ? 1 : 0, random.bits());
  try {
    other->open();
  } catch (const Verdict& verdict) {
    cannot_tell(fmt::format("device {} is not available: {}", other->index, verdict.message));
  }
  return other;
}

TenonMemoryInfo RawDevice::memory() const {
  TenonMemoryInfo figures{.struct_size = sizeof figures};
  if (plugin.allocator.memory_info != nullptr) {
    check(plugin.allocator.memory_info(handle, &figures), "memory_info");
  }
  return figures;
}

TenonStream* RawDevice::stream() {
  TenonStream* made = nullptr;
  if (plugin.is_asynchronous()) {
    check(plugin.device.stream_create(handle, &made), "stream_create");
    streams_.push_back(made);
  }
  return made;
}

Status RawDevice::try_synchronize(TenonStream* stream) const {
  return plugin.is_asynchronous() ? taken(plugin.device.stream_synchronize(handle, stream))
                                  : Status{};
}

void RawDevice::synchronize(TenonStream* stream) const {
  if (plugin.is_asynchronous()) {
    check(plugin.device.stream_synchronize(handle, stream), "stream_synchronize");
  }
}

Stall& RawDevice::stall(TenonStream* stream) {
  Stall& made = host_->stalls.emplace_back();
  if (plugin.device.stream_callback == nullptr) {
    made.release();
    return made;
  }
  if (host_->stalls.size() == 1 && plugin.allocator.allocate_pinned != nullptr) {
    staging_ = pinned(kStagingBytes);
  }
  const auto hold = [](void* argument) { static_cast<Stall*>(argument)->hold(); };
  check(plugin.device.stream_callback(handle, stream, hold, &made), "stream_callback");
  return made;
}

void RawDevice::drain() {
  std::ranges::for_each(host_->stalls, &Stall::release);
  for (TenonStream* stream : streams_) {
    try_synchronize(stream);
  }
}

TenonEvent* RawDevice::event() {
  TenonEvent* made = nullptr;
  check(plugin.device.event_create(handle, &made), "event_create");
  return events_.emplace_back(made);
}

void RawDevice::destroy(TenonEvent* event) {
  std::erase(events_, event);
  plugin.device.event_destroy(handle, event);
}

void RawDevice::record(TenonEvent* event, TenonStream* stream) const {
  check(plugin.device.event_record(handle, event, stream), "event_record");
}

bool RawDevice::is_ready(TenonEvent* event) const {
  const TenonStatus status = plugin.device.event_query(handle, event);
  check(status == TENON_NOT_READY ? TENON_OK : status, "event_query");
  return status == TENON_OK;
}

void RawDevice::synchronize(TenonEvent* event) const {
  check(plugin.device.event_synchronize(handle, event), "event_synchronize");
}

void RawDevice::wait(TenonStream* stream, TenonEvent* event) const {
  check(plugin.device.stream_wait_event(handle, stream, event), "stream_wait_event");
}

TenonStatus RawDevice::try_allocate(uint64_t bytes, void** buffer) {
  // In one dimension, a tiled format would be mostly padding.
  const auto columns = static_cast<int64_t>(info.alignment);
  return try_allocate(kUInt8, {(static_cast<int64_t>(bytes) + columns - 1) / columns, columns},
                      buffer);
}

TenonStatus RawDevice::try_allocate(DType dtype, const Shape& shape, void** buffer) {
  const uint64_t bytes = element_count(shape) * element_size(dtype);
  TenonAllocation request{.struct_size = sizeof request,
                          .bytes = (bytes + info.alignment - 1) / info.alignment * info.alignment,
                          .alignment = info.alignment};
  if (request.bytes > info.max_allocation) {
    cannot_tell(fmt::format("it takes a buffer of {} bytes, which is too large", request.bytes));
  }
  if (has(TENON_DEVICE_SHAPED_BUFFERS)) {
    request.dtype = static_cast<uint32_t>(dtype);
    request.rank = shape.size();
    request.shape = shape.data();
  }
  const TenonStatus status = plugin.allocator.allocate(handle, &request, buffer);
  if (status == TENON_OK) {
    if (*buffer == nullptr) {
      reject("`allocate` returned TENON_OK and a NULL buffer for {} bytes", request.bytes);
    }
    buffers_.push_back(*buffer);
  }
  return status;
}

void* RawDevice::allocate(uint64_t bytes) {
  void* buffer = nullptr;
  check(try_allocate(bytes, &buffer), "allocate");
  return buffer;
}

void* RawDevice::allocate(DType dtype, const Shape& shape) {
  void* buffer = nullptr;
  check(try_allocate(dtype, shape, &buffer), "allocate");
  return buffer;
}

void RawDevice::release(void* buffer) {
  std::erase(buffers_, buffer);
  plugin.allocator.release(handle, buffer);
}

std::span<std::byte> RawDevice::pinned(uint64_t bytes) {
  void* address = nullptr;
  check(plugin.allocator.allocate_pinned(handle, bytes, &address), "allocate_pinned");
  if (address == nullptr) {
    reject("`allocate_pinned` returned TENON_OK and NULL for {} bytes", bytes);
  }
  return {static_cast<std::byte*>(pinned_.emplace_back(address)), bytes};
}

void RawDevice::release(std::span<std::byte> pinned_memory) {
  std::erase(pinned_, pinned_memory.data());
  plugin.allocator.release_pinned(handle, pinned_memory.data());
}

std::span<std::byte> RawDevice::host_memory(uint64_t bytes) {
  const uint64_t taken_bytes = (bytes + 63) / 64 * 64;
  if (taken_bytes > staging_.size()) {
    return pageable(bytes);
  }
  const std::span<std::byte> piece = staging_.first(bytes);
  staging_ = staging_.subspan(taken_bytes);
  std::ranges::fill(piece, std::byte{0});
  return piece;
}

std::span<std::byte> RawDevice::pageable(uint64_t bytes) {
  return host_->memory.emplace_back(bytes);
}

void RawDevice::randomise(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    const uint64_t bits = random.bits();
    std::memcpy(&bytes[i], &bits, std::min(sizeof bits, bytes.size() - i));
  }
}

void RawDevice::upload(TenonStream* stream, void* buffer, uint64_t offset, ByteView source) const {
  check(plugin.allocator.upload(handle, stream, buffer, offset, source.data(), source.size()),
        "upload");
}

void RawDevice::download(TenonStream* stream, std::span<std::byte> target, void* buffer,
                         uint64_t offset) const {
  check(plugin.allocator.download(handle, stream, target.data(), buffer, offset, target.size()),
        "download");
}

void RawDevice::copy(TenonStream* stream, void* target, uint64_t target_offset, void* source,
                     uint64_t source_offset, uint64_t bytes) const {
  check(plugin.allocator.copy(handle, stream, target, target_offset, source, source_offset, bytes),
        "copy");
}

ByteView RawDevice::scribble(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes) {
  const std::span<std::byte> source = host_memory(bytes);
  randomise(source);
  upload(stream, buffer, offset, source);
  return source;
}

TenonStatus RawDevice::send(TenonStream* stream, void* buffer, uint64_t offset, ByteView bytes) {
  const std::span<std::byte> source = host_memory(bytes.size());
  std::ranges::copy(bytes, source.begin());
  return plugin.allocator.upload(handle, stream, buffer, offset, source.data(), source.size());
}

ByteView RawDevice::fetch(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes) {
  const std::span<std::byte> target = host_memory(bytes);
  download(stream, target, buffer, offset);
  return target;
}

void RawDevice::expect_contents(TenonStream* stream, void* buffer, ByteView expected,
                                std::string_view when) {
  const ByteView got = fetch(stream, buffer, 0, expected.size());
  synchronize(stream);
  expect_bytes(got, expected, when);
}

void RawDevice::expect_round_trip(std::string_view when) {
  TenonStream* queue = stream();
  void* buffer = allocate(1024);
  expect_contents(queue, buffer, scribble(queue, buffer, 0, 1024), when);
}

void expect_bytes(ByteView got, ByteView expected, std::string_view when) {
  if (std::memcmp(got.data(), expected.data(), std::min(got.size(), expected.size())) == 0) {
    return;
  }
  const auto [found, wanted] = std::ranges::mismatch(got, expected);
  if (found == got.end()) {
    reject("{}, the bytes were still changing", when);
  }
  reject("{}, byte {} is {:#04x}, expected {:#04x}", when, found - got.begin(),
         std::to_integer<int>(*found), std::to_integer<int>(*wanted));
}

StalledWork::StalledWork(RawDevice& device, TenonStream* on, void* in)
    : stream(on),
      buffer(in),
      stall(device.stall(stream)),
      sent(device.scribble(stream, buffer, 0, kBytes)),
      received(device.fetch(stream, buffer, 0, kBytes)) {
  stall.expect_no_wait("queueing a copy");
}

void StalledWork::expect_finished(std::string_view function) const {
  if (stall.is_holding()) {
    reject("`{}` returned while the stream was stalled", function);
  }
  expect_bytes(received, sent, fmt::format("when `{}` had returned", function));
}

}  // namespace tenon::conformance
