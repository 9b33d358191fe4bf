// A plugin in C++: two asynchronous devices, with every optional function of the device and
// allocator tables, and collectives. It is one translation unit, which halves its time to compile.
#include <malloc.h>

#include <cstdio>
#include <future>

#include "collectives.hpp"
#include "kernels.hpp"

using Clock = std::chrono::steady_clock;

struct TenonDevice {
  std::atomic<uint64_t> used_bytes = 0;
};

struct TenonEvent {
  using Recording = std::shared_future<Clock::time_point>;

  /// Not valid before the first recording.
  Recording latest() {
    const std::scoped_lock lock(mutex);
    return recording;
  }

  std::mutex mutex;
  Recording recording;
};

namespace queued {
namespace {

using sdk::guarded;

constexpr uint64_t kMemory = uint64_t{1} << 32;

void count(int32_t* devices) { *devices = 2; }

void describe(int32_t index, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "Queued device %d", index);
  info->dtypes = kNumbers;
  info->dl_device_type = kDLExtDev;
}

void open_device(int32_t, TenonDevice** device) { *device = new TenonDevice; }

void stream_create(TenonDevice*, TenonStream** stream) { *stream = new TenonStream; }

void stream_synchronize(TenonDevice*, TenonStream* stream) { stream->synchronize(); }

void wait_for(const TenonEvent::Recording& recording) {
  if (recording.valid()) {
    recording.wait();
  }
}

void stream_wait_event(TenonDevice*, TenonStream* stream, TenonEvent* event) {
  stream->enqueue("a wait", [recording = event->latest()] { wait_for(recording); });
}

void stream_callback(TenonDevice*, TenonStream* stream, void (*callback)(void*), void* argument) {
  stream->enqueue("a callback", [=] { callback(argument); });
}

TenonStatus stream_query(TenonDevice*, TenonStream* stream) {
  return stream->is_idle() ? TENON_OK : TENON_NOT_READY;
}

void event_create(TenonDevice*, TenonEvent** event) { *event = new TenonEvent; }

void event_record(TenonDevice*, TenonEvent* event, TenonStream* stream) {
  const auto reached = std::make_shared<std::promise<Clock::time_point>>();
  const std::scoped_lock lock(event->mutex);
  event->recording = reached->get_future();
  stream->enqueue("a recording", [reached] { reached->set_value(Clock::now()); });
}

TenonStatus event_query(TenonDevice*, TenonEvent* event) {
  const TenonEvent::Recording latest = event->latest();
  return !latest.valid() || latest.wait_for(Clock::duration(0)) == std::future_status::ready
             ? TENON_OK
             : TENON_NOT_READY;
}

void event_synchronize(TenonDevice*, TenonEvent* event) { wait_for(event->latest()); }

void event_elapsed(TenonDevice*, TenonEvent* start, TenonEvent* end, double* seconds) {
  *seconds = std::chrono::duration<double>(end->latest().get() - start->latest().get()).count();
}

constexpr TenonDeviceTable kDeviceTable = {
    TENON_DEVICE_TABLE_HEADER,
    .count = guarded<count>,
    .describe = guarded<describe>,
    .open = guarded<open_device>,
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

void allocate_pinned(TenonDevice*, uint64_t bytes, void** address) {
  if (bytes > kMemory || posix_memalign(address, 64, bytes) != 0) {
    throw std::bad_alloc();
  }
}

void allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  allocate_pinned(device, request->bytes, buffer);
  device->used_bytes += malloc_usable_size(*buffer);
}

void release(TenonDevice* device, void* buffer) {
  device->used_bytes -= malloc_usable_size(buffer);
  std::free(buffer);
}

void upload(TenonDevice*, TenonStream* stream, void* buffer, uint64_t offset, const void* source,
            uint64_t bytes) {
  stream->enqueue("a copy",
                  [=] { std::memcpy(static_cast<char*>(buffer) + offset, source, bytes); });
}

void download(TenonDevice* device, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  upload(device, stream, target, 0, static_cast<char*>(buffer) + offset, bytes);
}

void copy_bytes(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
                void* source, uint64_t source_offset, uint64_t bytes) {
  upload(device, stream, target, target_offset, static_cast<char*>(source) + source_offset, bytes);
}

void copy_to_peer(TenonDevice* device, TenonStream* stream, TenonDevice*, void* target,
                  uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes) {
  copy_bytes(device, stream, target, target_offset, source, source_offset, bytes);
}

void memory_info(TenonDevice* device, TenonMemoryInfo* info) {
  info->total_bytes = kMemory;
  info->free_bytes = kMemory - std::min<uint64_t>(device->used_bytes, kMemory);
}

constexpr TenonAllocatorTable kAllocatorTable = {
    TENON_ALLOCATOR_TABLE_HEADER,
    .allocate = guarded<allocate>,
    .release = release,
    .upload = guarded<upload>,
    .download = guarded<download>,
    .copy = guarded<copy_bytes>,
    .memory_info = guarded<memory_info>,
    .copy_to_peer = guarded<copy_to_peer>,
    .allocate_pinned = guarded<allocate_pinned>,
    .release_pinned = [](TenonDevice*, void* address) { std::free(address); },
};

constexpr const TenonExtension* kExtensions[] = {&kCollectives.header, nullptr};

constexpr TenonPlugin kPlugin = {
    TENON_PLUGIN_HEADER,     .kernel_count = std::size(kKernels), .name = "queued",
    .device = &kDeviceTable, .allocator = &kAllocatorTable,       .kernels = kKernels,
    .version = "1.0",        .extensions = kExtensions,
};

}  // namespace
}  // namespace queued

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  tenon::sdk::host = host;
  *plugin = &queued::kPlugin;
  return TENON_OK;
}
