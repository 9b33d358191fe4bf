// sim, with a different fault in the collectives of each of several kinds and dtypes.
// With CROSSED=waits or CROSSED=declines it has none, and is only unusual.
#include <dlfcn.h>
#include <tenon/extensions/collectives.h>

#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

TenonPlugin tables;
TenonCollectivesTable sound;

TenonStatus copy_element(const TenonCollective& call, const TenonTensor& to, uint64_t offset,
                         const TenonTensor& from) {
  return tables.allocator->copy(call.device, call.stream, to.dl.data, to.dl.byte_offset + offset,
                                from.dl.data, from.dl.byte_offset, from.dl.dtype.bits / 8);
}

TenonStatus run_with_faults(const TenonCollective* given) {
  TenonCollective call = *given;
  TenonTensor input = *call.input;
  call.input = &input;
  const auto is = [&](uint32_t kind, uint32_t dtype) {
    return call.kind == kind && call.dtype == dtype;
  };
  if (is(TENON_COLLECTIVE_ALL_REDUCE, TENON_INT32) && call.reduction == TENON_REDUCTION_MAX) {
    call.reduction = TENON_REDUCTION_MIN;
  } else if (is(TENON_COLLECTIVE_ALL_REDUCE, TENON_BFLOAT16) &&
             call.reduction == TENON_REDUCTION_AVERAGE) {
    call.reduction = TENON_REDUCTION_SUM;
  } else if (is(TENON_COLLECTIVE_ALL_REDUCE, TENON_BOOL)) {
    call.dtype = TENON_UINT8;
  } else if (is(TENON_COLLECTIVE_BROADCAST, TENON_INT16)) {
    call.root = 0;
  } else if (is(TENON_COLLECTIVE_ALL_GATHER, TENON_FLOAT16)) {
    input.dl.byte_offset = 0;
  } else if (is(TENON_COLLECTIVE_ALL_GATHER, TENON_INT64)) {
    return tables.device->stream_synchronize(call.device, call.stream);
  } else if (is(TENON_COLLECTIVE_BROADCAST, TENON_FLOAT32)) {
    tables.device->stream_create(call.device, &call.stream);
    sound.run(&call);
    const TenonStatus status = tables.device->stream_synchronize(call.device, call.stream);
    tables.device->stream_destroy(call.device, call.stream);
    return status;
  }
  const TenonStatus status = sound.run(&call);
  const int64_t past_end = tenon_numel(call.output) * call.output->dl.dtype.bits / 8;
  if (is(TENON_COLLECTIVE_REDUCE_SCATTER, TENON_FLOAT64) &&
      call.output->dl.byte_offset + past_end < call.output->buffer_bytes) {
    return copy_element(call, *call.output, past_end, input);
  }
  return is(TENON_COLLECTIVE_ALL_TO_ALL, TENON_FLOAT64) ? copy_element(call, input, 8, *call.output)
                                                        : status;
}

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  void* const sim = dlopen(SIM_PLUGIN, RTLD_NOW);
  if (sim == nullptr) {
    return host->fail(TENON_FAILED, dlerror());
  }
  reinterpret_cast<decltype(&tenon_plugin_init)>(dlsym(sim, "tenon_plugin_init"))(host, plugin);
  tables = **plugin;
  static TenonCollectivesTable faulty;
  static std::vector<const TenonExtension*> extensions;
  for (const auto* entry = tables.extensions; *entry != nullptr; ++entry) {
    const bool is_replaced = (*entry)->name == std::string_view(TENON_COLLECTIVES_NAME);
    if (is_replaced) {
      faulty = sound = *reinterpret_cast<const TenonCollectivesTable*>(*entry);
    }
    extensions.push_back(is_replaced ? &faulty.header : *entry);
  }
  extensions.push_back(nullptr);
  faulty.run = run_with_faults;
  faulty.abort = [](TenonDevice*, TenonCommunicator*) {};
  const char* const chosen = std::getenv("CROSSED");
  const std::string_view mode = chosen == nullptr ? "" : chosen;
  if (mode == "waits") {
    faulty = sound;
    faulty.run = [](const TenonCollective* call) {
      const TenonStatus status = sound.run(call);
      return status == TENON_OK ? tables.device->stream_synchronize(call->device, call->stream)
                                : status;
    };
  } else if (mode == "declines") {
    faulty.connect = [](TenonDevice*, const TenonRendezvous*, TenonCommunicator**) -> TenonStatus {
      return TENON_DECLINED;
    };
  }
  tables.name = "crossed";
  tables.extensions = extensions.data();
  *plugin = &tables;
  return TENON_OK;
}
