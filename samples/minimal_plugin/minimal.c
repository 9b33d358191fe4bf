/* A whole Tenon backend: one synchronous device whose memory is the host's, and three float32
 * kernels. Tenon decomposes every other op or runs it on the host, so models already train on it.
 *
 *   cc -std=c99 -shared -fPIC -I TENON/include -I DLPACK/include minimal.c -o libtenon_minimal.so
 *   TENON_BACKEND=./libtenon_minimal.so tenon conform
 */
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>

static const TenonHost* host;

/* The device. It has no `open` and no streams, so those arguments are NULL everywhere below. */

static TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

static TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  (void)index;
  strcpy(info->name, "Minimal sample device");
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE;
  info->alignment = 16; /* what malloc gives */
  return TENON_OK;
}

/* The allocator. A buffer is any handle that you like; here it is an address. */

static TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  (void)device;
  *buffer = malloc(request->bytes);
  return *buffer ? TENON_OK : host->fail(TENON_OUT_OF_MEMORY, "malloc failed");
}

static void release(TenonDevice* device, void* buffer) {
  (void)device;
  free(buffer);
}

static TenonStatus upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
                          const void* source, uint64_t bytes) {
  (void)device, (void)stream;
  memcpy((char*)buffer + offset, source, bytes);
  return TENON_OK;
}

static TenonStatus download(TenonDevice* device, TenonStream* stream, void* target, void* buffer,
                            uint64_t offset, uint64_t bytes) {
  (void)device, (void)stream;
  memcpy(target, (char*)buffer + offset, bytes);
  return TENON_OK;
}

static TenonStatus copy(TenonDevice* device, TenonStream* stream, void* target,
                        uint64_t target_offset, void* source, uint64_t source_offset,
                        uint64_t bytes) {
  return upload(device, stream, target, target_offset, (char*)source + source_offset, bytes);
}

/* The kernels. Tenon has checked the shapes, broadcast the inputs and allocated the outputs.
 * <tenon/ops.h> says what each op takes and computes. */

/* Element i in row-major order, wherever the strides put it. They may be negative or zero. */
static float* at(const TenonTensor* tensor, int64_t i) {
  int64_t offset = 0;
  for (int32_t d = tensor->dl.ndim - 1; d >= 0; --d) {
    offset += i % tensor->dl.shape[d] * tensor->dl.strides[d];
    i /= tensor->dl.shape[d];
  }
  return (float*)tenon_data(tensor) + offset;
}

static TenonStatus add(const TenonCall* call) {
  for (int64_t i = 0, n = tenon_numel(call->outputs[0]); i < n; ++i) {
    *at(call->outputs[0], i) = *at(call->inputs[0], i) + *at(call->inputs[1], i);
  }
  return TENON_OK;
}

static TenonStatus mul(const TenonCall* call) {
  for (int64_t i = 0, n = tenon_numel(call->outputs[0]); i < n; ++i) {
    *at(call->outputs[0], i) = *at(call->inputs[0], i) * *at(call->inputs[1], i);
  }
  return TENON_OK;
}

/* This entry declares no layout, so Tenon makes its operands contiguous first. */
static TenonStatus relu(const TenonCall* call) {
  const float* x = tenon_data(call->inputs[0]);
  float* out = tenon_data(call->outputs[0]);
  for (int64_t i = 0, n = tenon_numel(call->outputs[0]); i < n; ++i) {
    out[i] = x[i] <= 0 ? 0 : x[i]; /* this way round, NaN stays NaN */
  }
  return TENON_OK;
}

/* The tables. Whatever is left out is zero, which means the simple default. */

static const TenonKernel kernels[] = {
    {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPE(TENON_FLOAT32), add), .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_MUL, TENON_DTYPE(TENON_FLOAT32), mul), .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_RELU, TENON_DTYPE(TENON_FLOAT32), relu)},
};

static const TenonDeviceTable device_table = {
    TENON_DEVICE_TABLE_HEADER,
    .count = count,
    .describe = describe,
};

static const TenonAllocatorTable allocator_table = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate, .release = release, .upload = upload,
    .download = download,         .copy = copy,
};

static const TenonPlugin minimal = {
    TENON_PLUGIN_HEADER,     .name = "minimal",
    .device = &device_table, .allocator = &allocator_table,
    .kernels = kernels,      .kernel_count = sizeof kernels / sizeof kernels[0],
};

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  *plugin = &minimal;
  return TENON_OK;
}
