/* A plugin whose structs end as early as they can. What follows each is junk, which the host must
 * not read (ABI-1). */
#include "tiny_device.h"

#define END_BEFORE(object, type, field)                                                           \
  do {                                                                                            \
    memset((char*)&(object) + offsetof(type, field), 0xA5, sizeof(type) - offsetof(type, field)); \
    (object).struct_size = offsetof(type, field);                                                 \
  } while (0)

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  END_BEFORE(tiny_device, TenonDeviceTable, open);
  END_BEFORE(tiny_allocator, TenonAllocatorTable, memory_info);
  END_BEFORE(tiny_add, TenonKernel, layout);
  END_BEFORE(tiny_plugin, TenonPlugin, version);
  tiny_plugin.kernel_stride = tiny_add.struct_size;
  *plugin = &tiny_plugin;
  return TENON_OK;
}
