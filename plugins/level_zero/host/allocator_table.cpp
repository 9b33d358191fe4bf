// Memory and copies. A buffer's handle is its address on the device.
#include "host/stream.hpp"

namespace tenon::level_zero {
namespace {

char* at(void* buffer, uint64_t offset) { return static_cast<char*>(buffer) + offset; }

void allocate(Device& device, const TenonAllocation* request, void** buffer) {
  *buffer = device.allocate_buffer(request->bytes);
}

void release(TenonDevice* device, void* buffer) { Device::of(device).release_buffer(buffer); }

// The driver maps host memory that is not pinned for the length of a copy. Intel's makes a
// small one on the host, after waiting for the stream.

void upload(Device& /*device*/, TenonStream* stream, void* buffer, uint64_t offset,
            const void* source, uint64_t bytes) {
  Stream::of(stream).copy(at(buffer, offset), source, bytes);
}

void download(Device& /*device*/, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  Stream::of(stream).copy(target, at(buffer, offset), bytes);
}

void copy(Device& /*device*/, TenonStream* stream, void* target, uint64_t target_offset,
          void* source, uint64_t source_offset, uint64_t bytes) {
  Stream::of(stream).copy(at(target, target_offset), at(source, source_offset), bytes);
}

void copy_to_peer(Device& device, TenonStream* stream, TenonDevice* peer, void* target,
                  uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes) {
  if (!device.is_linked_to(Device::of(peer))) {
    throw sdk::Failure(TENON_DECLINED, "the devices are not linked");
  }
  copy(device, stream, target, target_offset, source, source_offset, bytes);
}

void memory_info(Device& device, TenonMemoryInfo* info) {
  info->total_bytes = device.gpu.memory_bytes;
  info->free_bytes = device.free_bytes();
}

void allocate_pinned(Device& device, uint64_t bytes, void** address) {
  if (bytes > device.gpu.max_allocation) {
    throw sdk::Failure(TENON_OUT_OF_MEMORY, "no piece of pinned memory can be larger than " +
                                                std::to_string(device.gpu.max_allocation) +
                                                " bytes");
  }
  *address = allocate_host(device.context.handle, bytes).release();
}

void release_pinned(TenonDevice* device, void* address) {
  Free{Device::of(device).context.handle}(address);
}

}  // namespace

const TenonAllocatorTable kAllocatorTable = {
    TENON_ALLOCATOR_TABLE_HEADER,
    .allocate = on_device<allocate>,
    .release = release,
    .upload = on_device<upload>,
    .download = on_device<download>,
    .copy = on_device<copy>,
    .memory_info = on_device<memory_info>,
    .copy_to_peer = on_device<copy_to_peer>,
    .allocate_pinned = on_device<allocate_pinned>,
    .release_pinned = release_pinned,
};

}  // namespace tenon::level_zero
