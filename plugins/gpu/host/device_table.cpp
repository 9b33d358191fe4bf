// Devices, streams and events.
#include <atomic>
#include <cstdio>
#include <memory>
#include <string>

#include "base/status.hpp"
#include "host/event.hpp"
#include "host/tables.hpp"
#include "host/vendor.hpp"

namespace tenon::gpu {
namespace {

using sdk::guarded;

// ---- Devices

void count(int32_t* devices) {
  int found = 0;
  const Error error = GPU_API(GetDeviceCount)(&found);
  if (const char* reason = vendor::reason_for_no_devices(error)) {
    forget_error();
    throw sdk::Failure(TENON_FAILED,
                       std::string(reason) + " (" + GPU_API(GetErrorName)(error) + ")");
  }
  check(error, "GetDeviceCount");
  *devices = found;
}

vendor::Properties properties_of(int index) {
  vendor::Properties properties{};
  GPU_CALL(GetDeviceProperties, &properties, index);
  return properties;
}

void describe(int32_t index, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "%.127s", properties_of(index).name);
  info->alignment = 256;
  info->dl_device_type = vendor::kDeviceType;
}

void open(int32_t index, TenonDevice** device) {
  const vendor::Properties properties = properties_of(index);
  *device = new OpenDevice({.index = index,
                            .multiprocessors = properties.multiProcessorCount,
                            .max_shared_bytes = vendor::max_shared_bytes(properties),
                            .major = properties.major,
                            .minor = properties.minor,
                            .context = vendor::primary_context(index)});
}

/// The context stays: other libraries in the process share it.
void close(TenonDevice* device) {
  const std::unique_ptr<OpenDevice> closing(&OpenDevice::of(device));
  release_on(*device, [&] { closing->stream_memory.release(); });
}

// ---- Streams

struct OpenStream : TenonStream {
  static OpenStream& of(TenonStream* stream) { return *static_cast<OpenStream*>(stream); }

