// Level Zero's functions, from a loader that is opened on first use, and their failures.
#pragma once

#include <ze_api.h>

#include <memory>
#include <tenon/sdk/status.hpp>
#include <type_traits>

#define LEVEL_ZERO_FUNCTIONS(EACH)            \
  EACH(CommandListAppendBarrier)              \
  EACH(CommandListAppendLaunchKernel)         \
  EACH(CommandListAppendMemoryCopy)           \
  EACH(CommandListAppendMemoryFill)           \
  EACH(CommandListAppendWriteGlobalTimestamp) \
  EACH(CommandListCreateImmediate)            \
  EACH(CommandListDestroy)                    \
  EACH(ContextCreate)                         \
  EACH(ContextMakeMemoryResident)             \
  EACH(DeviceCanAccessPeer)                   \
  EACH(DeviceGet)                             \
  EACH(DeviceGetCommandQueueGroupProperties)  \
  EACH(DeviceGetComputeProperties)            \
  EACH(DeviceGetMemoryProperties)             \
  EACH(DeviceGetModuleProperties)             \
  EACH(DeviceGetProperties)                   \
  EACH(DeviceGetStatus)                       \
  EACH(DriverGet)                             \
  EACH(EventCreate)                           \
  EACH(EventHostReset)                        \
  EACH(EventHostSignal)                       \
  EACH(EventHostSynchronize)                  \
  EACH(EventPoolCreate)                       \
  EACH(Init)                                  \
  EACH(KernelCreate)                          \
  EACH(KernelDestroy)                         \
  EACH(KernelSetArgumentValue)                \
  EACH(KernelSetGroupSize)                    \
  EACH(MemAllocDevice)                        \
  EACH(MemAllocHost)                          \
  EACH(MemFree)                               \
  EACH(ModuleBuildLogDestroy)                 \
  EACH(ModuleBuildLogGetString)               \
  EACH(ModuleCreate)                          \
  EACH(ModuleDestroy)

/// ZE_CALL(MemFree, context, address) calls zeMemFree, and throws if that fails.
#define ZE_CALL(name, ...) \
  ::tenon::level_zero::check(::tenon::level_zero::ze().name(__VA_ARGS__), "ze" #name)

namespace tenon::level_zero {

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DECLARE(name) decltype(&ze##name) name;
  LEVEL_ZERO_FUNCTIONS(DECLARE)
#undef DECLARE
};

/// Throws if there is no loader.
const Api& ze();

/// Throws TENON_OUT_OF_MEMORY, TENON_DEVICE_LOST or TENON_FAILED.
[[noreturn]] void fail_with(ze_result_t result, const char* function, const std::string& more = {});

inline void check(ze_result_t result, const char* function) {
  if (result != ZE_RESULT_SUCCESS) {
    fail_with(result, function);
  }
}

/// For a call that gives something back, whose failure nobody can be told but the log.
void warn_unless_done(ze_result_t result, const char* function) noexcept;

struct Destroy {
  void operator()(ze_command_list_handle_t list) const;
  void operator()(ze_kernel_handle_t kernel) const;
  void operator()(ze_module_handle_t module) const;
  void operator()(ze_module_build_log_handle_t log) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

struct Free {
  void operator()(void* address) const;

  ze_context_handle_t context;
};

/// On the host or on a device.
using Memory = std::unique_ptr<void, Free>;

/// Host memory that every device of the context can use, aligned to 64 bytes.
Memory allocate_host(ze_context_handle_t context, uint64_t bytes);

}  // namespace tenon::level_zero
