// A good plugin with one thing broken. FAULT_BASE is the good plugin's file, and FAULT names one of
// kFaults. Without FAULT, nothing is broken.
#include <dlfcn.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cfloat>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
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

/// Gives every entry of matmul a plan.
void plan_matmul(TenonStatus (*prepare)(const TenonCall*, void**),
                 TenonStatus (*run)(const TenonCall*), void (*release)(TenonDevice*, void*)) {
  wrap(TENON_OP_MATMUL, run);
  for (TenonKernel& kernel : tables->kernels) {
    if (kernel.op == TENON_OP_MATMUL) {
      kernel.prepare = prepare;
      kernel.release_plan = release;
    }
  }
}

struct Plan {
  int64_t inner = 0;
  void* buffer = nullptr;
  std::vector<float> first_result;
  std::atomic<const TenonTensor*> scratch = nullptr;
  std::atomic<int> runs = 0;
};

Plan& plan_of(const TenonCall* call) { return *static_cast<Plan*>(call->plan); }

int64_t last_size(const TenonTensor* tensor) { return tensor->dl.shape[tensor->dl.ndim - 1]; }

TenonStatus make_plan(const TenonCall* call, void** plan) {
  *plan = new Plan{.inner = last_size(call->inputs[0]), .buffer = call->inputs[0]->dl.data};
  return TENON_OK;
}

void delete_plan(TenonDevice* /*device*/, void* plan) { delete static_cast<Plan*>(plan); }

TenonStatus overwrite_the_only_plan(const TenonCall* call, void** plan) {
  static auto* const only = new Plan;
  only->inner = last_size(call->inputs[0]);
  *plan = only;
  return TENON_OK;
}

/// Plans are kept by the size of the result, which says nothing of the inner size.
TenonStatus find_plan_by_result(const TenonCall* call, void** plan) {
  static auto* const plans = new std::map<int64_t, Plan>;
  const auto [found, is_new] = plans->try_emplace(tenon_numel(call->outputs[0]));
  found->second.inner = is_new ? last_size(call->inputs[0]) : found->second.inner;
  *plan = &found->second;
  return TENON_OK;
}

TenonStatus wrong_if(bool wrong, const TenonCall* call) {
  const TenonStatus status = good_run(call);
  if (wrong) {
    at<float>(call->outputs[0], 0) = 12345;
  }
  return status;
}

TenonStatus trust_the_inner_size(const TenonCall* call) {
  return wrong_if(plan_of(call).inner != last_size(call->inputs[0]), call);
}

TenonStatus trust_the_buffer(const TenonCall* call) {
  return wrong_if(plan_of(call).buffer != call->inputs[0]->dl.data, call);
}

TenonStatus keep_the_first_result(const TenonCall* call) {
  const TenonStatus status = good_run(call);
  std::vector<float>& kept = plan_of(call).first_result;
  for (int64_t i = 0; i < tenon_numel(call->outputs[0]); ++i) {
    if (i == std::ssize(kept)) {
      kept.push_back(at<float>(call->outputs[0], i));
    }
    at<float>(call->outputs[0], i) = kept[i];
  }
  return status;
}

TenonStatus use_scratch_in_the_plan(const TenonCall* call) {
  plan_of(call).scratch = call->outputs[0];
  usleep(2000);
  return wrong_if(plan_of(call).scratch != call->outputs[0], call);
}

TenonStatus wear_the_plan_out(const TenonCall* call) {
  return wrong_if(++plan_of(call).runs > 1, call);
}

TenonStatus fail_past_1024_columns(const TenonCall* call) {
  return wrong_if(last_size(call->outputs[0]) > 1024, call);
}

TenonStatus stop_at_2_to_the_20(const TenonCall* call) {
  return tenon_numel(call->outputs[0]) > 1 << 20 ? skip_the_last_element(call) : good_run(call);
}

TenonStatus start_from_the_lowest_finite(const TenonCall* call) {
  const TenonStatus status = good_run(call);
  if (call->attrs[TENON_REDUCE_COMBINER].as.i == TENON_COMBINE_MAX) {
    // Lines of one element, which may be -inf by chance, are only copied.
    const bool searches = tenon_numel(call->inputs[0]) > tenon_numel(call->outputs[0]);
    for (int64_t i = 0; searches && i < tenon_numel(call->outputs[0]); ++i) {
      auto& result = at<float>(call->outputs[0], i);
      result = std::max(result, -FLT_MAX);
    }
  }
  return status;
}

TenonStatus ignore_the_input_offset(const TenonCall* call) {
  const TenonStatus status = good_run(call);
  if ((call->inputs[0]->flags & TENON_TENSOR_SCALAR) == 0) {
    at<float>(call->outputs[0], 0) = -*static_cast<float*>(call->inputs[0]->dl.data);
  }
  return status;
}

TenonStatus ignore_the_output_offset(const TenonCall* call) {
  *static_cast<float*>(call->outputs[0]->dl.data) = 0;
  return good_run(call);
}

TenonStatus ignore_the_workspace_offset(const TenonCall* call) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  if (const TenonStatus status = call->workspace(call, 4, &buffer, &offset); status != TENON_OK) {
    return status;
  }
  *static_cast<float*>(buffer) = 0;
  return good_run(call);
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
    {"decline_reduce", [] { wrap(TENON_OP_REDUCE, decline); }},
    {"decline_copy", [] { wrap(TENON_OP_COPY, decline); }},
    {"decline_fill", [] { wrap(TENON_OP_FILL, decline); }},
    {"good_plan", [] { plan_matmul(make_plan, trust_the_inner_size, delete_plan); }},
    {"buffer_in_plan", [] { plan_matmul(make_plan, trust_the_buffer, delete_plan); }},
    {"data_in_plan", [] { plan_matmul(make_plan, keep_the_first_result, delete_plan); }},
    {"scratch_in_plan", [] { plan_matmul(make_plan, use_scratch_in_the_plan, delete_plan); }},
    {"worn_plan", [] { plan_matmul(make_plan, wear_the_plan_out, delete_plan); }},
    {"only_plan", [] { plan_matmul(overwrite_the_only_plan, trust_the_inner_size, nullptr); }},
    {"stale_plan", [] { plan_matmul(find_plan_by_result, trust_the_inner_size, nullptr); }},
    {"wide_matrix", [] { wrap(TENON_OP_MATMUL, fail_past_1024_columns); }},
    {"short_grid", [] { wrap(TENON_OP_NEG, stop_at_2_to_the_20); }},
    {"finite_start", [] { wrap(TENON_OP_REDUCE, start_from_the_lowest_finite); }},
    {"input_offset", [] { wrap(TENON_OP_NEG, ignore_the_input_offset); }},
    {"output_offset", [] { wrap(TENON_OP_NEG, ignore_the_output_offset); }},
    {"workspace_offset", [] { wrap(TENON_OP_NEG, ignore_the_workspace_offset); }},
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
