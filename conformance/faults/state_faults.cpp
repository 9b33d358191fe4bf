// Kernels that ignore an option, or remember too much: in a cache of their own, or in a plan.
#include <unistd.h>
#include <atomic>
#include <map>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

void ignore_dilation(Edited& call) {
  static constexpr int64_t kOnes[] = {1, 1, 1};
  call.attr(TENON_CONVOLUTION_DILATION).as.ints = kOnes;
}

/// Every group reads the channels of the first.
void ignore_groups(Edited& call) {
  const Elements x = call.detach(0);
  const int64_t image = x.size / x.tensor.dl.shape[0];
  const int64_t group = image / call.attr(TENON_CONVOLUTION_GROUPS).as.i;
  for (int64_t i = 0; i < x.size; ++i) {
    x.set(i, x.get(i - i % image + i % group));
  }
}

using Key = std::vector<int64_t>;

Key shape_of(Call call) {
  return {call.inputs[0]->dl.shape, call.inputs[0]->dl.shape + call.inputs[0]->dl.ndim};
}
Key strides_of(Call call) {
  return {call.inputs[0]->dl.strides, call.inputs[0]->dl.strides + call.inputs[0]->dl.ndim};
}
Key count_of(Call call) { return {in(call).size}; }
Key dtype_of(Call call) { return {call.dtype}; }

/// Code is cached under `key`, although it is compiled for `needed`.
template <Key (*key)(Call), Key (*needed)(Call)>
bool finds_stale_code(Call call) {
  static auto* const cache = new std::map<Key, Key>;
  return cache->try_emplace(key(call), needed(call)).first->second != needed(call);
}

TenonStatus sum_in_a_varying_order(Call call, Run right) {
  static std::atomic<int> calls = 0;
  const TenonStatus status = right(call);
  if (const double sum = out(call).get(0); ++calls % 2 == 0 && sum != rounded_to_bits(sum, 20)) {
    *out(call).address(0) ^= 1;
  }
  return status;
}

TenonStatus take_the_workspace_for_zero(Call call, Run right) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  if (const TenonStatus status = call.workspace(&call, 4, &buffer, &offset); status != TENON_OK) {
    return status;
  }
  return wrong_if(static_cast<char*>(buffer)[offset] != 0, call, right);
}

struct Plan {
  int64_t inner = 0;
  void* buffer = nullptr;
  uint64_t offset = 0;
  double rate = 0;
  Numbers first_result;
  std::atomic<const TenonTensor*> scratch = nullptr;
  std::atomic<int> runs = 0;
};

Plan& plan_of(Call call) { return *static_cast<Plan*>(call.plan); }

TenonStatus make_plan(const TenonCall* call, void** plan) {
  const TenonTensor* first = call->inputs[0];
  *plan = new Plan{.inner = last_size(first),
                   .buffer = first->dl.data,
                   .offset = first->dl.byte_offset,
                   .rate = call->attr_count > 0 ? call->attrs[0].as.f : 0};
  return TENON_OK;
}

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

void with_plan(uint32_t op, const Wrapper& run,
               TenonStatus (*prepare)(const TenonCall*, void**) = make_plan) {
  wrap(op, run);
  for (TenonKernel& kernel : broken().kernels) {
    if (kernel.op == op) {
      kernel.prepare = prepare;
      if (prepare == make_plan) {
        kernel.release_plan = [](TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); };
      }
    }
  }
}

TenonStatus trust_the_inner_size(Call call, Run right) {
  return wrong_if(plan_of(call).inner != last_size(call.inputs[0]), call, right);
}

TenonStatus trust_the_buffer(Call call, Run right) {
  return wrong_if(plan_of(call).buffer != call.inputs[0]->dl.data, call, right);
}

TenonStatus trust_the_offset(Call call, Run right) {
  return wrong_if(plan_of(call).offset != call.inputs[0]->dl.byte_offset, call, right);
}

TenonStatus trust_the_rate(Call call, Run right) {
  Edited edited(call);
  edited.attr(TENON_SGD_STEP_LR).as.f = plan_of(call).rate;
  return right(edited);
}

TenonStatus keep_the_first_rate(Call call, Run right) {
  if (plan_of(call).runs++ == 0) {
    plan_of(call).rate = call.attrs[TENON_SGD_STEP_LR].as.f;
  }
  return trust_the_rate(call, right);
}

TenonStatus keep_the_first_result(Call call, Run right) {
  const TenonStatus status = right(call);
  Numbers& kept = plan_of(call).first_result;
  if (kept.empty()) {
    kept = out(call).all();
  }
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    out(call).set(i, kept[i]);
  }
  return status;
}

TenonStatus use_scratch_in_the_plan(Call call, Run right) {
  plan_of(call).scratch = call.outputs[0];
  usleep(2000);
  return wrong_if(plan_of(call).scratch != call.outputs[0], call, right);
}

