// Mistakes in how a plugin keeps and runs its fused kernels.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <span>
#include <thread>

#include "faults/compile_tampering.hpp"
#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

/// Hands out an earlier handle for a kernel that differs from its own in constants alone.
void key_fused_kernels_without_constants() {
  using Key = std::vector<int64_t>;
  static auto& known = *new std::map<Key, void*>;
  broken_compiler().release = nullptr;
  broken_compiler().compile = [](TenonDevice* device, uint32_t count,
                                 const TenonFusedKernel* const* kernels, void** handles) {
    const TenonStatus status = good_compiler().compile(device, count, kernels, handles);
    for (uint32_t i = 0; i < count; ++i) {
      Key key;
      for (const TenonStep* step : std::span(kernels[i]->steps, kernels[i]->step_count)) {
        key.insert(key.end(), {step->kind, step->dtype, step->op, step->operand, step->args[0],
                               step->args[1], step->count, step->offset});
        key.insert(key.end(), step->strides, step->strides + (step->strides ? step->depth : 0));
      }
      handles[i] = known.try_emplace(key, handles[i]).first->second;
    }
    return status;
  };
}

/// A handle keeps the host's description, to compile it when it first runs.
void compile_fused_kernels_late() {
  broken_compiler().release = nullptr;
  broken_compiler().compile = [](TenonDevice*, uint32_t count,
                                 const TenonFusedKernel* const* kernels, void** handles) {
    std::transform(kernels, kernels + count, handles, [](const TenonFusedKernel* kept) {
      return const_cast<TenonFusedKernel*>(kept);
    });
    return TenonStatus{TENON_OK};
  };
  broken_compiler().run = [](const TenonCall* given) {
    TenonCall call = *given;
    const auto* kept = static_cast<const TenonFusedKernel*>(call.plan);
    good_compiler().compile(call.device, 1, &kept, &call.plan);
    return good_compiler().run(&call);
  };
}

void unload_the_module_with_any_handle() {
  static std::atomic<bool> unloaded = false;
  broken_compiler().release = [](TenonDevice* device, void* handle) {
    unloaded = true;
    good_compiler().release(device, handle);
  };
  broken_compiler().run = [](const TenonCall* call) -> TenonStatus {
    return unloaded ? TENON_OK : good_compiler().run(call);
  };
}

/// Changes the byte offset of the last input.
template <uint64_t (*change)(uint64_t)>
TenonStatus run_fused_at_another_offset(const TenonCall* given) {
  TenonCall call = *given;
  std::vector<const TenonTensor*> inputs(call.inputs, call.inputs + call.input_count);
  TenonTensor last = *inputs.back();
  last.dl.byte_offset = change(last.dl.byte_offset);
  inputs.back() = &last;
  call.inputs = inputs.data();
  return good_compiler().run(&call);
}

uint64_t no_offset(uint64_t) { return 0; }
uint64_t aligned_down(uint64_t offset) { return offset / 16 * 16; }

/// One block of arguments serves every call.
TenonStatus run_fused_with_shared_arguments(const TenonCall* call) {
  static std::atomic<const TenonCall*> latest = nullptr;
  latest = call;
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return latest == call ? good_compiler().run(call) : TENON_OK;
}

template <TenonStatus (*run)(const TenonCall*)>
constexpr Fault in_run(std::string_view name, std::string_view flags, std::string_view message) {
  return {name, flags, message, "sim", Kind::mistake, [] { broken_compiler().run = run; }};
}

TenonStatus run_fused_twice(const TenonCall* call) {
  const TenonStatus status = good_compiler().run(call);
  return status == TENON_OK ? good_compiler().run(call) : status;
}

