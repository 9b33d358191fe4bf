// The entry point of the CUDA plugin, and of the HIP one.
#include "host/tables.hpp"
#include "host/vendor.hpp"

namespace tenon::gpu {
namespace {

void initialize(const TenonPlugin** plugin) {
  static const TenonPlugin tables = {
      TENON_PLUGIN_HEADER,           .kernel_count = static_cast<uint32_t>(kernel_table().size()),
      .name = vendor::kPluginName,   .device = &kDeviceTable,
      .allocator = &kAllocatorTable, .kernels = kernel_table().data(),
      .version = TENON_GPU_VERSION,
  };
  *plugin = &tables;
}

}  // namespace
}  // namespace tenon::gpu

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  tenon::sdk::host = host;
  return tenon::sdk::guarded<tenon::gpu::initialize>(plugin);
}
