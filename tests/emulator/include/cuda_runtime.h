// Stands in for CUDA's header.
#pragma once

#define API(name) cuda##name
#include <emulator/api.hpp>
#undef API
#include <emulator/language.hpp>

// NOLINTBEGIN(readability-identifier-naming): the vendor's names

#define CUDART_VERSION 13000

constexpr auto cudaErrorCudartUnloading = emulator::kShutDown;
constexpr auto cudaErrorStubLibrary = emulator::kStubLibrary;
constexpr auto cudaErrorMisalignedAddress = emulator::kMisalignedAddress;
constexpr auto cudaErrorNotPermitted = emulator::kNotPermitted;

constexpr unsigned cudaHostAllocDefault = 0;
constexpr unsigned cudaHostAllocPortable = 1;
constexpr unsigned cudaHostAllocMapped = 2;

struct cudaDeviceProp : emulator::CommonProperties {
  size_t sharedMemPerBlockOptin;
};

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const emulator::DeviceModel* model = nullptr;
  const cudaError_t error = emulator::get_properties(*properties, device, model);
  if (error == cudaSuccess) {
    properties->sharedMemPerBlockOptin = model->opt_in_shared;
  }
  return error;
}

inline constexpr auto& cudaFreeHost = emulator::release_pinned;

template <class T>
cudaError_t cudaHostAlloc(T** address, size_t bytes, unsigned /*flags*/) {
  return emulator::allocate_pinned(reinterpret_cast<void**>(address), bytes);
}

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  struct cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const std::type_identity_t<Parameters>&... arguments) {
  return emulator::launch_kernel(kernel, config->gridDim, config->blockDim,
                                 config->dynamicSmemBytes, config->stream, arguments...);
}

constexpr unsigned long long cudaEnableDefault = 0;

enum cudaDriverEntryPointQueryResult {
  cudaDriverEntryPointSuccess,
  cudaDriverEntryPointSymbolNotFound,
};

/// The emulated driver has only the functions that cuda.cpp lists.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* result = nullptr);

#define EMULATOR_SHUFFLE(name, kind)                                                       \
  template <class T>                                                                       \
  auto name(unsigned mask, T value, int operand, int width = warpSize,                     \
            emulator::Site site = emulator::Site()) {                                      \
    return emulator::shuffle(emulator::Exchange::kind, mask, value, operand, width, site); \
  }
EMULATOR_SHUFFLE(__shfl_sync, index)
EMULATOR_SHUFFLE(__shfl_up_sync, up)
EMULATOR_SHUFFLE(__shfl_down_sync, down)
EMULATOR_SHUFFLE(__shfl_xor_sync, butterfly)
#undef EMULATOR_SHUFFLE

inline unsigned __ballot_sync(unsigned mask, int predicate,
                              emulator::Site site = emulator::Site()) {
  return emulator::exchange(emulator::Exchange::ballot, mask, predicate, 0, warpSize, site);
}

inline void __syncwarp(unsigned mask = ~0U, emulator::Site site = emulator::Site()) {
  __ballot_sync(mask, 0, site);
}

[[noreturn]] inline void __trap(emulator::Site site = emulator::Site()) {
  emulator::trap(cudaErrorLaunchFailure, "a trap", site);
}

// NOLINTEND(readability-identifier-naming)