TenonStatus run_fused_on_the_default_stream(const TenonCall* call) {
  // It wins no race: only a stream that is held back is still busy after this.
  const auto is_busy = [&] { return good().device.stream_query(call->device, call->stream) != 0; };
  for (int turn = 0; turn < 1000 && is_busy(); ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return run_at_once(*call, [](const TenonCall& made) { return good_compiler().run(&made); });
}

TenonStatus run_fused_with_eight_operands(const TenonCall* call) {
  return call->input_count > 8 ? run_fused_at_another_offset<no_offset>(call)
                               : good_compiler().run(call);
}

/// It fails on any kernel beyond its offer.
void offer_few_fused_ops() {
  TenonCompileTable& table = broken_compiler();
  table.limits = [](TenonDevice*, TenonCompileLimits* limits) { limits->max_operands = 4; };
  table.supports = [](uint32_t op, uint32_t dtype) -> int32_t {
    return dtype == TENON_FLOAT32 &&
           (op == TENON_OP_COPY || op == TENON_OP_ADD || op == TENON_OP_MUL || op == TENON_OP_EXP);
  };
  rewrite_steps([](EditedStep& step, StepList&) {
    const bool has_value = step.kind > TENON_STEP_END && step.kind != TENON_STEP_STORE;
    const uint32_t op = step.kind == TENON_STEP_APPLY ? step.op : TENON_OP_COPY;
    if (step.kind == TENON_STEP_RECALL || step.operand >= 4 ||
        (has_value && broken_compiler().supports(op, step.dtype) == 0)) {
      std::abort();
    }
  });
}

const Registration compile_handle_faults = {
    in_run<run_fused_twice>("fused_tuned_on_its_operands", "--case runtime.COMPILE_1.in_place",
                            "an update"),
    in_run<run_fused_with_eight_operands>("fused_eight_operands", "--case runtime.COMPILE_2.limits",
                                          "the most operands"),
    {.name = "fused_key_without_constants",
     .flags = "--case runtime.COMPILE_2.siblings",
     .message = "differs from the first in a constant's last bit",
     .base = "sim",
     .install = key_fused_kernels_without_constants},
    {.name = "fused_compiled_late",
     .flags = "--case runtime.COMPILE_2.lifetimes",
     .message = "with the steps overwritten",
     .base = "sim",
     .install = compile_fused_kernels_late},
    {.name = "fused_module_unloaded_early",
     .flags = "--case runtime.COMPILE_2.lifetimes",
     .message = "other handles released",
     .base = "sim",
     .install = unload_the_module_with_any_handle},
    {.name = "fused_decline_without_a_reason",
     .flags = "--case runtime.COMPILE_2.limits",
     .message = "without a reason",
     .base = "sim",
     .install =
         [] { broken_compiler().compile = [](auto...) -> TenonStatus { return TENON_DECLINED; }; }},
    in_run<run_fused_at_another_offset<no_offset>>(
        "fused_offset_ignored", "--case runtime.COMPILE_3.offsets", "a read outside an operand"),
    in_run<run_fused_at_another_offset<aligned_down>>(
        "fused_aligned_loads", "--case runtime.COMPILE_3.offsets", "start at odd elements"),
    in_run<run_fused_on_the_default_stream>(
        "fused_on_the_default_stream", "--case runtime.COMPILE_3.streams", "on a stalled stream"),
    in_run<run_fused_with_shared_arguments>(
        "fused_shared_arguments", "--case runtime.COMPILE_3.threads", "on several threads"),
    {.name = "fused_with_the_least_offer",
     .flags = "--op COMPILE-1,COMPILE-2,COMPILE-3",
     .base = "sim",
     .kind = Kind::correct,
     .install = offer_few_fused_ops},
    {.name = "fused_without_a_compiler",
     .base = "sim",
     .kind = Kind::fixture,
     .install =
         [] {
           broken_compiler().compile = [](auto...) {
             return host().fail(TENON_DECLINED, "there is no compiler");
           };
         }},
    {.name = "fused_without_copy",
     .base = "sim",
     .kind = Kind::fixture,
     .install =
         [] {
           broken_compiler().supports = [](uint32_t op, uint32_t dtype) {
             return op == TENON_OP_COPY ? 0 : good_compiler().supports(op, dtype);
           };
         }},
    {.name = "fused_first_kernel_declined",
     .base = "sim",
     .kind = Kind::fixture,
     .install =
         [] {
           broken_compiler().compile = [](TenonDevice* device, uint32_t count,
                                          const TenonFusedKernel* const* kernels, void** handles) {
             return good_compiler().compile(device, count - 1, kernels + 1, handles + 1);
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
