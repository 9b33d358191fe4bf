#include "rules/raw_device.hpp"

#include <algorithm>
#include <chrono>

#include "checks/raw_call.hpp"

namespace tenon::conformance {

using namespace std::chrono_literals;

void pause_briefly() { std::this_thread::sleep_for(30ms); }

Stall::~Stall() {
  if (timer_.joinable()) {
    timer_.join();
  }
}

void Stall::hold() {
  std::unique_lock lock(mutex_);
  expired_ = !changed_.wait_for(lock, 10s, [this] { return released_; });
}

void Stall::release() {
  const std::scoped_lock lock(mutex_);
  released_ = true;
  changed_.notify_all();
}

void Stall::release_soon() {
  timer_ = std::thread([this] {
    pause_briefly();
    release();
  });
}

bool Stall::was_released() {
  const std::scoped_lock lock(mutex_);
  return released_;
}

void Stall::expect_no_wait(std::string_view who) {
  const std::scoped_lock lock(mutex_);
  if (expired_) {
    reject("{} waited for a callback that was blocked", who);
  }
}

RawDevice::RawDevice(const detail::Plugin& source, int device_index, uint64_t seed)
    : plugin(source), index(device_index), info(source.describe(index)), random(seed, "bytes") {}

RawDevice::~RawDevice() {
  std::ranges::for_each(stalls_, &Stall::release);
  for (TenonStream* stream : streams_) {
    taken(plugin.device.stream_synchronize(handle, stream));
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

TenonStream* RawDevice::stream() {
  TenonStream* made = nullptr;
  if (plugin.is_asynchronous()) {
    check(plugin.device.stream_create(handle, &made), "stream_create");
    streams_.push_back(made);
  }
  return made;
}

void RawDevice::synchronize(TenonStream* stream) const {
  if (plugin.is_asynchronous()) {
    check(plugin.device.stream_synchronize(handle, stream), "stream_synchronize");
  }
}

Stall& RawDevice::stall(TenonStream* stream) {
  Stall& made = stalls_.emplace_back();
  if (plugin.device.stream_callback != nullptr) {
    const auto hold = [](void* argument) { static_cast<Stall*>(argument)->hold(); };
    check(plugin.device.stream_callback(handle, stream, hold, &made), "stream_callback");
  } else {
    made.release();
  }
  return made;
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
  if ((info.flags & TENON_DEVICE_SHAPED_BUFFERS) != 0) {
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

const Bytes& RawDevice::scribble(TenonStream* stream, void* buffer, uint64_t offset,
                                 uint64_t bytes) {
  Bytes& source = host_memory_.emplace_back(bytes);
  std::ranges::generate(source, [&] { return static_cast<std::byte>(random.bits()); });
  check(plugin.allocator.upload(handle, stream, buffer, offset, source.data(), bytes), "upload");
  return source;
}

TenonStatus RawDevice::send(TenonStream* stream, void* buffer, uint64_t offset, Bytes bytes) {
  const Bytes& source = host_memory_.emplace_back(std::move(bytes));
  return plugin.allocator.upload(handle, stream, buffer, offset, source.data(), source.size());
}

const Bytes& RawDevice::fetch(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes) {
  Bytes& target = host_memory_.emplace_back(bytes);
  check(plugin.allocator.download(handle, stream, target.data(), buffer, offset, bytes),
        "download");
  return target;
}

void RawDevice::expect_contents(TenonStream* stream, void* buffer, const Bytes& expected,
                                std::string_view when) {
  const Bytes& got = fetch(stream, buffer, 0, expected.size());
  synchronize(stream);
  expect_bytes(got, expected, when);
}

void RawDevice::expect_round_trip(std::string_view when) {
  TenonStream* queue = stream();
  void* buffer = allocate(1024);
  expect_contents(queue, buffer, scribble(queue, buffer, 0, 1024), when);
}

void expect_bytes(const Bytes& got, const Bytes& expected, std::string_view when) {
  const auto [found, wanted] = std::ranges::mismatch(got, expected);
  if (found != got.end()) {
    reject("{}, byte {} is {:#04x}, expected {:#04x}", when, found - got.begin(),
           std::to_integer<int>(*found), std::to_integer<int>(*wanted));
  }
}

}  // namespace tenon::conformance
