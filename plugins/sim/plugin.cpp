// sim: a simulated GPU. Its tables, each entry a few lines over memory.hpp and stream.hpp.
#include <cstdio>
#include <cstring>

#include "collectives.hpp"
#include "device.hpp"
#include "fused.hpp"
#include "stream.hpp"
#include "swiglu.hpp"

namespace tenon::sim {
namespace {

using sdk::guarded;

// ---- Devices, streams and events

void count(int32_t* devices) { *devices = 2; }

void describe(int32_t index, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "Simulated GPU %d", index);
  info->flags = options.uncached != 0 ? TENON_DEVICE_UNCACHED : 0;
  info->alignment = kAlignment;
  info->max_allocation = uint64_t{2} << 30;
}

void open(int32_t index, TenonDevice** device) { *device = new TenonDevice{index}; }

void stream_create(TenonDevice* device, TenonStream** stream) {
  std::optional<uint64_t> seed;
  if (options.delay != 0) {
    seed = options.delay ^ (2 * device->streams_created++ + device->index) << 32;
  }
  *stream = new TenonStream(seed);
}

void stream_synchronize(TenonDevice*, TenonStream* stream) { stream->synchronize(); }

TenonStatus stream_query(TenonDevice*, TenonStream* stream) {
  return stream->is_idle() ? TENON_OK : TENON_NOT_READY;
}

void stream_wait_event(TenonDevice*, TenonStream* stream, TenonEvent* event) {
  stream->enqueue("stream_wait_event", [recording = event->latest()] { recording.wait(); });
}

void stream_callback(TenonDevice*, TenonStream* stream, void (*callback)(void*), void* argument) {
  stream->enqueue("stream_callback", [=] { callback(argument); });
}

void event_create(TenonDevice*, TenonEvent** event) { *event = new TenonEvent; }

void event_record(TenonDevice*, TenonEvent* event, TenonStream* stream) { event->record(*stream); }

TenonStatus event_query(TenonDevice*, TenonEvent* event) {
  const bool ready = event->latest().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return ready ? TENON_OK : TENON_NOT_READY;
}

void event_synchronize(TenonDevice*, TenonEvent* event) { event->latest().wait(); }

void event_elapsed(TenonDevice*, TenonEvent* start, TenonEvent* end, double* seconds) {
  *seconds = std::chrono::duration<double>(end->latest().get() - start->latest().get()).count();
}

constexpr TenonDeviceTable kDeviceTable = {
    TENON_DEVICE_TABLE_HEADER,
    .count = guarded<count>,
    .describe = guarded<describe>,
    .open = guarded<open>,
    .close = [](TenonDevice* device) { delete device; },
    .stream_create = guarded<stream_create>,
    .stream_destroy = [](TenonDevice*, TenonStream* stream) { delete stream; },
    .stream_synchronize = guarded<stream_synchronize>,
    .stream_wait_event = guarded<stream_wait_event>,
    .stream_callback = guarded<stream_callback>,
    .event_create = guarded<event_create>,
    .event_destroy = [](TenonDevice*, TenonEvent* event) { delete event; },
    .event_record = guarded<event_record>,
    .event_query = event_query,
    .event_synchronize = guarded<event_synchronize>,
    .event_elapsed = guarded<event_elapsed>,
    .stream_query = stream_query,
};

// ---- Memory

void allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  *buffer = device->memory.allocate(request->bytes);
}

void upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
            const void* source, uint64_t bytes) {
  const auto to = device->memory.find(buffer, offset, offset + bytes);
  stream->enqueue("upload", [=] { std::memcpy(to->bytes() + offset, source, bytes); });
}

void download(TenonDevice* device, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  const auto from = device->memory.find(buffer, offset, offset + bytes);
  stream->enqueue("download", [=] { std::memcpy(target, from->bytes() + offset, bytes); });
}

void copy_to_peer(TenonDevice* device, TenonStream* stream, TenonDevice* peer, void* target,
                  uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes) {
  const auto to = peer->memory.find(target, target_offset, target_offset + bytes);
  const auto from = device->memory.find(source, source_offset, source_offset + bytes);
  stream->enqueue("copy", [=] {
    std::memcpy(to->bytes() + target_offset, from->bytes() + source_offset, bytes);
  });
}

void copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
          void* source, uint64_t source_offset, uint64_t bytes) {
  copy_to_peer(device, stream, device, target, target_offset, source, source_offset, bytes);
}

void memory_info(TenonDevice* device, TenonMemoryInfo* info) {
  info->total_bytes = device->memory.total();
  info->free_bytes = device->memory.available();
}

void allocate_pinned(TenonDevice*, uint64_t bytes, void** address) {
  if (bytes > uint64_t{2} << 30) {
    throw sdk::Failure(TENON_OUT_OF_MEMORY, "at most 2 GiB can be pinned in one piece");
  }
  *address = operator new(bytes, std::align_val_t{kAlignment});
}

void release_pinned(TenonDevice*, void* address) {
  operator delete(address, std::align_val_t{kAlignment});
}

constexpr TenonAllocatorTable kAllocatorTable = {
    TENON_ALLOCATOR_TABLE_HEADER,
    .allocate = guarded<allocate>,
    .release = [](TenonDevice* device, void* buffer) { device->memory.release(buffer); },
    .upload = guarded<upload>,
    .download = guarded<download>,
    .copy = guarded<copy>,
    .memory_info = guarded<memory_info>,
    .copy_to_peer = guarded<copy_to_peer>,
    .allocate_pinned = guarded<allocate_pinned>,
    .release_pinned = release_pinned,
};

constexpr const TenonExtension* kExtensions[] = {&option_table.header, &vendor_op_table.header,
                                                 &compile_table.header, &collectives_table.header,
                                                 nullptr};

}  // namespace
}  // namespace tenon::sim

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  using namespace tenon::sim;
  static const TenonPlugin tables = {
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(kernels().size()),
      .name = "sim",
      .device = &kDeviceTable,
      .allocator = &kAllocatorTable,
      .kernels = kernels().data(),
      .version = TENON_SIM_VERSION,
      .extensions = kExtensions,
  };
  tenon::sdk::host = host;
  *plugin = &tables;
  return TENON_OK;
}
