// Failures, without the standard headers that would slow down every .cu file.
#pragma once

#include <tenon/plugin.h>

#include "base/platform.hpp"

namespace tenon::gpu {

/// Throws an sdk::Failure.
[[noreturn]] void fail(TenonStatus status, const char* cause);

/// Throws TENON_OUT_OF_MEMORY, TENON_DEVICE_LOST for an error that the context does not survive,
/// or TENON_FAILED. Leaves no error behind in the runtime.
[[noreturn]] void fail_with_error(Error error, const char* action);

/// Clears the thread's last error, which a later launch could otherwise be blamed for.
inline void forget_error() { static_cast<void>(GPU_API(GetLastError)()); }

inline void check(Error error, const char* action) {
  if (error != GPU_API(Success)) {
    fail_with_error(error, action);
  }
}

/// For a kernel to return (KERNEL-6). Costs no exception.
TenonStatus declined(const char* reason);

}  // namespace tenon::gpu

/// GPU_CALL(Malloc, &address, bytes) calls cudaMalloc or hipMalloc, and throws if that fails.
#define GPU_CALL(name, ...) ::tenon::gpu::check(GPU_API(name)(__VA_ARGS__), #name)
