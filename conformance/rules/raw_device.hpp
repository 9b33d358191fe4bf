// A device through its plugin's tables alone. Any call that fails rejects the case.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "checks/placement.hpp"
#include "checks/verdict.hpp"
#include "runtime/plugin.hpp"

namespace tenon::conformance {

/// Holds a stream back from inside a callback. It gives up after some seconds, so that a plugin
/// that waits for it fails a rule and does not hang.
class Stall {
 public:
  ~Stall();
  void hold();
  void release();
  /// From another thread, after long enough for a call that should block to return if it does not.
  void release_soon();
  bool was_released();
  /// Rejects the case if it gave up.
  void expect_no_wait(std::string_view who);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool released_ = false;
  bool expired_ = false;
  std::thread timer_;
};

/// Long enough for work that is not held back to have run.
void pause_briefly();

/// Owns what it creates, host memory included, until the work that uses it has finished.
class RawDevice {
 public:
  RawDevice(const detail::Plugin& source, int device_index, uint64_t seed);
  ~RawDevice();
  RawDevice(const RawDevice&) = delete;
  RawDevice& operator=(const RawDevice&) = delete;

  static void check(TenonStatus status, std::string_view function);

  /// Opens the device, to be closed with this.
  void open();

  /// Null on a synchronous device.
  TenonStream* stream();
  void synchronize(TenonStream* stream) const;
  Stall& stall(TenonStream* stream);

  TenonEvent* event();
  void destroy(TenonEvent* event);
  void record(TenonEvent* event, TenonStream* stream) const;
  bool is_ready(TenonEvent* event) const;

  /// Rounds `bytes` up to the alignment. A shaped buffer holds TENON_UINT8.
  TenonStatus try_allocate(uint64_t bytes, void** buffer);
  void* allocate(uint64_t bytes);
  /// On a device with shaped buffers.
  void* allocate(DType dtype, const Shape& shape);
  void release(void* buffer);

  /// Queues the upload of random bytes, and returns them.
  const Bytes& scribble(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes);
  /// Queues the upload of a copy of these bytes, and gives what `upload` returned.
  TenonStatus send(TenonStream* stream, void* buffer, uint64_t offset, Bytes bytes);
  /// Queues a download, into the bytes that it returns.
  const Bytes& fetch(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes);
  /// Downloads the start of the buffer, waits, and compares.
  void expect_contents(TenonStream* stream, void* buffer, const Bytes& expected,
                       std::string_view when);
  /// A new buffer must give back what was put in.
  void expect_round_trip(std::string_view when);

  const detail::Plugin& plugin;
  const int index;
  const TenonDeviceInfo info;
  TenonDevice* handle = nullptr;
  Random random;

 private:
  TenonStatus try_allocate(DType dtype, const Shape& shape, void** buffer);

  bool opened_ = false;
  std::deque<Stall> stalls_;
  std::deque<Bytes> host_memory_;
  std::vector<TenonStream*> streams_;
  std::vector<TenonEvent*> events_;
  std::vector<void*> buffers_;
};

void expect_bytes(const Bytes& got, const Bytes& expected, std::string_view when);

}  // namespace tenon::conformance
