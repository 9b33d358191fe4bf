// npu: a simulated tensor chip. Its tables, each entry a few lines over tiles.hpp and queue.hpp.
#include <tenon/extensions/options.h>

#include <cstdio>

#include "counters.h"
#include "device.hpp"
#include "tiles.hpp"

namespace tenon::npu {
namespace {

using sdk::Failure;
using sdk::guarded;
using sdk::Line;

constexpr uint64_t kMemory = uint64_t{8} << 30;

// ---- The device, its streams and events. It has neither callbacks nor a clock.

/// Many chips have multipliers for nothing wider than bfloat16.
int64_t has_bfloat16_factors;
constexpr TenonOption kOptions[] = {
    {TENON_OPTION("factors", TENON_OPTION_CHOICE, "float32",
                  "What the multipliers of matmul and convolution take"),
     .number = &has_bfloat16_factors, .choices = "float32|bfloat16"},
};
constexpr TenonOptionTable kOptionTable = {TENON_OPTION_TABLE(kOptions)};

int factor_digits() { return has_bfloat16_factors != 0 ? 8 : 24; }

void count(int32_t* devices) { *devices = 1; }

void describe(int32_t, TenonDeviceInfo* info) {
  std::snprintf(info->name, sizeof info->name, "Simulated NPU");
  info->flags = TENON_DEVICE_SHAPED_BUFFERS;
  info->dtypes = kDTypes;
  info->numerics = TENON_NUMERICS_FLUSHES_SUBNORMALS | TENON_NUMERICS_APPROXIMATE_FUNCTIONS |
                   TENON_NUMERICS_NARROW_INT64 | TENON_NUMERICS_OWN_GENERATOR |
                   (factor_digits() < 24 ? TENON_NUMERICS_REDUCED_PRECISION : 0);
}

void open(int32_t, TenonDevice** device) { *device = new TenonDevice{factor_digits()}; }

void stream_create(TenonDevice*, TenonStream** stream) { *stream = new TenonStream; }

void stream_synchronize(TenonDevice* device, TenonStream* stream) {
  device->queue.synchronize(*stream);
}

void stream_wait_event(TenonDevice* device, TenonStream* stream, TenonEvent* event) {
  device->queue.follow(*stream, event->last);
}

void event_create(TenonDevice*, TenonEvent** event) { *event = new TenonEvent; }

void event_record(TenonDevice*, TenonEvent* event, TenonStream* stream) {
  event->last = stream->last.load();
}

// A query submits the work too, or a program that polls would wait for ever (STREAM-1).
TenonStatus event_query(TenonDevice* device, TenonEvent* event) {
  return device->queue.submit(event->last) ? TENON_OK : TENON_NOT_READY;
}

void event_synchronize(TenonDevice* device, TenonEvent* event) { device->queue.wait(event->last); }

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
    .event_create = guarded<event_create>,
    .event_destroy = [](TenonDevice*, TenonEvent* event) { delete event; },
    .event_record = guarded<event_record>,
    .event_query = event_query,
    .event_synchronize = guarded<event_synchronize>,
};

// ---- Memory

void allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  if (request->rank == 0 || (kDTypes & TENON_DTYPE(request->dtype)) == 0) {
    throw Failure(TENON_FAILED, "a buffer needs a shape, and a dtype other than float64");
  }
  // Narrowing at most halves the size. Padding a larger request could overflow.
  if (request->bytes / 2 > kMemory) {
    throw Failure(TENON_OUT_OF_MEMORY, "the buffer is larger than the device's memory");
  }
  Format format(request->dtype, {request->shape, request->rank});
  const uint64_t bytes = format.bytes();
  try {
    const uint64_t used = device->used_bytes += bytes;
    if (used > kMemory) {
      throw Failure(TENON_OUT_OF_MEMORY,
                    "no room for " + std::to_string(bytes) + " bytes of padded tiles");
    }
    *buffer = new Buffer(std::move(format));
  } catch (...) {
    device->used_bytes -= bytes;
    throw;
  }
}

