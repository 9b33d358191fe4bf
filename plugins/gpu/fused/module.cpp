#include "fused/module.hpp"

#include "base/status.hpp"
#include "fused/runtime_compiler.hpp"
#include "host/tables.hpp"
#include "host/vendor.hpp"

#ifdef TENON_GPU_HIP
#include <hip/hip_runtime_api.h>
#endif

namespace tenon::gpu {

#ifdef TENON_GPU_HIP

Module::Module(const TenonDevice& device, const std::string& source) : device_(device) {
  vendor::Properties properties{};
  GPU_CALL(GetDeviceProperties, &properties, device.index);
  image_ = compile_with_hiprtc(source, HIP_VERSION_MAJOR, properties.gcnArchName);
  hipModule_t module = nullptr;
  GPU_CALL(ModuleLoadData, &module, image_.data());
  native_ = module;
}

Module::~Module() {
  release_on(device_, [&] { GPU_CALL(ModuleUnload, static_cast<hipModule_t>(native_)); });
}

Module::Function Module::function(const std::string& name) const {
  hipFunction_t found = nullptr;
  GPU_CALL(ModuleGetFunction, &found, static_cast<hipModule_t>(native_), name.c_str());
  return found;
}

void Module::launch(Function function, unsigned blocks, unsigned threads, unsigned shared_bytes,
                    NativeStream stream, std::span<void*> addresses) {
  // HIP 5.2's header says that only this form of the parameters works.
  size_t bytes = addresses.size_bytes();
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, static_cast<void*>(addresses.data()),
                   HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes, HIP_LAUNCH_PARAM_END};
  GPU_CALL(ModuleLaunchKernel, static_cast<hipFunction_t>(function), blocks, 1, 1, threads, 1, 1,
           shared_bytes, stream, nullptr, extra);
}

#else

namespace {

/// As <cuda.h> declares them, with its handles as pointers.
struct ModuleDriver {
  template <class Signature>
  static Signature* find(const char* name) {
    return vendor::driver_function<Signature>(name);
  }

  using Launch = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     NativeStream, void**, void**);

  int (*load)(void**, const void*) = find<int(void**, const void*)>("cuModuleLoadData");
  int (*unload)(void*) = find<int(void*)>("cuModuleUnload");
  int (*get)(void**, void*,
             const char*) = find<int(void**, void*, const char*)>("cuModuleGetFunction");
  Launch* launch = find<Launch>("cuLaunchKernel");
};

const ModuleDriver& module_driver() {
  static const ModuleDriver functions;
  return functions;
}

/// The runtime numbers its errors as the driver does.
void check_driver(int result, const char* action) { check(static_cast<Error>(result), action); }

}  // namespace

Module::Module(const TenonDevice& device, const std::string& source)
    : device_(device),
      image_(compile_with_nvrtc(source, CUDART_VERSION / 1000, 10 * device.major + device.minor)) {
  check_driver(module_driver().load(&native_, image_.data()), "ModuleLoadData");
}

Module::~Module() {
  release_on(device_, [&] { check_driver(module_driver().unload(native_), "ModuleUnload"); });
}

Module::Function Module::function(const std::string& name) const {
  Function found = nullptr;
  check_driver(module_driver().get(&found, native_, name.c_str()), "ModuleGetFunction");
  return found;
}

void Module::launch(Function function, unsigned blocks, unsigned threads, unsigned shared_bytes,
                    NativeStream stream, std::span<void*> addresses) {
  constexpr uintptr_t kBufferPointer = 1;  // CU_LAUNCH_PARAM_BUFFER_POINTER
  constexpr uintptr_t kBufferSize = 2;     // CU_LAUNCH_PARAM_BUFFER_SIZE
  size_t bytes = addresses.size_bytes();
  void* extra[] = {reinterpret_cast<void*>(kBufferPointer), static_cast<void*>(addresses.data()),
                   reinterpret_cast<void*>(kBufferSize), &bytes, nullptr};
  check_driver(module_driver().launch(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                                      nullptr, extra),
               "LaunchKernel");
}

#endif

}  // namespace tenon::gpu
