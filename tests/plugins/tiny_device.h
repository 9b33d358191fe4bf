/* A correct host-memory device with a contiguous float32 add, for the C fixtures to alter. */
#ifndef TENON_TESTS_PLUGINS_TINY_DEVICE_H
#define TENON_TESTS_PLUGINS_TINY_DEVICE_H

#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>

/* Set by tenon_plugin_init. */
static const TenonHost* host;

static TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

static TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  strcpy(info->name, "Tiny test device");
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE;
  info->dtypes = TENON_DTYPE(TENON_FLOAT32);
  info->alignment = 16;
  return TENON_OK;
}

static TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  /* AddressSanitizer aborts on an absurd request. */
  *buffer = request->bytes >> 32 ? NULL : malloc(request->bytes);
  return *buffer ? TENON_OK : host->fail(TENON_OUT_OF_MEMORY, "out of host memory");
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

static TenonStatus add(const TenonCall* call) {
  const float* a = tenon_data(call->inputs[0]);
  const float* b = tenon_data(call->inputs[1]);
  float* out = tenon_data(call->outputs[0]);
  for (int64_t i = 0, n = tenon_numel(call->outputs[0]); i < n; ++i) {
    out[i] = a[i] + b[i];
  }
  return TENON_OK;
}

static TenonKernel tiny_add = {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPE(TENON_FLOAT32), add)};

static TenonDeviceTable tiny_device = {TENON_DEVICE_TABLE_HEADER, .count = count,
                                       .describe = describe};

static TenonAllocatorTable tiny_allocator = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate, .release = release, .upload = upload,
    .download = download,         .copy = copy,
};

/* The build defines PLUGIN_NAME. */
static TenonPlugin tiny_plugin = {
    TENON_PLUGIN_HEADER,          .kernel_count = 1,    .name = PLUGIN_NAME, .device = &tiny_device,
    .allocator = &tiny_allocator, .kernels = &tiny_add,
};

#endif /* TENON_TESTS_PLUGINS_TINY_DEVICE_H */