const Registration state_faults = {
    {.name = "M1_bias_is_ignored",
     .flags = "--op matmul_bias --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_MATMUL_BIAS,
                [](Edited& call) { call.change(2, [](double) { return 0; }); });
         }},
    {.name = "M1_dampening_is_ignored",
     .flags = "--op sgd_momentum_step --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_SGD_MOMENTUM_STEP,
                [](Edited& call) { call.attr(TENON_SGD_MOMENTUM_STEP_DAMPENING).as.f = 0; });
         }},
    {.name = "M1_decay_is_never_decoupled",
     .flags = "--op adam_step --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_ADAM_STEP,
                [](Edited& call) { call.attr(TENON_ADAM_STEP_DECOUPLED).as.i = 0; });
         }},
    {.name = "M2_dilation_is_ignored",
     .flags = "--op convolution --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_CONVOLUTION, ignore_dilation); }},
    {.name = "M2_groups_are_ignored",
     .flags = "--op convolution --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_CONVOLUTION, ignore_groups); }},
    {.name = "M4_cache_without_strides",
     .flags = "--op add --dtype float32",
     .message = "KERNEL-1",
     .install = [] { spoil_if(TENON_OP_ADD, finds_stale_code<shape_of, strides_of>); }},
    {.name = "M4_cache_without_shape",
     .flags = "--op reduce --dtype float32",
     .message = "KERNEL-1",
     .install = [] { spoil_if(TENON_OP_REDUCE, finds_stale_code<count_of, shape_of>); }},
    {.name = "M4_cache_without_dtype",
     .flags = "--op add --dtype int32,float32",
     .message = "KERNEL-1",
     .install = [] { spoil_if(TENON_OP_ADD, finds_stale_code<shape_of, dtype_of>); }},
    {.name = "M5_offset_is_ignored",
     .flags = "--op random_bits",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_RANDOM_BITS,
                [](Edited& call) { call.attr(TENON_RANDOM_BITS_OFFSET).as.i = 0; });
         }},
    {.name = "M5_seed_in_32_bits",
     .flags = "--op random_bits",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_RANDOM_BITS,
                [](Edited& call) { call.attr(TENON_RANDOM_BITS_SEED).as.i &= UINT32_MAX; });
         }},
    {.name = "varying_order",
     .flags = "--op matmul --dtype float32",
     .message = "it gave other bits",
     .install = [] { wrap(TENON_OP_MATMUL, sum_in_a_varying_order); }},
    {.name = "workspace_taken_for_zero",
     .flags = "--op reduce --dtype float32",
     .message = "KERNEL-1",
     .install = [] { wrap(TENON_OP_REDUCE, take_the_workspace_for_zero); }},
    {.name = "write_and_decline",
     .flags = "--op neg --dtype float32",
     .message = "KERNEL-6",
     .install =
         [] {
           wrap(TENON_OP_NEG, [](Call call, Run right) {
             right(call);
             return host().fail(TENON_DECLINED, "too late");
           });
         }},
    {.name = "buffer_in_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-8: when the plan ran again",
     .install = [] { with_plan(TENON_OP_MATMUL, trust_the_buffer); }},
    {.name = "offset_in_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-8: when the plan ran again",
     .install = [] { with_plan(TENON_OP_MATMUL, trust_the_offset); }},
    {.name = "data_in_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-8: when the plan ran again",
     .install = [] { with_plan(TENON_OP_MATMUL, keep_the_first_result); }},
    {.name = "rate_in_plan",
     .flags = "--op sgd_step --dtype float32",
     .message = "KERNEL-1",
     .install = [] { with_plan(TENON_OP_SGD_STEP, trust_the_rate); }},
    {.name = "first_rate_in_plan",
     .flags = "--op sgd_step --dtype float32",
     .message = "KERNEL-8: when the plan ran again",
     .install = [] { with_plan(TENON_OP_SGD_STEP, keep_the_first_rate); }},
    {.name = "scratch_in_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-8: when one plan ran on two threads",
     .install = [] { with_plan(TENON_OP_MATMUL, use_scratch_in_the_plan); }},
    {.name = "only_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-8",
     .install = [] { with_plan(TENON_OP_MATMUL, trust_the_inner_size, overwrite_the_only_plan); }},
    {.name = "stale_plan",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-",
     .install = [] { with_plan(TENON_OP_MATMUL, trust_the_inner_size, find_plan_by_result); }},
    {.name = "good_plan",
     .flags = "--op matmul --dtype float32",
     .kind = Kind::correct,
     .install = [] { with_plan(TENON_OP_MATMUL, trust_the_inner_size); }},
    {.name = "worn_plan",
     .kind = Kind::fixture,
     .install =
         [] {
           with_plan(TENON_OP_MATMUL, [](Call call, Run right) {
             return wrong_if(++plan_of(call).runs > 1, call, right);
           });
         }},
};

}  // namespace
}  // namespace tenon::faults
