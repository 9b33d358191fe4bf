/* Plugins that the host must refuse. Each is correct but for the fault that it is named after. */
#include <signal.h>

#include "tiny_device.h"

static int named(const char* name) { return strcmp(PLUGIN_NAME, name) == 0; }

static TenonStatus count_without_driver(int32_t* devices) {
  return host->fail(TENON_FAILED, "no driver is installed");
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
  }
  *plugin = &tiny_plugin;
  return TENON_OK;
}
