// A good plugin with one thing broken. FAULT_BASE is the good plugin's file, and FAULT names one of
// kFaults. Without FAULT, nothing is broken.
#include <dlfcn.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

struct Tables {
  TenonPlugin plugin;
  TenonDeviceTable device;
  TenonAllocatorTable allocator;
  std::vector<TenonKernel> kernels;
};
/// Never destroyed: the host calls a plugin from its own exit handlers.
Tables* tables;
TenonStatus (*good_run)(const TenonCall*);

void wrap(uint32_t op, TenonStatus (*run)(const TenonCall*)) {
  for (TenonKernel& kernel : tables->kernels) {
    if (kernel.op == op) {
      good_run = kernel.run;
      kernel.run = run;
    }
  }
}

/// Element `i` in row-major order.
template <class T>
T& at(const TenonTensor* tensor, int64_t i) {
  int64_t offset = 0;
  for (int32_t d = tensor->dl.ndim - 1; d >= 0; i /= tensor->dl.shape[d--]) {
    offset += i % tensor->dl.shape[d] * tensor->dl.strides[d];
  }
  return static_cast<T*>(tenon_data(tensor))[offset];
}

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

TenonStatus write_past_the_end(const TenonCall* call) {
  const TenonTensor* out = call->outputs[0];
  if ((out->flags & TENON_TENSOR_CONTIGUOUS) != 0 && tenon_numel(out) % 8 == 7) {
    static_cast<float*>(tenon_data(out))[tenon_numel(out)] = 0;
  }
  return good_run(call);
}

TenonStatus skip_the_last_element(const TenonCall* call) {
  auto& last = at<uint32_t>(call->outputs[0], tenon_numel(call->outputs[0]) - 1);
  const uint32_t before = last;
  const TenonStatus status = good_run(call);
  last = before;
  return status;
}

TenonStatus change_the_input(const TenonCall* call) {
  const TenonStatus status = good_run(call);
  if ((call->inputs[0]->flags & TENON_TENSOR_SCALAR) == 0) {
    at<uint32_t>(call->inputs[0], 0) ^= 1;
  }
  return status;
}

TenonStatus accumulate_in_bfloat16(const TenonCall* call) {
  if (call->attrs[TENON_REDUCE_COMBINER].as.i != TENON_COMBINE_SUM ||
      tenon_numel(call->outputs[0]) != 1) {
    return good_run(call);
  }
  uint16_t sum = 0;
  for (int64_t i = 0; i < tenon_numel(call->inputs[0]); ++i) {
    sum = to_bfloat16(from_bfloat16(sum) + from_bfloat16(at<uint16_t>(call->inputs[0], i)));
  }
  at<uint16_t>(call->outputs[0], 0) = sum;
  return TENON_OK;
}

TenonStatus truncate_to_bfloat16(const TenonCall* call) {
  if (call->inputs[0]->dtype != TENON_FLOAT32) {
    return good_run(call);
  }
  for (int64_t i = 0; i < tenon_numel(call->outputs[0]); ++i) {
    at<uint16_t>(call->outputs[0], i) = at<uint32_t>(call->inputs[0], i) >> 16;
  }
  return TENON_OK;
}

/// Changes the bits of every float32 result.
template <uint32_t (*change)(uint32_t)>
TenonStatus with_changed_bits(const TenonCall* call) {
  const TenonStatus status = good_run(call);
  for (int64_t i = 0; i < tenon_numel(call->outputs[0]); ++i) {
    auto& bits = at<uint32_t>(call->outputs[0], i);
    bits = change(bits);
  }
  return status;
}

uint32_t to_tf32(uint32_t bits) { return (bits + 0x1000) & ~0x1fffU; }

uint32_t two_ulps_down(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffffff;
  return magnitude > 2 && magnitude < 0x7f800000 ? bits - 2 : bits;
}

TenonStatus hide_bad_index(const TenonCall* call) {
  good_run(call);
  return TENON_OK;
}

bool has_17_elements(const TenonCall* call) { return tenon_numel(call->outputs[0]) == 17; }

TenonStatus crash(const TenonCall* call) {
  if (has_17_elements(call)) {
    std::abort();
  }
  return good_run(call);
}

TenonStatus hang(const TenonCall* call) {
  while (has_17_elements(call)) {
    pause();
  }
  return good_run(call);
}

TenonStatus chatter(const TenonCall* call) {
  std::puts("{\"outcome\": \"failed\"} 1 passed");
  return good_run(call);
}

TenonStatus shout(const TenonCall* call) {
  return call->host->fail(TENON_FAILED, "red \x1b[31m\xff\n");
}

TenonStatus decline(const TenonCall* call) { return call->host->fail(TENON_DECLINED, "not today"); }

TenonStatus write_and_decline(const TenonCall* call) {
  good_run(call);
  return decline(call);
}

struct Fault {
  std::string_view name;
  void (*install)();
};

constexpr Fault kFaults[] = {
    {"stray_write", [] { wrap(TENON_OP_NEG, write_past_the_end); }},
    {"unwritten_element", [] { wrap(TENON_OP_NEG, skip_the_last_element); }},
    {"changed_input", [] { wrap(TENON_OP_NEG, change_the_input); }},
    {"half_accumulation", [] { wrap(TENON_OP_REDUCE, accumulate_in_bfloat16); }},
    {"truncation", [] { wrap(TENON_OP_COPY, truncate_to_bfloat16); }},
    {"tf32", [] { wrap(TENON_OP_MATMUL, with_changed_bits<to_tf32>); }},
    {"two_ulps", [] { wrap(TENON_OP_EXP, with_changed_bits<two_ulps_down>); }},
    {"hidden_bad_index", [] { wrap(TENON_OP_GATHER, hide_bad_index); }},
    {"crash", [] { wrap(TENON_OP_NEG, crash); }},
    {"hang", [] { wrap(TENON_OP_NEG, hang); }},
    {"chatter", [] { wrap(TENON_OP_NEG, chatter); }},
    {"shout", [] { wrap(TENON_OP_NEG, shout); }},
    {"decline", [] { wrap(TENON_OP_NEG, decline); }},
    {"write_and_decline", [] { wrap(TENON_OP_NEG, write_and_decline); }},
    {"early_event",
     [] {
       tables->device.event_query = [](TenonDevice*, TenonEvent*) -> TenonStatus {
         return TENON_OK;
       };
     }},
    {"ignored_wait",
     [] {
       tables->device.stream_wait_event = [](TenonDevice*, TenonStream*,
                                             TenonEvent*) -> TenonStatus { return TENON_OK; };
     }},
    {"hanging_init", [] { pause(); }},
};

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  const char* base = std::getenv("FAULT_BASE");
  void* library = base != nullptr ? dlopen(base, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    return host->fail(TENON_FAILED, "FAULT_BASE names no plugin");
  }
  const auto init =
      reinterpret_cast<decltype(&tenon_plugin_init)>(dlsym(library, "tenon_plugin_init"));
  const TenonPlugin* good = nullptr;
  if (const TenonStatus status = init(host, &good); status != TENON_OK) {
    return status;
  }
  tables = new Tables{
      *good, *good->device, *good->allocator, {good->kernels, good->kernels + good->kernel_count}};
  tables->plugin.name = "faulty";
  tables->plugin.device = &tables->device;
  tables->plugin.allocator = &tables->allocator;
  tables->plugin.kernels = tables->kernels.data();
  const char* chosen = std::getenv("FAULT");
  for (const Fault& fault : kFaults) {
    if (chosen != nullptr && fault.name == chosen) {
      fault.install();
    }
  }
  *plugin = &tables->plugin;
  return TENON_OK;
}
