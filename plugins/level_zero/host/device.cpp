#include "host/device.hpp"

#include <string>

namespace tenon::level_zero {
namespace {

std::string text_of(ze_module_build_log_handle_t log) {
  size_t size = 0;
  if (log == nullptr || ze().ModuleBuildLogGetString(log, &size, nullptr) != ZE_RESULT_SUCCESS) {
    return {};
  }
  std::string text(size + 1, '\0');
  ZE_CALL(ModuleBuildLogGetString, log, &size, text.data());
  text.resize(text.find('\0'));
  return text;
}

}  // namespace

Memory Device::allocate(uint64_t bytes) const {
  const ze_device_mem_alloc_desc_t description = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  void* address = nullptr;
  ZE_CALL(MemAllocDevice, context.handle, &description, bytes, kAlignment, gpu.handle, &address);
  Memory memory(address, {context.handle});
  // A driver may promise more than it has. It should say so now, and not in some later launch.
  ZE_CALL(ContextMakeMemoryResident, context.handle, gpu.handle, address, bytes);
  return memory;
}

void* Device::allocate_buffer(uint64_t bytes) {
  const std::lock_guard lock(buffers_mutex_);
  if (bytes > gpu.memory_bytes - used_bytes_) {
    throw sdk::Failure(TENON_OUT_OF_MEMORY, "the device's memory is full");
  }
  Memory memory = allocate(bytes);
  buffer_sizes_.emplace(memory.get(), bytes);
  used_bytes_ += bytes;
  return memory.release();
}

void Device::release_buffer(void* buffer) {
  const std::lock_guard lock(buffers_mutex_);
  used_bytes_ -= buffer_sizes_[buffer];
  buffer_sizes_.erase(buffer);
  Free{context.handle}(buffer);
}

uint64_t Device::free_bytes() {
  const std::lock_guard lock(buffers_mutex_);
  return gpu.memory_bytes - used_bytes_;
}

ze_module_handle_t Device::module(const char* name, Spirv code) {
  const std::lock_guard lock(modules_mutex_);
  Owned<ze_module_handle_t>& known = modules_[code.data()];
  if (known) {
    return known.get();
  }
  // Without the first, offsets are 32 bits and unsigned. Without the second, float division and
  // square roots may be off by several units.
  std::string flags = "-ze-opt-greater-than-4GB-buffer-required";
  flags += gpu.rounds_division ? " -ze-fp32-correctly-rounded-divide-sqrt" : "";
  const ze_module_desc_t description = {
      .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
      .format = ZE_MODULE_FORMAT_IL_SPIRV,
      .inputSize = code.size_bytes(),
      .pInputModule = reinterpret_cast<const uint8_t*>(code.data()),
      .pBuildFlags = flags.c_str()};
  ze_module_handle_t created = nullptr;
  ze_module_build_log_handle_t log = nullptr;
  const ze_result_t result =
      ze().ModuleCreate(context.handle, gpu.handle, &description, &created, &log);
  const Owned<ze_module_build_log_handle_t> owned_log(log);
  if (result != ZE_RESULT_SUCCESS) {
    fail_with(result, "zeModuleCreate",
              std::string(" for the kernel ") + name + ": " + text_of(log));
  }
  known.reset(created);
  return created;
}

void Device::check_status() {
  const ze_result_t status = ze().DeviceGetStatus(gpu.handle);
  if (status == ZE_RESULT_ERROR_DEVICE_LOST) {
    lost_ = true;
    check(status, "zeDeviceGetStatus");
  }
}

void Device::look_for_hang() {
  if (const auto now = std::chrono::steady_clock::now(); now >= next_look_.load()) {
    next_look_ = now + std::chrono::milliseconds(500);
    check_status();
  }
}

bool Device::is_linked_to(const Device& peer) const {
  ze_bool_t linked = 0;
  if (&peer.context == &context) {
    ZE_CALL(DeviceCanAccessPeer, gpu.handle, peer.gpu.handle, &linked);
  }
  return linked != 0;
}

}  // namespace tenon::level_zero
