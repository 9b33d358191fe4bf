// The entry point of the CUDA plugin, and of the HIP one.
#include "fused/compile_table.hpp"
#include "host/tables.hpp"
#include "host/vendor.hpp"
#ifdef TENON_GPU_NCCL
#include "libraries/nccl.hpp"
#endif

namespace tenon::gpu {
namespace {

constexpr const TenonExtension* kExtensions[] = {&kCompileTable.header,
#ifdef TENON_GPU_NCCL
                                                 &nccl_table.header,
#endif
                                                 nullptr};

void initialize(const TenonPlugin** plugin) {
  static const TenonPlugin tables = {
      TENON_PLUGIN_HEADER,           .kernel_count = static_cast<uint32_t>(kernel_table().size()),
      .name = vendor::kPluginName,   .device = &kDeviceTable,
      .allocator = &kAllocatorTable, .kernels = kernel_table().data(),
      .version = TENON_GPU_VERSION,  .extensions = kExtensions,
  };
  *plugin = &tables;
}

}  // namespace
}  // namespace tenon::gpu

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  tenon::sdk::host = host;
  return tenon::sdk::guarded<tenon::gpu::initialize>(plugin);
}
