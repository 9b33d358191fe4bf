// The part of the runtime API that CUDA and HIP spell alike, but for the prefix that API() adds.
#pragma once

#include <emulator/runtime.hpp>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): the vendors' names

using API(Error_t) = emulator::Error;
using API(Stream_t) = emulator::Stream*;
using API(Event_t) = emulator::Event*;
using API(MemcpyKind) = emulator::CopyKind;

constexpr auto API(Success) = emulator::kSuccess;
constexpr auto API(ErrorInvalidValue) = emulator::kInvalidValue;
constexpr auto API(ErrorMemoryAllocation) = emulator::kOutOfMemory;
constexpr auto API(ErrorInvalidConfiguration) = emulator::kInvalidConfiguration;
constexpr auto API(ErrorInsufficientDriver) = emulator::kInsufficientDriver;
constexpr auto API(ErrorNoDevice) = emulator::kNoDevice;
constexpr auto API(ErrorInvalidDevice) = emulator::kInvalidDevice;
constexpr auto API(ErrorInvalidResourceHandle) = emulator::kInvalidHandle;
constexpr auto API(ErrorNotReady) = emulator::kNotReady;
constexpr auto API(ErrorIllegalAddress) = emulator::kIllegalAddress;
constexpr auto API(ErrorLaunchOutOfResources) = emulator::kLaunchOutOfResources;
constexpr auto API(ErrorLaunchFailure) = emulator::kLaunchFailure;

constexpr auto API(MemcpyHostToDevice) = emulator::kHostToDevice;
constexpr auto API(MemcpyDeviceToHost) = emulator::kDeviceToHost;
constexpr auto API(MemcpyDeviceToDevice) = emulator::kDeviceToDevice;
constexpr auto API(MemcpyDefault) = emulator::kInferred;

constexpr unsigned API(StreamDefault) = 0;
constexpr unsigned API(StreamNonBlocking) = 1;
constexpr unsigned API(EventDefault) = 0;
constexpr unsigned API(EventBlockingSync) = 1;
constexpr unsigned API(EventDisableTiming) = 2;

enum API(FuncAttribute) { API(FuncAttributeMaxDynamicSharedMemorySize) = 8 };

inline constexpr auto& API(GetDeviceCount) = emulator::get_device_count;
inline constexpr auto& API(GetDevice) = emulator::get_device;
inline constexpr auto& API(SetDevice) = emulator::set_device;
inline constexpr auto& API(DeviceCanAccessPeer) = emulator::can_access_peer;
inline constexpr auto& API(DeviceEnablePeerAccess) = emulator::enable_peer_access;
inline constexpr auto& API(DeviceSynchronize) = emulator::synchronize_device;
inline constexpr auto& API(GetErrorName) = emulator::error_name;
inline constexpr auto& API(GetErrorString) = emulator::error_string;
inline constexpr auto& API(StreamDestroy) = emulator::destroy_stream;
inline constexpr auto& API(StreamSynchronize) = emulator::synchronize_stream;
inline constexpr auto& API(StreamQuery) = emulator::query_stream;
inline constexpr auto& API(EventDestroy) = emulator::destroy_event;
inline constexpr auto& API(EventRecord) = emulator::record_event;
inline constexpr auto& API(EventQuery) = emulator::query_event;
inline constexpr auto& API(EventSynchronize) = emulator::synchronize_event;
inline constexpr auto& API(EventElapsedTime) = emulator::elapsed_time;
inline constexpr auto& API(Free) = emulator::release;
inline constexpr auto& API(MemGetInfo) = emulator::memory_info;
inline constexpr auto& API(MemcpyAsync) = emulator::copy;
inline constexpr auto& API(MemcpyPeerAsync) = emulator::copy_to_peer;
inline constexpr auto& API(MemsetAsync) = emulator::fill;

inline emulator::Error API(GetLastError)() { return emulator::last_error(true); }
inline emulator::Error API(PeekAtLastError)() { return emulator::last_error(false); }

