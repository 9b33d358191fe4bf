// Stands in for HIP's header.
#pragma once

#define API(name) hip##name
#include <emulator/api.hpp>
#undef API
#include <emulator/language.hpp>

// NOLINTBEGIN(readability-identifier-naming): the vendor's names

#define HIP_VERSION_MAJOR 5
#define HIP_VERSION_MINOR 2

constexpr auto hipErrorAssert = emulator::kAssert;
constexpr auto hipErrorDeinitialized = emulator::kShutDown;
constexpr auto hipErrorECCNotCorrectable = emulator::kUncorrectable;
constexpr auto hipErrorLaunchTimeOut = emulator::kLaunchTimeOut;
constexpr auto hipErrorOutOfMemory = emulator::kOutOfMemory;

constexpr unsigned hipEventReleaseToSystem = 0x80000000;
constexpr unsigned hipHostMallocDefault = 0;
constexpr unsigned hipHostMallocPortable = 1;
constexpr unsigned hipHostMallocMapped = 2;
constexpr unsigned hipHostMallocCoherent = 0x40000000;

struct hipDeviceProp_t : emulator::CommonProperties {
  char gcnArchName[256];
};

inline hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  const emulator::DeviceModel* model = nullptr;
  const hipError_t error = emulator::get_properties(*properties, device, model);
  if (error == hipSuccess) {
    strncpy(properties->gcnArchName, model->architecture, sizeof properties->gcnArchName - 1);
  }
  return error;
}

inline constexpr auto& hipHostFree = emulator::release_pinned;

template <class T>
hipError_t hipHostMalloc(T** address, size_t bytes, unsigned /*flags*/ = 0) {
  return emulator::allocate_pinned(reinterpret_cast<void**>(address), bytes);
}

/// Leaves its status to hipGetLastError.
template <class... Parameters>
void hipLaunchKernelGGL(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t dynamic_shared,
                        hipStream_t stream, const std::type_identity_t<Parameters>&... arguments) {
  emulator::launch_kernel(kernel, grid, block, dynamic_shared, stream, arguments...);
}

#define EMULATOR_SHUFFLE(name, kind)                                                              \
  template <class T>                                                                              \
  auto name(T value, int operand, int width = warpSize, emulator::Site site = emulator::Site()) { \
    return emulator::shuffle(emulator::Exchange::kind, ~0ULL, value, operand, width, site);       \
  }
EMULATOR_SHUFFLE(__shfl, index)
EMULATOR_SHUFFLE(__shfl_up, up)
EMULATOR_SHUFFLE(__shfl_down, down)
EMULATOR_SHUFFLE(__shfl_xor, butterfly)
#undef EMULATOR_SHUFFLE

inline unsigned long long __ballot(int predicate, emulator::Site site = emulator::Site()) {
  return emulator::exchange(emulator::Exchange::ballot, ~0ULL, predicate, 0, warpSize, site);
}

// NOLINTEND(readability-identifier-naming)
