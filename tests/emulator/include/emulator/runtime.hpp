// The emulated runtime, under neutral names. Each function behaves as its CUDA and HIP namesakes
// are documented to, and takes whichever liberty is hardest on the caller.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

/// The numbers are both vendors', except that HIP has no 716 or 800.
enum Error : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kShutDown = 4,
  kInvalidConfiguration = 9,
  kInvalidMemcpyDirection = 21,
  kStubLibrary = 34,
  kInsufficientDriver = 35,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kUncorrectable = 214,
  kInvalidHandle = 400,
  kNotReady = 600,
  kIllegalAddress = 700,
  kLaunchOutOfResources = 701,
  kLaunchTimeOut = 702,
  kPeerAccessAlreadyEnabled = 704,
  kAssert = 710,
  kMisalignedAddress = 716,
  kLaunchFailure = 719,
  kNotPermitted = 800,
};

struct Dim3 {
  // Implicit, as the vendors' is.
  constexpr Dim3(unsigned first = 1, unsigned second = 1, unsigned third = 1)
      : x(first), y(second), z(third) {}

  unsigned x, y, z;
};

enum class Vendor { cuda, hip };

struct DeviceModel {
  const char* architecture;
  int major;
  int minor;
  int warp_size;
  int multiprocessors;
  /// The bytes of shared memory that a block may have unasked, and after opting in.
  size_t shared;
  size_t opt_in_shared;
};

constexpr int kDeviceCount = 2;
constexpr int kMaxBlockThreads = 1024;
constexpr size_t kDeviceMemory = size_t{8} << 30;

struct Platform {
  Vendor vendor;
  Dim3 max_grid;
  Dim3 max_block;
  size_t max_parameter_bytes;
  DeviceModel devices[kDeviceCount];
};

/// Defined by cuda.cpp or hip.cpp, whichever is linked.
extern const Platform kPlatform;

/// Whether TENON_EMULATOR_ORDER=reversed asks that blocks and threads run from last to first.
bool is_reversed();

// ---- Devices and errors

Error get_device_count(int* count);
Error get_device(int* device);
Error set_device(int device);
Error describe_device(int device, const DeviceModel** model, char (&name)[256]);
Error can_access_peer(int* possible, int device, int peer);
Error enable_peer_access(int peer, unsigned flags);
Error synchronize_device();
Error last_error(bool clear);
const char* error_name(Error error);
/// Says what exactly was wrong, if `error` is the latest on this thread.
const char* error_string(Error error);

// ---- Streams and events

struct Stream;
struct Event;

Error create_stream(Stream** stream, bool non_blocking);
Error destroy_stream(Stream* stream);
Error synchronize_stream(Stream* stream);
Error query_stream(Stream* stream);
Error wait_for_event(Stream* stream, Event* event);
Error add_callback(Stream* stream, void (*callback)(Stream*, Error, void*), void* argument);

Error create_event(Event** event, bool timed);
Error destroy_event(Event* event);
Error record_event(Event* event, Stream* stream);
Error query_event(Event* event);
Error synchronize_event(Event* event);
Error elapsed_time(float* milliseconds, Event* start, Event* end);

// ---- Memory

enum CopyKind { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kInferred };

Error allocate(void** address, size_t bytes);
Error release(void* address);
Error allocate_pinned(void** address, size_t bytes);
Error release_pinned(void* address);
Error map_pinned(void** on_device, void* on_host);
Error memory_info(size_t* free, size_t* total);
Error copy(void* target, const void* source, size_t bytes, CopyKind kind, Stream* stream);
Error copy_to_peer(void* target, int target_device, const void* source, int source_device,
                   size_t bytes, Stream* stream);
Error fill(void* target, int byte, size_t bytes, Stream* stream);

// ---- Kernels

using KernelAddress = void (*)();

struct Launch {
  KernelAddress kernel;
  /// Calls `kernel` with `parameters`, as one thread.
  void (*invoke)(KernelAddress kernel, const void* const* parameters);
  const void* const* parameters;
  /// The size of each parameter, and then 0.
  const size_t* sizes;
  Dim3 grid;
  Dim3 block;
  size_t dynamic_shared;
};

Error launch(const Launch& request, Stream* stream);
Error allow_dynamic_shared(KernelAddress kernel, int bytes);

}  // namespace emulator
