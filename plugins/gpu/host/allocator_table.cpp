// Memory and copies. A buffer's handle is its address on the device.
#include <algorithm>

#include "base/status.hpp"
#include "host/tables.hpp"
#include "host/vendor.hpp"

namespace tenon::gpu {
namespace {

using sdk::guarded;

char* at(void* buffer, uint64_t offset) { return static_cast<char*>(buffer) + offset; }

/// No machine has this much, and a runtime may call such a size invalid rather than too large.
void refuse_absurd(uint64_t bytes) {
  if (bytes > uint64_t{1} << 46) {
    fail(TENON_OUT_OF_MEMORY, "no allocation can be larger than 64 TiB");
  }
}

void allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  refuse_absurd(request->bytes);
  const DeviceScope scope(*device);
  GPU_CALL(Malloc, buffer, request->bytes);
}

void release(TenonDevice* device, void* buffer) {
  release_on(*device, [&] { GPU_CALL(Free, buffer); });
}

// With host memory that is not pinned, these two may wait for the stream.

void upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
            const void* source, uint64_t bytes) {
  const DeviceScope scope(*device);
  GPU_CALL(MemcpyAsync, at(buffer, offset), source, bytes, GPU_API(MemcpyHostToDevice),
           stream->native);
}

void download(TenonDevice* device, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  const DeviceScope scope(*device);
  GPU_CALL(MemcpyAsync, target, at(buffer, offset), bytes, GPU_API(MemcpyDeviceToHost),
           stream->native);
}

void copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
          void* source, uint64_t source_offset, uint64_t bytes) {
  const DeviceScope scope(*device);
  GPU_CALL(MemcpyAsync, at(target, target_offset), at(source, source_offset), bytes,
           GPU_API(MemcpyDeviceToDevice), stream->native);
}

void memory_info(TenonDevice* device, TenonMemoryInfo* info) {
  const DeviceScope scope(*device);
  size_t available = 0;
  size_t total = 0;
  GPU_CALL(MemGetInfo, &available, &total);
  info->total_bytes = total;
  info->free_bytes = available;
}

/// Where this fails, or another library has done it, copies still work: if need be the runtime
/// stages them in host memory.
void try_direct_access(OpenDevice& device, int peer) {
  const std::lock_guard lock(device.peers_mutex);
  if (std::find(device.peers.begin(), device.peers.end(), peer) != device.peers.end()) {
    return;
  }
  device.peers.push_back(peer);
  int possible = 0;
  GPU_CALL(DeviceCanAccessPeer, &possible, device.index, peer);
  if (possible != 0 && GPU_API(DeviceEnablePeerAccess)(peer, 0) != GPU_API(Success)) {
    forget_error();
  }
}

void copy_to_peer(TenonDevice* device, TenonStream* stream, TenonDevice* peer, void* target,
                  uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes) {
  const DeviceScope scope(*device);
  try_direct_access(OpenDevice::of(device), peer->index);
  GPU_CALL(MemcpyPeerAsync, at(target, target_offset), peer->index, at(source, source_offset),
           device->index, bytes, stream->native);
}

void allocate_pinned(TenonDevice* device, uint64_t bytes, void** address) {
  refuse_absurd(bytes);
  const DeviceScope scope(*device);
  *address = vendor::allocate_host(bytes);
}

void release_pinned(TenonDevice* device, void* address) {
  release_on(*device, [&] { check(vendor::release_host(address), "FreeHost"); });
}

}  // namespace

const TenonAllocatorTable kAllocatorTable = {
    TENON_ALLOCATOR_TABLE_HEADER,
    .allocate = guarded<allocate>,
    .release = release,
    .upload = guarded<upload>,
    .download = guarded<download>,
    .copy = guarded<copy>,
    .memory_info = guarded<memory_info>,
    .copy_to_peer = guarded<copy_to_peer>,
    .allocate_pinned = guarded<allocate_pinned>,
    .release_pinned = release_pinned,
};

}  // namespace tenon::gpu
