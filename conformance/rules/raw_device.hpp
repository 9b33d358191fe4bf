// A device through its plugin's tables alone. Any call that fails rejects the case.
#pragma once

#include <deque>
#include <memory>
#include <span>

#include "checks/placement.hpp"
#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"
#include "rules/stall.hpp"
#include "runtime/plugin.hpp"

namespace tenon::conformance {

using ByteView = std::span<const std::byte>;

/// More bytes than any machine has.
inline constexpr uint64_t kTooManyBytes = uint64_t{1} << 56;

/// The rule applies, but nothing shows whether it holds.
[[noreturn]] inline void cannot_tell(std::string why) {
  throw Verdict{Outcome::skipped, std::move(why)};
}

/// Owns what it creates, host memory included, until the work that uses it has finished. It serves
/// one thread at a time.
class RawDevice {
 public:
  RawDevice(const detail::Plugin& source, int device_index, uint64_t seed);
  /// Another user of the same open device.
  RawDevice(const RawDevice& other, uint64_t seed);
  ~RawDevice();
  RawDevice(const RawDevice&) = delete;
  RawDevice& operator=(const RawDevice&) = delete;

  static void check(TenonStatus status, std::string_view function);
  bool has(uint32_t flag) const { return (info.flags & flag) != 0; }

  /// Opens the device, to be closed with this.
  void open();
  /// Opens another device of the plugin. Skips the case if that one is not to be had.
  std::unique_ptr<RawDevice> open_another();
  /// All zero if the plugin gives no figures.
  TenonMemoryInfo memory() const;

  /// Null on a synchronous device.
  TenonStream* stream();
  Status try_synchronize(TenonStream* stream) const;
  void synchronize(TenonStream* stream) const;
  /// Without `stream_callback` it holds nothing, and a check catches only what loses a race.
  ///
  /// The ABI does not promise that other streams run meanwhile, and a driver may wait for the whole
  /// device to create something. So create all first, and release_soon() before any wait.
  Stall& stall(TenonStream* stream);
  /// Releases the stalls and waits for the streams, whatever they return.
  void drain();

  TenonEvent* event();
  void destroy(TenonEvent* event);
  void record(TenonEvent* event, TenonStream* stream) const;
  bool is_ready(TenonEvent* event) const;
  void synchronize(TenonEvent* event) const;
  void wait(TenonStream* stream, TenonEvent* event) const;

  /// Rounds `bytes` up to the alignment. A shaped buffer holds TENON_UINT8.
  TenonStatus try_allocate(uint64_t bytes, void** buffer);
  void* allocate(uint64_t bytes);
  void* allocate(DType dtype, const Shape& shape);
  void release(void* buffer);

  std::span<std::byte> pinned(uint64_t bytes);
  void release(std::span<std::byte> pinned_memory);
  /// Zeros. After a stall they are pinned if the plugin can, since a copy may wait otherwise.
  std::span<std::byte> host_memory(uint64_t bytes);
  /// Zeros that are never pinned.
  std::span<std::byte> pageable(uint64_t bytes);
  void randomise(std::span<std::byte> bytes);

  /// These queue a copy. The host's memory must stay until it has finished.
  void upload(TenonStream* stream, void* buffer, uint64_t offset, ByteView source) const;
  void download(TenonStream* stream, std::span<std::byte> target, void* buffer,
                uint64_t offset) const;
  void copy(TenonStream* stream, void* target, uint64_t target_offset, void* source,
            uint64_t source_offset, uint64_t bytes) const;

  /// Queues the upload of random bytes, and returns them.
  ByteView scribble(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes);
  /// Queues the upload of a copy of these bytes, and gives what `upload` returned.
  TenonStatus send(TenonStream* stream, void* buffer, uint64_t offset, ByteView bytes);
  /// Queues a download, into the bytes that it returns.
  ByteView fetch(TenonStream* stream, void* buffer, uint64_t offset, uint64_t bytes);
  /// Downloads the start of the buffer, waits, and compares.
  void expect_contents(TenonStream* stream, void* buffer, ByteView expected, std::string_view when);
  /// A new buffer must give back what was put in.
  void expect_round_trip(std::string_view when);

  const detail::Plugin& plugin;
  const int index;
  const TenonDeviceInfo info;
  TenonDevice* handle = nullptr;
  Random random;

 private:
  /// What queued work may point at.
  struct HostSide {
    std::deque<Stall> stalls;
    std::deque<Bytes> memory;
  };

  TenonStatus try_allocate(DType dtype, const Shape& shape, void** buffer);

  bool opened_ = false;
  std::unique_ptr<HostSide> host_ = std::make_unique<HostSide>();
  /// What is left of the pinned memory that host_memory() hands out.
  std::span<std::byte> staging_;
  std::vector<TenonStream*> streams_;
  std::vector<TenonEvent*> events_;
  std::vector<void*> buffers_;
  std::vector<void*> pinned_;
};

void expect_bytes(ByteView got, ByteView expected, std::string_view when);

/// An upload and its download, queued behind a stall.
struct StalledWork {
  static constexpr uint64_t kBytes = 4096;

  explicit StalledWork(RawDevice& device)
      : StalledWork(device, device.stream(), device.allocate(kBytes)) {}
  StalledWork(RawDevice& device, TenonStream* on, void* in);

  /// For a call that must not return before the work has finished.
  void expect_finished(std::string_view function) const;

  TenonStream* stream;
  void* buffer;
  Stall& stall;
  ByteView sent;
  ByteView received;
};

}  // namespace tenon::conformance
