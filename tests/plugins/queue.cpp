// Two correct asynchronous devices with 64 MiB each that the host cannot address, and no float64.
// They run the primitives. A handle, stream or event of the wrong device fails the call.
#include <cstdio>
#include <cstring>

#include "opaque_device.hpp"
#include "queue_stream.hpp"
#include "queued_call.hpp"

namespace fixture {
namespace {

constexpr TenonDTypes dtypes = TENON_DTYPES_ALL & ~TENON_DTYPE(TENON_FLOAT64);

template <class Handle>
Handle& of(TenonDevice* device, Handle* handle) {
  require(handle != nullptr && handle->device() == device,
          "a stream or an event is NULL or belongs to another device");
  return *handle;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): require has thrown
}

// Queues the task that `make_task` returns.
TenonStatus enqueue(TenonDevice* device, TenonStream* stream, auto make_task) {
  return guarded([&] {
    of(device, stream).push(make_task());
    return TENON_OK;
  });
}

bool is_ready(const Recording& recording) {
  return !recording.valid() ||
         recording.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void wait(const Recording& recording) {
  if (recording.valid()) {
    recording.wait();
  }
}

TenonStatus describe(int32_t index, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "Asynchronous test device %d", index);
  info->dtypes = dtypes;
  return TENON_OK;
}

TenonStatus stream_create(TenonDevice* device, TenonStream** stream) {
  return guarded([&] {
    *stream = new TenonStream(device);
    ++counts.streams;
    return TENON_OK;
  });
}

void stream_destroy(TenonDevice*, TenonStream* stream) {
  delete stream;
  --counts.streams;
}

TenonStatus stream_synchronize(TenonDevice* device, TenonStream* stream) {
  return guarded([&]() -> TenonStatus {
    ++counts.stream_synchronize_calls;
    const Failure failure = of(device, stream).synchronize();
    return failure.status == TENON_OK ? TENON_OK
                                      : host->fail(failure.status, failure.message.c_str());
  });
}

TenonStatus stream_wait_event(TenonDevice* device, TenonStream* stream, TenonEvent* event) {
  return enqueue(device, stream,
                 [&] { return [recording = of(device, event).latest()] { wait(recording); }; });
}

TenonStatus stream_callback(TenonDevice* device, TenonStream* stream, void (*callback)(void*),
                            void* argument) {
  return enqueue(device, stream, [&] { return [=] { callback(argument); }; });
}

TenonStatus event_create(TenonDevice* device, TenonEvent** event) {
  return guarded([&] {
    *event = new TenonEvent(device);
    ++counts.events;
    return TENON_OK;
  });
}

void event_destroy(TenonDevice*, TenonEvent* event) {
  delete event;
  --counts.events;
}

TenonStatus event_record(TenonDevice* device, TenonEvent* event, TenonStream* stream) {
  return guarded([&] {
    of(device, event).record(of(device, stream));
    return TENON_OK;
  });
}

TenonStatus event_query(TenonDevice* device, TenonEvent* event) {
  return guarded([&] { return is_ready(of(device, event).latest()) ? TENON_OK : TENON_NOT_READY; });
}

TenonStatus event_synchronize(TenonDevice* device, TenonEvent* event) {
  return guarded([&] {
    wait(of(device, event).latest());
    return TENON_OK;
  });
}

TenonStatus event_elapsed(TenonDevice* device, TenonEvent* start, TenonEvent* end,
                          double* seconds) {
  return guarded([&] {
    const Recording from = of(device, start).latest();
    const Recording to = of(device, end).latest();
    require(from.valid() && to.valid() && is_ready(from) && is_ready(to),
            "an event was never recorded or is not ready");
    *seconds = std::chrono::duration<double>(to.get() - from.get()).count();
    return TENON_OK;
  });
}

TenonStatus upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
                   const void* source, uint64_t bytes) {
  return enqueue(device, stream, [&] {
    const auto to = device->resolve(buffer, offset, bytes);
    return [=] { std::memcpy(to.get(), source, bytes); };
  });
}

TenonStatus download(TenonDevice* device, TenonStream* stream, void* target, void* buffer,
                     uint64_t offset, uint64_t bytes) {
  return enqueue(device, stream, [&] {
    const auto from = device->resolve(buffer, offset, bytes);
    return [=] { std::memcpy(target, from.get(), bytes); };
  });
}

TenonStatus copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
                 void* source, uint64_t source_offset, uint64_t bytes) {
  return enqueue(device, stream, [&] {
    const auto to = device->resolve(target, target_offset, bytes);
    const auto from = device->resolve(source, source_offset, bytes);
    return [=] { std::memcpy(to.get(), from.get(), bytes); };
  });
}

TenonStatus memory_info(TenonDevice* device, TenonMemoryInfo* info) {
  device->describe_memory(info);
  return TENON_OK;
}

TenonStatus run(const TenonCall* call) {
  TenonStream* stream = call->stream;
  return enqueue(call->device, stream, [&] {
    const auto* reference = static_cast<const TenonKernel*>(call->user_data);
    const auto queued = std::make_shared<QueuedCall>(*call);
    return [=] { stream->report(queued->run(*reference)); };
  });
}

constexpr TenonDeviceTable device_table{
    TENON_DEVICE_TABLE_HEADER,
    .count = count<2>,
    .describe = describe,
    .open = open<64 << 20>,
    .close = close,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait_event = stream_wait_event,
    .stream_callback = stream_callback,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
};

constexpr TenonAllocatorTable allocator_table{
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate,
    .release = release,           .upload = upload,
    .download = download,         .copy = copy,
    .memory_info = memory_info,
};

TenonPlugin make_plugin() {
  auto* kernels = new TenonKernel[primitives().size()];
  std::ranges::transform(primitives(), kernels, [](const TenonKernel& reference) {
    TenonKernel kernel = reference;
    kernel.dtypes &= dtypes;
    kernel.run = run;
    kernel.user_data = const_cast<TenonKernel*>(&reference);
    return kernel;
  });
  return {
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(primitives().size()),
      .name = "queue",
      .device = &device_table,
      .allocator = &allocator_table,
      .kernels = kernels,
      .extensions = extensions,
  };
}

}  // namespace
}  // namespace fixture

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  fixture::host = host;
  return fixture::guarded([&] {
    static const TenonPlugin tables = fixture::make_plugin();
    *plugin = &tables;
    return TENON_OK;
  });
}