inline emulator::Error API(StreamCreateWithFlags)(emulator::Stream** stream, unsigned flags) {
  return emulator::create_stream(stream, (flags & API(StreamNonBlocking)) != 0);
}

inline emulator::Error API(StreamWaitEvent)(emulator::Stream* stream, emulator::Event* event,
                                            unsigned /*flags*/ = 0) {
  return emulator::wait_for_event(stream, event);
}

inline emulator::Error API(StreamAddCallback)(emulator::Stream* stream,
                                              void (*callback)(emulator::Stream*, emulator::Error,
                                                               void*),
                                              void* argument, unsigned /*flags*/) {
  return emulator::add_callback(stream, callback, argument);
}

inline emulator::Error API(EventCreateWithFlags)(emulator::Event** event, unsigned flags) {
  return emulator::create_event(event, (flags & API(EventDisableTiming)) == 0);
}

inline emulator::Error API(EventCreate)(emulator::Event** event) {
  return emulator::create_event(event, true);
}

template <class T>
emulator::Error API(Malloc)(T** address, size_t bytes) {
  return emulator::allocate(reinterpret_cast<void**>(address), bytes);
}

template <class T>
emulator::Error API(HostGetDevicePointer)(T** on_device, void* on_host, unsigned /*flags*/) {
  return emulator::map_pinned(reinterpret_cast<void**>(on_device), on_host);
}

template <class Kernel>
emulator::Error API(FuncSetAttribute)(Kernel* kernel, API(FuncAttribute) /*which*/, int bytes) {
  return emulator::allow_dynamic_shared((emulator::KernelAddress)kernel, bytes);
}

namespace emulator {

/// Fills in what both vendors' device properties have.
template <class Properties>
Error get_properties(Properties& properties, int device, const DeviceModel*& model) {
  properties = {};
  const Error error = describe_device(device, &model, properties.name);
  if (error == kSuccess) {
    properties.totalGlobalMem = kDeviceMemory;
    properties.sharedMemPerBlock = model->shared;
    properties.warpSize = model->warp_size;
    properties.maxThreadsPerBlock = kMaxBlockThreads;
    properties.maxThreadsPerMultiProcessor = 2 * kMaxBlockThreads;
    properties.multiProcessorCount = model->multiprocessors;
    properties.major = model->major;
    properties.minor = model->minor;
    properties.maxGridSize[0] = kPlatform.max_grid.x;
    properties.maxGridSize[1] = kPlatform.max_grid.y;
    properties.maxGridSize[2] = kPlatform.max_grid.z;
  }
  return error;
}

struct CommonProperties {
  char name[256];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int warpSize;
  int maxThreadsPerBlock;
  int maxThreadsPerMultiProcessor;
  int multiProcessorCount;
  int major;
  int minor;
  int maxGridSize[3];
};

template <class Indices, class... Parameters>
struct Signature;

template <size_t... kIndex, class... Parameters>
struct Signature<std::index_sequence<kIndex...>, Parameters...> {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a launch copies bytes");
  static constexpr size_t kSizes[] = {sizeof(Parameters)..., 0};

  // The sanitizers' checks of this would take longer to compile than many a kernel.
  [[gnu::no_sanitize("address", "alignment")]] static void invoke(
      KernelAddress kernel, [[maybe_unused]] const void* const* parameters) {
    reinterpret_cast<void (*)(Parameters...)>(kernel)(
        *static_cast<const Parameters*>(parameters[kIndex])...);
  }
};

template <class... Parameters>
Error launch_kernel(void (*kernel)(Parameters...), Dim3 grid, Dim3 block, size_t dynamic_shared,
                    Stream* stream, const Parameters&... arguments) {
  const void* const parameters[] = {&arguments..., nullptr};
  using Typed = Signature<std::index_sequence_for<Parameters...>, Parameters...>;
  return launch({reinterpret_cast<KernelAddress>(kernel), Typed::invoke, parameters, Typed::kSizes,
                 grid, block, dynamic_shared},
                stream);
}

}  // namespace emulator

// NOLINTEND(readability-identifier-naming)
