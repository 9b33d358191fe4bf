/* A device that declares bfloat16 alone, and has no kernels. */
#include "tiny_device.h"

static TenonStatus describe_with_bfloat16(int32_t index, TenonDeviceInfo* info) {
  describe(index, info);
  info->dtypes = TENON_DTYPE(TENON_BFLOAT16);
  return TENON_OK;
}

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  tiny_device.describe = describe_with_bfloat16;
  tiny_plugin.kernel_count = 0;
  *plugin = &tiny_plugin;
  return TENON_OK;
}
