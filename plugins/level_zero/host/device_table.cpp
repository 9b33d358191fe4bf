// Devices, streams and events.
#include <cstdio>

#include "host/stream.hpp"

struct TenonEvent {
  explicit TenonEvent(const tenon::level_zero::Device& owner) : device(owner) {}

  /// Null if there was none.
  tenon::level_zero::SharedSignal latest_recording() {
    const std::lock_guard lock(mutex);
    return signal;
  }

  const tenon::level_zero::Device& device;
  std::mutex mutex;
  tenon::level_zero::SharedSignal signal;
};

namespace tenon::level_zero {
namespace {

using sdk::guarded;

void count(int32_t* devices) { *devices = static_cast<int32_t>(gpus().size()); }

void describe(int32_t index, TenonDeviceInfo* info) {
  const Gpu& gpu = gpus().at(index);
  std::snprintf(info->name, sizeof info->name, "%.127s", gpu.name.c_str());
  info->dtypes = TENON_DTYPES_ALL & ~(gpu.has_float64 ? 0 : TENON_DTYPE(TENON_FLOAT64));
  info->alignment = kAlignment;
  info->max_allocation = gpu.max_allocation;
  // Not kDLOneAPI: that promises memory of SYCL's default context, which this is not.
  info->dl_device_type = kDLExtDev;
  if (!gpu.keeps_subnormals) {
    info->numerics |= TENON_NUMERICS_FLUSHES_SUBNORMALS;
  }
  if (!gpu.rounds_division) {
    info->numerics |= TENON_NUMERICS_APPROXIMATE_FUNCTIONS;
  }
}

void open(int32_t index, TenonDevice** device) { *device = new Device(gpus().at(index)); }
void close(TenonDevice* device) { delete &Device::of(device); }

void stream_create(Device& device, TenonStream** stream) { *stream = new Stream(device); }
void stream_destroy(TenonDevice* /*device*/, TenonStream* stream) { delete &Stream::of(stream); }
void stream_synchronize(Device& /*device*/, TenonStream* stream) {
  Stream::of(stream).synchronize();
}

void stream_wait_event(Device& device, TenonStream* stream, TenonEvent* event) {
  // All devices of a context see its events.
  if (&event->device.context != &device.context) {
    throw sdk::Failure(TENON_DECLINED, "the event's device has another driver");
  }
  if (SharedSignal signal = event->latest_recording()) {
    Stream::of(stream).wait_for(std::move(signal));
  }
}

void stream_callback(Device& /*device*/, TenonStream* stream, void (*callback)(void*),
                     void* argument) {
  Stream::of(stream).callback(callback, argument);
}

void event_create(Device& device, TenonEvent** event) { *event = new TenonEvent(device); }
void event_destroy(TenonDevice* /*device*/, TenonEvent* event) { delete event; }

void event_record(Device& /*device*/, TenonEvent* event, TenonStream* stream) {
  SharedSignal signal = Stream::of(stream).record();
  const std::lock_guard lock(event->mutex);
  event->signal.swap(signal);
}

bool is_finished(TenonStream* stream) { return Stream::of(stream).is_idle(); }

bool is_finished(TenonEvent* event) {
  const SharedSignal signal = event->latest_recording();
  return !signal || signal->is_ready();
}

template <class Work>
void ask(Device& device, Work* work, bool* finished) {
  *finished = is_finished(work);
  if (!*finished) {
    device.look_for_hang();
  }
}

template <class Work>
TenonStatus query(TenonDevice* device, Work* work) {
  bool finished = false;
  const TenonStatus status = on_device<ask<Work>>(device, work, &finished);
  return status == TENON_OK && !finished ? TENON_NOT_READY : status;
}

void event_synchronize(Device& /*device*/, TenonEvent* event) {
  if (const SharedSignal signal = event->latest_recording()) {
    signal->wait();
  }
}

void event_elapsed(Device& device, TenonEvent* start, TenonEvent* end, double* seconds) {
  const SharedSignal first = start->latest_recording();
  const SharedSignal second = end->latest_recording();
  if (!first || !second) {
    throw sdk::Failure(TENON_FAILED, "an event that was never recorded has no time");
  }
  // The counter wraps around, so take the nearer way from one reading to the other.
  const uint32_t unused = 64 - device.gpu.timestamp_bits;
  const int64_t ticks =
      static_cast<int64_t>((*second->timestamp - *first->timestamp) << unused) >> unused;
  *seconds = static_cast<double>(ticks) / static_cast<double>(device.gpu.ticks_a_second);
}

}  // namespace

const TenonDeviceTable kDeviceTable = {
    TENON_DEVICE_TABLE_HEADER,
    .count = guarded<count>,
    .describe = guarded<describe>,
    .open = guarded<open>,
    .close = close,
    .stream_create = on_device<stream_create>,
    .stream_destroy = stream_destroy,
    .stream_synchronize = on_device<stream_synchronize>,
    .stream_wait_event = on_device<stream_wait_event>,
    .stream_callback = on_device<stream_callback>,
    .event_create = on_device<event_create>,
    .event_destroy = event_destroy,
    .event_record = on_device<event_record>,
    .event_query = query<TenonEvent>,
    .event_synchronize = on_device<event_synchronize>,
    .event_elapsed = on_device<event_elapsed>,
    .stream_query = query<TenonStream>,
};

}  // namespace tenon::level_zero
