/* A simulator with a clock of its own, which moves by 1 ns for each element of an add and each byte
 * of a copy. It has streams and events, though its work is done at once. TICKING_FAULT breaks it.
 */
#include <signal.h>

#include "tiny_device.h"

struct TenonEvent {
  double time;
};

static double now;

static int has_fault(const char* name) {
  const char* fault = getenv("TICKING_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static TenonStatus ticking_add(const TenonCall* call) {
  const int64_t elements = tenon_numel(call->outputs[0]);
  if (has_fault("crash") && elements < 1000) {
    raise(SIGKILL);
  }
  now += has_fault("stopped_clock") ? 0 : 1e-9 * (double)elements;
  add(call);
  if (has_fault("last_element")) {
    ((float*)tenon_data(call->outputs[0]))[elements - 1] += 1;
  }
  return TENON_OK;
}

static TenonStatus ticking_copy(TenonDevice* device, TenonStream* stream, void* to,
                                uint64_t to_offset, void* from, uint64_t from_offset,
                                uint64_t bytes) {
  now += 1e-9 * (double)bytes;
  return copy(device, stream, to, to_offset, from, from_offset, bytes);
}

static TenonStatus allocate_little(TenonDevice* device, const TenonAllocation* request,
                                   void** buffer) {
  return request->bytes >> 23 ? host->fail(TENON_OUT_OF_MEMORY, "the simulator has little memory")
                              : allocate(device, request, buffer);
}

static TenonStatus stream_create(TenonDevice* device, TenonStream** stream) {
  *stream = malloc(1);
  return TENON_OK;
}

static void stream_destroy(TenonDevice* device, TenonStream* stream) { free(stream); }

static TenonStatus stream_synchronize(TenonDevice* device, TenonStream* stream) { return TENON_OK; }

static TenonStatus stream_wait_event(TenonDevice* device, TenonStream* stream, TenonEvent* event) {
  return TENON_OK;
}

static TenonStatus event_create(TenonDevice* device, TenonEvent** event) {
  *event = calloc(1, sizeof **event);
  return TENON_OK;
}

static void event_destroy(TenonDevice* device, TenonEvent* event) { free(event); }

static TenonStatus event_record(TenonDevice* device, TenonEvent* event, TenonStream* stream) {
  event->time = now;
  return TENON_OK;
}

static TenonStatus event_is_ready(TenonDevice* device, TenonEvent* event) { return TENON_OK; }

static TenonStatus event_elapsed(TenonDevice* device, TenonEvent* start, TenonEvent* end,
                                 double* seconds) {
  *seconds = end->time - start->time;
  return TENON_OK;
}

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  host = services;
  tiny_add.run = ticking_add;
  tiny_allocator.allocate = allocate_little;
  tiny_allocator.copy = ticking_copy;
  tiny_device.stream_create = stream_create;
  tiny_device.stream_destroy = stream_destroy;
  tiny_device.stream_synchronize = stream_synchronize;
  tiny_device.stream_wait_event = stream_wait_event;
  tiny_device.event_create = event_create;
  tiny_device.event_destroy = event_destroy;
  tiny_device.event_record = event_record;
  tiny_device.event_query = event_is_ready;
  tiny_device.event_synchronize = event_is_ready;
  tiny_device.event_elapsed = event_elapsed;
  *plugin = &tiny_plugin;
  return TENON_OK;
}
