#include <stdio.h>
#include <tenon/extensions/options.h>

#include "plain.h"

const TenonHost* host;
int64_t gain;
static const char* label;

static TenonStatus check_gain(const char* text, int64_t number) {
  return number == 7 ? host->fail(TENON_FAILED, "expected any gain but 7") : TENON_OK;
}

static const TenonOption options[] = {
    {TENON_OPTION("gain", TENON_OPTION_INT, "1", "What the op `total` multiplies by"),
     .number = &gain, .least = 1, .most = 9, .check = check_gain},
    {TENON_OPTION("label", TENON_OPTION_CHOICE, "red", "The device's name"), .text = &label,
     .choices = "red|green"},
};
static const TenonOptionTable option_table = {TENON_OPTION_TABLE(options)};

static TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

static TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  snprintf(info->name, sizeof info->name, "Plain %s device", label);
  info->flags = TENON_DEVICE_SHAPED_BUFFERS;
  info->dtypes = TENON_DTYPE(TENON_FLOAT32);
  info->alignment = 16;
  return TENON_OK;
}

static TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  uint64_t bytes = request->dtype == TENON_INT64 ? 8 : request->dtype == TENON_FLOAT32 ? 4 : 1;
  for (uint32_t d = 0; d < request->rank; ++d) {
    bytes *= (uint64_t)request->shape[d];
  }
  if (request->rank == 0 || bytes > request->bytes || request->alignment != 16) {
    return host->fail(TENON_FAILED, "the request contradicts itself");
  }
  *buffer = request->bytes >> 32 ? NULL : malloc(request->bytes);
  return *buffer ? TENON_OK : host->fail(TENON_OUT_OF_MEMORY, "malloc failed");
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
  return upload(device, stream, target, target_offset, (char*)source + source_offset, bytes);
}

static const TenonDeviceTable device_table = {TENON_DEVICE_TABLE_HEADER, .count = count,
                                              .describe = describe};

static const TenonAllocatorTable allocator_table = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate, .release = release, .upload = upload,
    .download = download,         .copy = copy,
};

static const TenonExtension* const extensions[] = {
    &option_table.header, &vendor_op_table.header, &compile_table.header, &graph_table.header, NULL,
};

static const TenonPlugin tables = {
    TENON_PLUGIN_HEADER,     .kernel_count = KERNEL_COUNT,  .name = "plain",
    .device = &device_table, .allocator = &allocator_table, .kernels = kernels,
    .version = "1.0",        .extensions = extensions,
};

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  if (host->struct_size < sizeof *host || host->abi_major != 1 || host->thread_count() < 1) {
    return host->fail(TENON_FAILED, "this is no host of ABI 1");
  }
  host->log(TENON_LOG_DEBUG, "plain has started");
  *plugin = &tables;
  return TENON_OK;
}
