// The emulated CUDA devices. The first has few multiprocessors, so that grid-stride loops go round
// on small problems; the second has as many as a real one.
#include <cuda_runtime.h>

#include <emulator/modules.hpp>
#include <string_view>

#include "runtime/devices.hpp"

namespace emulator {

const Platform kPlatform = {
    .vendor = Vendor::cuda,
    .max_grid = {0x7fffffff, 65535, 65535},
    .max_block = {1024, 1024, 64},
    .max_parameter_bytes = 4096,
    .devices = {{"sm_80", 8, 0, 32, 4, 48 << 10, 163 << 10},
                {"sm_86", 8, 6, 32, 84, 48 << 10, 99 << 10}},
};

namespace {

// A device's primary context is the address of its model.

int get_context(const DeviceModel** context) {
  return runtime_call([&] { *context = bound_device ? &model_of(*bound_device) : nullptr; });
}

int set_context(const DeviceModel* context) {
  return runtime_call([&] {
    bound_device.reset();
    if (context != nullptr) {
      bound_device = context - kPlatform.devices;
    }
  });
}

}  // namespace
}  // namespace emulator

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  const std::pair<std::string_view, void*> functions[] = {
      {"cuCtxGetCurrent", reinterpret_cast<void*>(emulator::get_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(emulator::set_context)},
      {"cuModuleLoadData", reinterpret_cast<void*>(emulator::load_module)},
      {"cuModuleUnload", reinterpret_cast<void*>(emulator::unload_module)},
      {"cuModuleGetFunction", reinterpret_cast<void*>(emulator::get_function)},
      {"cuLaunchKernel", reinterpret_cast<void*>(emulator::launch_function)}};
  *function = nullptr;
  for (const auto& [name, address] : functions) {
    *function = name == symbol ? address : *function;
  }
  if (result != nullptr) {
    *result =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  return cudaSuccess;
}
