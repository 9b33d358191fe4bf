// No kernels, and 1 GiB that the host cannot address: every op goes to the host and back.
#include <cstring>

#include "opaque_device.hpp"

namespace fixture {
namespace {

TenonStatus describe(int32_t, TenonDeviceInfo* info) {
  std::strcpy(info->name, "Test device without kernels");
  return TENON_OK;
}

TenonStatus upload(TenonDevice* device, TenonStream*, void* buffer, uint64_t offset,
                   const void* source, uint64_t bytes) {
  return guarded([&] {
    std::memcpy(device->resolve(buffer, offset, bytes).get(), source, bytes);
    return TENON_OK;
  });
}

TenonStatus download(TenonDevice* device, TenonStream*, void* target, void* buffer, uint64_t offset,
                     uint64_t bytes) {
  return guarded([&] {
    std::memcpy(target, device->resolve(buffer, offset, bytes).get(), bytes);
    return TENON_OK;
  });
}

TenonStatus copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
                 void* source, uint64_t source_offset, uint64_t bytes) {
  return guarded([&] {
    const auto from = device->resolve(source, source_offset, bytes);
    return upload(device, stream, target, target_offset, from.get(), bytes);
  });
}

constexpr TenonDeviceTable device_table{
    TENON_DEVICE_TABLE_HEADER, .count = count<1>, .describe = describe,
    .open = open<1 << 30>,     .close = close,
};
constexpr TenonAllocatorTable allocator_table{
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate, .release = release, .upload = upload,
    .download = download,         .copy = copy,
};
constexpr TenonPlugin tables{TENON_PLUGIN_HEADER, .name = "bare", .device = &device_table,
                             .allocator = &allocator_table};

}  // namespace
}  // namespace fixture

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  fixture::host = host;
  *plugin = &fixture::tables;
  return TENON_OK;
}
