#include "host/vendor.hpp"

#include <string>

#include "base/status.hpp"

namespace tenon::gpu {
namespace {

/// Returns false if the runtime has shut down.
bool set_device(int index) {
  const Error error = GPU_API(SetDevice)(index);
  if (vendor::is_shutdown(error)) {
    return false;
  }
  check(error, "SetDevice");
  return true;
}

}  // namespace

#ifdef TENON_GPU_HIP

const char* vendor::reason_for_no_devices(Error error) {
  return error == hipErrorNoDevice             ? "no AMD GPU was found"
         : error == hipErrorInsufficientDriver ? "the AMD driver is missing, or too old for HIP"
                                               : nullptr;
}

bool vendor::is_out_of_memory(Error error) { return error == hipErrorOutOfMemory; }

bool vendor::is_sticky(Error error) {
  return error == hipErrorIllegalAddress || error == hipErrorLaunchFailure ||
         error == hipErrorLaunchTimeOut || error == hipErrorAssert ||
         error == hipErrorECCNotCorrectable;
}

bool vendor::is_shutdown(Error error) { return error == hipErrorDeinitialized; }

int vendor::max_shared_bytes(const Properties& properties) {
  return static_cast<int>(properties.sharedMemPerBlock);
}

void* vendor::primary_context(int) { return nullptr; }

void* vendor::allocate_host(size_t bytes) {
  void* address = nullptr;
  GPU_CALL(HostMalloc, &address, bytes, hipHostMallocPortable | hipHostMallocMapped);
  return address;
}

Error vendor::release_host(void* address) { return hipHostFree(address); }

DeviceScope::DeviceScope(const TenonDevice& device) {
  int current = 0;
  if (hipGetDevice(&current) != hipSuccess || current != device.index) {
    previous_ = current;
    restores_ = set_device(device.index);
  }
}

DeviceScope::~DeviceScope() {
  if (restores_) {
    static_cast<void>(hipSetDevice(static_cast<int>(previous_)));
  }
}

#else

namespace {

/// A thread's current device is the driver's current context, which every copy of the runtime in
/// the process shares. Restoring that, not the device's number, keeps a context of the program's
/// own, and makes none on device 0 for a thread that had not chosen.
struct Contexts {
  int (*get)(void**) = vendor::driver_function<int(void**)>("cuCtxGetCurrent");
  int (*set)(void*) = vendor::driver_function<int(void*)>("cuCtxSetCurrent");

  void* current() const {
    void* context = nullptr;
    return get(&context) == 0 ? context : nullptr;
  }
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

}  // namespace

void* vendor::driver_address(const char* name) {
  void* function = nullptr;
  GPU_CALL(GetDriverEntryPointByVersion, name, &function, 12000, cudaEnableDefault, nullptr);
  if (function == nullptr) {
    fail(TENON_FAILED, (std::string("the NVIDIA driver lacks ") + name).c_str());
  }
  return function;
}

const char* vendor::reason_for_no_devices(Error error) {
  switch (error) {
    case cudaErrorNoDevice:
      return "no NVIDIA GPU was found";
    case cudaErrorInsufficientDriver:
      return "the NVIDIA driver is missing, or older than this plugin's CUDA";
    case cudaErrorStubLibrary:
      return "libcuda is the toolkit's stub, not the NVIDIA driver";
    default:
      return nullptr;
  }
}

bool vendor::is_out_of_memory(Error error) { return error == cudaErrorMemoryAllocation; }

bool vendor::is_sticky(Error error) {
  // By number, since older toolkits lack some of the names: uncorrectable ECC and NVLink errors,
  // and those that driver_types.h says leave the process inconsistent: a contained error, an
  // illegal address, a time-out, an assertion, the other faults of a kernel, a leak of tensor
  // memory, a terminated MPS client, and an external device's error.
  const int code = error;
  return code == 214 || code == 220 || code == 226 || code == 700 || code == 702 || code == 710 ||
         (code >= 714 && code <= 719) || code == 721 || code == 810 || code == 911;
}

bool vendor::is_shutdown(Error error) { return error == cudaErrorCudartUnloading; }

int vendor::max_shared_bytes(const Properties& properties) {
  return static_cast<int>(properties.sharedMemPerBlockOptin);
}

void* vendor::primary_context(int index) {
  const DeviceScope scope(TenonDevice{.index = index});
  return contexts().current();
}

void* vendor::allocate_host(size_t bytes) {
  void* address = nullptr;
  GPU_CALL(HostAlloc, &address, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
  return address;
}

Error vendor::release_host(void* address) { return cudaFreeHost(address); }

DeviceScope::DeviceScope(const TenonDevice& device) {
  void* const current = contexts().current();
  if (current == nullptr || current != device.context) {
    previous_ = reinterpret_cast<intptr_t>(current);
    // To the runtime, a thread without a context is on device 0 already.
    restores_ = set_device(device.index) && (current != nullptr || device.index != 0);
  }
}

DeviceScope::~DeviceScope() {
  if (restores_) {
    contexts().set(reinterpret_cast<void*>(previous_));
  }
}

#endif

}  // namespace tenon::gpu
