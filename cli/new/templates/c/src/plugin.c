/* The device, its memory and the entry point. <tenon/plugin.h> states each function's contract.
 * What a table leaves out is optional. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>

#include "kernels.h"

static const TenonHost* host;

/* ---- The device. It is synchronous and has no `open`, so `stream` and `device` are NULL. */

/* If the driver is missing, return host->fail(TENON_FAILED, "the reason"). */
static TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

static TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  snprintf(info->name, sizeof info->name, "%s", "@NAME@ device");
  info->dtypes = TENON_DTYPES_ALL;
  info->alignment = 16; /* what malloc gives */
  return TENON_OK;
}

static const TenonDeviceTable device_table = {
    TENON_DEVICE_TABLE_HEADER,
    .count = count,
    .describe = describe,
};

/* ---- Its memory. A buffer is any handle but NULL, and Tenon never looks behind it. */

static TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  *buffer = malloc(request->bytes);
  return *buffer ? TENON_OK : host->fail(TENON_OUT_OF_MEMORY, "the device is out of memory");
}

static void release(TenonDevice* device, void* buffer) { free(buffer); }

static TenonStatus upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
                          const void* source, uint64_t bytes) {
  memcpy((char*)buffer + offset, source, bytes);
  return TENON_OK;
}

static TenonStatus download(TenonDevice* device, TenonStream* stream, void* target, void* buffer,
                            uint64_t offset, uint64_t bytes) {
  memcpy(target, (char*)buffer + offset, bytes);
  return TENON_OK;
}

static TenonStatus copy(TenonDevice* device, TenonStream* stream, void* target,
                        uint64_t target_offset, void* source, uint64_t source_offset,
                        uint64_t bytes) {
  memcpy((char*)target + target_offset, (char*)source + source_offset, bytes);
  return TENON_OK;
}

static const TenonAllocatorTable allocator_table = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate, .release = release, .upload = upload,
    .download = download,         .copy = copy,
};

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  static TenonPlugin tables = {
      TENON_PLUGIN_HEADER,           .name = "@NAME@",
      .version = PLUGIN_VERSION,     .device = &device_table,
      .allocator = &allocator_table, .kernels = kernels,
  };
  tables.kernel_count = kernel_count;
  host = services;
  *plugin = &tables;
  return TENON_OK;
}