void release(TenonDevice* device, void* handle) {
  const std::unique_ptr<Buffer> buffer(static_cast<Buffer*>(handle));
  device->used_bytes -= buffer->format.bytes();
}

/// The elements that a copy names in bytes (ALLOC-7).
Line elements(void* buffer, uint64_t offset, uint64_t bytes) {
  const uint32_t dtype = static_cast<Buffer*>(buffer)->format.dtype;
  const int64_t size = sdk::element_size(dtype);
  if (offset % size != 0 || bytes % size != 0) {
    throw Failure(TENON_FAILED, "a copy names a part of an element");
  }
  const Line line{buffer, dtype, static_cast<int64_t>(offset / size), 1,
                  static_cast<int64_t>(bytes / size)};
  check(line);
  return line;
}

void upload(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
            const void* source, uint64_t bytes) {
  const Line to = elements(buffer, offset, bytes);
  device->queue.defer(*stream, "upload", [=] { store(to, source); });
}

void download(TenonDevice* device, TenonStream* stream, void* target, void* buffer, uint64_t offset,
              uint64_t bytes) {
  const Line from = elements(buffer, offset, bytes);
  device->queue.defer(*stream, "download", [=] { load(from, target); });
}

void copy(TenonDevice* device, TenonStream* stream, void* target, uint64_t target_offset,
          void* source, uint64_t source_offset, uint64_t bytes) {
  const Line to = elements(target, target_offset, bytes);
  const Line from = elements(source, source_offset, bytes);
  if (to.dtype != from.dtype) {
    throw Failure(TENON_FAILED, "a copy of bytes between buffers of different dtypes");
  }
  const Format& format = static_cast<Buffer*>(target)->format;
  if (to.size != format.numel || format.shape != static_cast<Buffer*>(source)->format.shape) {
    ++format_conversions;
  }
  device->queue.defer(*stream, "copy", [=] {
    int64_t piece[512];
    for (int64_t first = 0; first < to.size; first += std::ssize(piece)) {
      const int64_t length = std::min(std::ssize(piece), to.size - first);
      load(from.part(first, length), piece);
      store(to.part(first, length), piece);
    }
  });
}

void memory_info(TenonDevice* device, TenonMemoryInfo* info) {
  info->total_bytes = kMemory;
  info->free_bytes = kMemory - std::min(device->used_bytes.load(), kMemory);
}

constexpr TenonAllocatorTable kAllocatorTable = {
    TENON_ALLOCATOR_TABLE_HEADER,        .allocate = guarded<allocate>, .release = release,
    .upload = guarded<upload>,           .download = guarded<download>, .copy = guarded<copy>,
    .memory_info = guarded<memory_info>,
};

// ---- An extension

constexpr NpuCounters kCounters = {
    .header = {sizeof(NpuCounters), NPU_COUNTERS_VERSION, NPU_COUNTERS_NAME},
    .plans_prepared = [] { return plans_prepared.load(); },
    .format_conversions = [] { return format_conversions.load(); },
    .launches = [] { return launches.load(); },
    .executables_compiled = [] { return executables_compiled.load(); },
    .executables_released = [] { return executables_released.load(); },
    .ops_fused = [] { return ops_fused.load(); },
    .intermediate_bytes = [] { return intermediate_bytes.load(); },
};

constexpr const TenonExtension* kExtensions[] = {&kCounters.header, &kOptionTable.header,
                                                 &kGraphTable.header, nullptr};

}  // namespace
}  // namespace tenon::npu

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  using namespace tenon::npu;
  static const TenonPlugin tables = {
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(kernels().size()),
      .name = "npu",
      .device = &kDeviceTable,
      .allocator = &kAllocatorTable,
      .kernels = kernels().data(),
      .version = TENON_NPU_VERSION,
      .extensions = kExtensions,
  };
  tenon::sdk::host = host;
  *plugin = &tables;
  return TENON_OK;
}
