// The device, its memory and the entry point. <tenon/plugin.h> states each function's contract.
// `guarded` turns what a function throws into a status. What a table leaves out is optional.
#include <tenon/plugin.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tenon/sdk/status.hpp>

#include "kernels.hpp"
#include "stream.hpp"

namespace {

using tenon::sdk::Failure;
using tenon::sdk::guarded;

// ---- The device. Without `open`, every `device` below is null.

// If the driver is missing, throw a Failure that says so.
void count(int32_t* devices) { *devices = 1; }

void describe(int32_t index, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "%s", "@NAME@ device");
  info->dtypes = TENON_DTYPES_ALL;
  info->alignment = 64;
}

constexpr TenonDeviceTable kDevice = {
    TENON_DEVICE_TABLE_HEADER,
    .count = guarded<count>,
    .describe = guarded<describe>,
};

// ---- Its memory. A buffer is any handle but null, and Tenon never looks behind it.

char* address(void* buffer, uint64_t offset) { return static_cast<char*>(buffer) + offset; }

void allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  *buffer = std::aligned_alloc(request->alignment, request->bytes);
  if (*buffer == nullptr) {
    throw Failure(TENON_OUT_OF_MEMORY, "the device is out of memory");
  }
}

void release(TenonDevice* device, void* buffer) { std::free(buffer); }

void upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
            const void* source, uint64_t bytes) {
  submit(stream, "upload", [=] { std::memcpy(address(buffer, offset), source, bytes); });
}

void download(TenonDevice* device, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  submit(stream, "download", [=] { std::memcpy(target, address(buffer, offset), bytes); });
}

void copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
          void* source, uint64_t source_offset, uint64_t bytes) {
  submit(stream, "copy", [=] {
    std::memcpy(address(target, target_offset), address(source, source_offset), bytes);
  });
}

constexpr TenonAllocatorTable kAllocator = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = guarded<allocate>, .release = release,
    .upload = guarded<upload>,    .download = guarded<download>, .copy = guarded<copy>,
};

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  static const TenonPlugin tables = {
      TENON_PLUGIN_HEADER,       .kernel_count = static_cast<uint32_t>(kernel_table().size()),
      .name = "@NAME@",          .device = &kDevice,
      .allocator = &kAllocator,  .kernels = kernel_table().data(),
      .version = PLUGIN_VERSION,
  };
  tenon::sdk::host = host;
  *plugin = &tables;
  return TENON_OK;
}
