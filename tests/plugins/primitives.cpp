// Only the primitives, with any strides, so that every fused op runs as its decomposition.
#include <cstring>

#include "fixture.hpp"
#include "host_memory.hpp"

namespace {

TenonStatus describe(int32_t, TenonDeviceInfo* info) {
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE;
  std::strcpy(info->name, "Test device with only the primitives");
  return TENON_OK;
}

constexpr TenonDeviceTable device{TENON_DEVICE_TABLE_HEADER, .count = fixture::count<1>,
                                  .describe = describe};

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  static const TenonPlugin tables{
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(fixture::primitives().size()),
      .name = "primitives",
      .device = &device,
      .allocator = tenon::reference::host_memory(host),
      .kernels = fixture::primitives().data(),
  };
  *plugin = &tables;
  return TENON_OK;
}
