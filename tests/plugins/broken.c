/* Plugins that the host must refuse. Each is correct but for the fault that it is named after. */
#include <signal.h>

#include "tiny_device.h"

static int named(const char* name) { return strcmp(PLUGIN_NAME, name) == 0; }

static TenonStatus count_without_driver(int32_t* devices) {
  return host->fail(TENON_FAILED, "no driver is installed");
}

static TenonStatus describe_every_bit(int32_t index, TenonDeviceInfo* info) {
  describe(index, info);
  if (named("all_dtypes")) {
    info->dtypes = UINT64_MAX;
  } else {
    info->numerics = UINT32_MAX;
  }
  return TENON_OK;
}

static TenonStatus stream_create(TenonDevice* device, TenonStream** stream) {
  *stream = NULL;
  return TENON_OK;
}

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  if (named("newer_major")) {
    tiny_plugin.abi_major = TENON_ABI_MAJOR + 1;
  } else if (named("short_table")) {
    tiny_allocator.struct_size = offsetof(TenonAllocatorTable, copy);
  } else if (named("no_release")) {
    tiny_allocator.release = NULL;
  } else if (named("half_async")) {
    tiny_device.stream_create = stream_create;
  } else if (named("failing_init")) {
    return host->fail(TENON_FAILED, "the licence file is missing");
  } else if (named("no_devices")) {
    tiny_device.count = count_without_driver;
  } else if (named("crashing_init")) {
    raise(SIGSEGV);
  } else if (named("misnamed")) {
    tiny_plugin.name = "other";
  } else if (named("null_run")) {
    tiny_add.run = NULL;
  } else if (named("reserved_set")) {
    tiny_allocator.reserved = 1;
  } else if (named("all_dtypes") || named("all_numerics")) {
    tiny_device.describe = describe_every_bit;
  }
  *plugin = &tiny_plugin;
  return TENON_OK;
}