  StreamMemory memory{};
  std::mutex failure_mutex;
};

void stream_destroy(TenonDevice* device, TenonStream* stream) {
  const std::unique_ptr<OpenStream> ending(&OpenStream::of(stream));
  release_on(*device, [&] {
    if (ending->native != nullptr) {
      // Only what clears its counters can still be queued.
      const Error finished = GPU_API(StreamSynchronize)(ending->native);
      GPU_CALL(StreamDestroy, ending->native);
      check(finished, "StreamSynchronize");
    }
    OpenDevice::of(device).stream_memory.give_back(ending->memory);
  });
}

void stream_create(TenonDevice* device, TenonStream** result) {
  const DeviceScope scope(*device);
  const StreamMemory memory = OpenDevice::of(device).stream_memory.take();
  auto* stream = new OpenStream();
  stream->memory = memory;
  stream->arrivals = memory.counters;
  stream->failures = {memory.counters + kArrivalCounters, memory.mapped_record};
  *memory.record = {};
  try {
    // A blocking stream would wait for whatever another library puts on the default one.
    GPU_CALL(StreamCreateWithFlags, &stream->native, GPU_API(StreamNonBlocking));
    GPU_CALL(MemsetAsync, memory.counters, 0, StreamMemory::kDeviceBytes, stream->native);
  } catch (...) {
    stream_destroy(device, stream);
    throw;
  }
  *result = stream;
}

/// Throws what a kernel has reported, if anything, and clears it (STREAM-3).
void raise_failure(OpenStream& stream) {
  const std::lock_guard lock(stream.failure_mutex);
  const std::atomic_ref status(stream.memory.record->status);
  if (status.load(std::memory_order_acquire) == TENON_OK) {
    return;
  }
  const FailureRecord failure = *stream.memory.record;
  status.store(TENON_OK);
  GPU_CALL(MemsetAsync, stream.failures.claimed, 0, sizeof(uint32_t), stream.native);
  const std::string cause = failure.status == TENON_BAD_INDEX
                                ? "index " + std::to_string(failure.index) +
                                      " is out of range for size " + std::to_string(failure.size)
                                : "integer division by zero";
  throw sdk::Failure(failure.status, std::string(failure.op_name) + ": " + cause);
}

void stream_synchronize(TenonDevice* device, TenonStream* stream) {
  const DeviceScope scope(*device);
  const Error error = GPU_API(StreamSynchronize)(stream->native);
  if (!vendor::is_shutdown(error)) {
    check(error, "StreamSynchronize");
    raise_failure(OpenStream::of(stream));
  }
}

void stream_wait_event(TenonDevice* device, TenonStream* stream, TenonEvent* event) {
  const DeviceScope scope(*device);
  GPU_CALL(StreamWaitEvent, stream->native, event->latest().get(), 0);
}

/// Not LaunchHostFunc: CUDA drops such a function once the device is lost, and HIP 5.2 lacks it.
void stream_callback(TenonDevice* device, TenonStream* stream, void (*callback)(void*),
                     void* argument) {
  struct Callback {
    void (*function)(void*);
    void* argument;

    static void run(NativeStream, Error, void* address) {
      const std::unique_ptr<Callback> self(static_cast<Callback*>(address));
      self->function(self->argument);
    }
  };
  const DeviceScope scope(*device);
  auto* queued = new Callback{callback, argument};
  const Error error = GPU_API(StreamAddCallback)(stream->native, Callback::run, queued, 0);
  if (error != GPU_API(Success)) {
    delete queued;
    fail_with_error(error, "StreamAddCallback");
  }
}

// ---- Events

void event_create(TenonDevice* device, TenonEvent** event) {
  const DeviceScope scope(*device);
  *event = new TenonEvent;
}

void event_destroy(TenonDevice* device, TenonEvent* event) {
  std::unique_ptr<TenonEvent> ending(event);
  release_on(*device, [&] { ending.reset(); });
}

void event_record(TenonDevice* device, TenonEvent* event, TenonStream* stream) {
  const DeviceScope scope(*device);
  event->record(*stream);
}

Error progress_of(TenonEvent* event) { return GPU_API(EventQuery)(event->latest().get()); }
Error progress_of(TenonStream* stream) { return GPU_API(StreamQuery)(stream->native); }

template <class Work>
void ask(TenonDevice* device, Work* work, bool* ready) {
  const DeviceScope scope(*device);
  const Error error = progress_of(work);
  *ready = error != GPU_API(ErrorNotReady);
  if (*ready && !vendor::is_shutdown(error)) {
    check(error, "Query");
  } else {
    forget_error();
  }
}

template <class Work>
TenonStatus query(TenonDevice* device, Work* work) {
  bool ready = true;
  const TenonStatus status = guarded<ask<Work>>(device, work, &ready);
  return ready ? status : TENON_NOT_READY;
}

void event_synchronize(TenonDevice* device, TenonEvent* event) {
  const DeviceScope scope(*device);
  const Error error = GPU_API(EventSynchronize)(event->latest().get());
  if (!vendor::is_shutdown(error)) {
    check(error, "EventSynchronize");
  }
}

void event_elapsed(TenonDevice* device, TenonEvent* start, TenonEvent* end, double* seconds) {
  const DeviceScope scope(*device);
  float milliseconds = 0;
  GPU_CALL(EventElapsedTime, &milliseconds, start->latest().get(), end->latest().get());
  *seconds = milliseconds / 1e3;
}

}  // namespace

const TenonDeviceTable kDeviceTable = {
    TENON_DEVICE_TABLE_HEADER,
    .count = guarded<count>,
    .describe = guarded<describe>,
    .open = guarded<open>,
    .close = close,
    .stream_create = guarded<stream_create>,
    .stream_destroy = stream_destroy,
    .stream_synchronize = guarded<stream_synchronize>,
    .stream_wait_event = guarded<stream_wait_event>,
    .stream_callback = guarded<stream_callback>,
    .event_create = guarded<event_create>,
    .event_destroy = event_destroy,
    .event_record = guarded<event_record>,
    .event_query = query<TenonEvent>,
    .event_synchronize = guarded<event_synchronize>,
    .event_elapsed = guarded<event_elapsed>,
    .stream_query = query<TenonStream>,
};

}  // namespace tenon::gpu
