#include "host/loader.hpp"

#include <dlfcn.h>

#include <cstdio>

namespace tenon::level_zero {
namespace {

Api load() {
  void* library = dlopen("libze_loader.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw sdk::Failure(TENON_FAILED, std::string("no Level Zero loader is installed (") +
                                         dlerror() + "). Its package is often named libze1.");
  }
  const auto find = [library](const char* name) {
    void* address = dlsym(library, name);
    if (address == nullptr) {
      throw sdk::Failure(TENON_FAILED, std::string("the Level Zero loader has no ") + name +
                                           ". Install version 1.2 or later.");
    }
    return address;
  };
  Api api{};
#define FIND(name) api.name = reinterpret_cast<decltype(api.name)>(find("ze" #name));
  LEVEL_ZERO_FUNCTIONS(FIND)
#undef FIND
  return api;
}

/// Of the results that the plugin's calls are documented to have.
const char* name_of(ze_result_t result) {
#define NAME(error)             \
  case ZE_RESULT_ERROR_##error: \
    return "ZE_RESULT_ERROR_" #error
  switch (result) {
    NAME(DEVICE_LOST);
    NAME(DEVICE_REQUIRES_RESET);
    NAME(OUT_OF_HOST_MEMORY);
    NAME(OUT_OF_DEVICE_MEMORY);
    NAME(MODULE_BUILD_FAILURE);
    NAME(INSUFFICIENT_PERMISSIONS);
    NAME(UNINITIALIZED);
    NAME(UNSUPPORTED_FEATURE);
    NAME(UNSUPPORTED_SIZE);
    NAME(UNSUPPORTED_ALIGNMENT);
    NAME(HANDLE_OBJECT_IN_USE);
    NAME(INVALID_ARGUMENT);
    NAME(INVALID_NULL_HANDLE);
    NAME(INVALID_NULL_POINTER);
    NAME(INVALID_SIZE);
    NAME(INVALID_ENUMERATION);
    NAME(INVALID_SYNCHRONIZATION_OBJECT);
    NAME(INVALID_KERNEL_NAME);
    NAME(INVALID_GROUP_SIZE_DIMENSION);
    NAME(INVALID_KERNEL_ARGUMENT_INDEX);
    NAME(INVALID_KERNEL_ARGUMENT_SIZE);
    default:
      return "the result";
  }
#undef NAME
}

TenonStatus status_of(ze_result_t result) {
  switch (result) {
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
    case ZE_RESULT_ERROR_UNSUPPORTED_SIZE:
      return TENON_OUT_OF_MEMORY;
    case ZE_RESULT_ERROR_DEVICE_LOST:
    case ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET:
      return TENON_DEVICE_LOST;
    default:
      return TENON_FAILED;
  }
}

struct Message {
  Message(ze_result_t result, const char* function) {
    std::snprintf(text, sizeof text, "%s gave %s (%#x)", function, name_of(result),
                  static_cast<unsigned>(result));
  }

  char text[160];
};

}  // namespace

const Api& ze() {
  static const Api api = load();
  return api;
}

void fail_with(ze_result_t result, const char* function, const std::string& more) {
  throw sdk::Failure(status_of(result), Message(result, function).text + more);
}

void warn_unless_done(ze_result_t result, const char* function) noexcept {
  // A lost device is reported by every other call.
  if (result != ZE_RESULT_SUCCESS && status_of(result) != TENON_DEVICE_LOST) {
    sdk::host->log(TENON_LOG_WARNING, Message(result, function).text);
  }
}

void Destroy::operator()(ze_command_list_handle_t list) const {
  warn_unless_done(ze().CommandListDestroy(list), "zeCommandListDestroy");
}

void Destroy::operator()(ze_kernel_handle_t kernel) const {
  warn_unless_done(ze().KernelDestroy(kernel), "zeKernelDestroy");
}

void Destroy::operator()(ze_module_handle_t module) const {
  warn_unless_done(ze().ModuleDestroy(module), "zeModuleDestroy");
}

void Destroy::operator()(ze_module_build_log_handle_t log) const {
  warn_unless_done(ze().ModuleBuildLogDestroy(log), "zeModuleBuildLogDestroy");
}

void Free::operator()(void* address) const {
  warn_unless_done(ze().MemFree(context, address), "zeMemFree");
}

Memory allocate_host(ze_context_handle_t context, uint64_t bytes) {
  const ze_host_mem_alloc_desc_t description = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void* address = nullptr;
  ZE_CALL(MemAllocHost, context, &description, bytes, 64, &address);
  return Memory(address, {context});
}

}  // namespace tenon::level_zero
