// The few host calls that CUDA and HIP spell or mean differently.
#pragma once

#include "base/device.hpp"

namespace tenon::gpu::vendor {

#ifdef TENON_GPU_HIP
constexpr const char* kPluginName = "hip";
constexpr int32_t kDeviceType = kDLROCM;
using Properties = hipDeviceProp_t;
/// By default an event makes writes visible to its own device alone.
constexpr unsigned kEventFlags = hipEventReleaseToSystem;
/// Whether an event may be recorded while its last recording is pending.
constexpr bool kRecordsPendingEvents = false;
#else
constexpr const char* kPluginName = "cuda";
constexpr int32_t kDeviceType = kDLCUDA;
using Properties = cudaDeviceProp;
constexpr unsigned kEventFlags = cudaEventDefault;
constexpr bool kRecordsPendingEvents = true;

void* driver_address(const char* name);

/// A function of CUDA 12's driver, which the plugin does not link to.
template <class Function>
Function* driver_function(const char* name) {
  return reinterpret_cast<Function*>(driver_address(name));
}
#endif

/// Why the runtime counts no devices, or nullptr if `error` says something else.
const char* reason_for_no_devices(Error error);

bool is_out_of_memory(Error error);

/// Whether every later call on the device will fail too.
bool is_sticky(Error error);

/// Whether the process is ending, and the runtime has already shut down.
bool is_shutdown(Error error);

int max_shared_bytes(const Properties& properties);

/// TenonDevice::context. Starts the runtime on that device.
void* primary_context(int index);

/// Page-locked memory, which every device can copy from and address.
void* allocate_host(size_t bytes);
Error release_host(void* address);

}  // namespace tenon::gpu::vendor
