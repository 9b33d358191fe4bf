// The oracle: every op as plain scalar loops in widened types, rounded once. It shares no code with
// the plugins that are judged by it.
#include <cstring>

#include "host_memory.hpp"
#include "kernels.hpp"

namespace {

TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

TenonStatus describe(int32_t, TenonDeviceInfo* info) {
  // A buffer for each tensor lets a sanitizer see an access past its end.
  info->flags =
      TENON_DEVICE_HOST_ADDRESSABLE | TENON_DEVICE_BORROWS_HOST_MEMORY | TENON_DEVICE_UNCACHED;
  std::strcpy(info->name, "Reference (scalar loops)");
  return TENON_OK;
}

constexpr TenonDeviceTable device{TENON_DEVICE_TABLE_HEADER, .count = count, .describe = describe};

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  using namespace tenon::reference;
  static const TenonPlugin tables{
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(kernels().size()),
      .name = "reference",
      .device = &device,
      .allocator = host_memory(host),
      .kernels = kernels().data(),
      .version = TENON_REFERENCE_VERSION,
  };
  *plugin = &tables;
  return TENON_OK;
}
