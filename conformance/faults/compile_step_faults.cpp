// Mistakes in the code that a plugin prints for a fused kernel's steps.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "faults/compile_tampering.hpp"

namespace tenon::faults {
namespace {

bool is_vector_loop(const EditedStep& step) {
  return step.kind == TENON_STEP_LOOP && (step.flags & TENON_LOOP_VECTOR) != 0;
}

void fused_tail_dropped(EditedStep& step, StepList&) {
  step.count -= is_vector_loop(step) && step.count > 8 ? step.count % 8 : 0;
}

void fused_tail_overrun(EditedStep& step, StepList&) {
  step.count += is_vector_loop(step) ? -step.count & 7 : 0;
}

void fused_steps_taken_as_dense(EditedStep& step, StepList&) {
  if (step.kind == TENON_STEP_LOAD && step.depth > 0) {
    step.own_strides.back() = std::min<int64_t>(step.own_strides.back(), 1);
  }
}

void fused_strides_in_30_bits(EditedStep& step, StepList&) {
  for (int64_t& stride : step.own_strides) {
    stride %= 1 << 30;
  }
}

void fused_constants_printed_short(EditedStep& step, StepList&) {
  if (step.kind == TENON_STEP_CONSTANT && step.dtype == TENON_FLOAT32) {
    char text[32];
    std::snprintf(text, sizeof text, "%.7g", step.value.as.f);
    step.value.as.f = std::strtof(text, nullptr);
  }
}

void fused_casts_through_float32(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_COPY) && step.dtype == TENON_FLOAT64) {
    step.args[0] = earlier.cast(step.args[0], TENON_FLOAT32);
  }
}

void fused_shifts_as_the_processor(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_SHIFT_LEFT) && step.dtype == TENON_INT32) {
    const int32_t mask = earlier.constant(step.dtype, 31);
    step.args[1] = earlier.apply(TENON_OP_BITWISE_AND, step.dtype, step.args[1], mask);
  }
}

void fused_maximum_by_comparing(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_MAXIMUM)) {
    const int32_t less = earlier.apply(TENON_OP_LT, TENON_BOOL, step.args[0], step.args[1]);
    become(step, TENON_OP_WHERE, less, step.args[1], step.args[0]);
  }
}

/// The two differ at -0 and at minus infinity.
void fused_root_for_a_half(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_POW) && earlier[step.args[1]].kind == TENON_STEP_CONSTANT &&
      earlier[step.args[1]].value.as.f == 0.5) {
    become(step, TENON_OP_SQRT, step.args[0]);
  }
}

/// A product of float32 values is exact in float64.
void fused_multiply_add(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_ADD) && step.dtype == TENON_FLOAT32 &&
      earlier[step.args[0]].is_apply(TENON_OP_MUL)) {
    const auto wide = [&](int32_t value) { return earlier.cast(value, TENON_FLOAT64); };
    const int32_t a = wide(earlier[step.args[0]].args[0]);
    const int32_t b = wide(earlier[step.args[0]].args[1]);
    const int32_t product = earlier.apply(TENON_OP_MUL, TENON_FLOAT64, a, b);
    become(step, TENON_OP_COPY,
           earlier.apply(TENON_OP_ADD, TENON_FLOAT64, product, wide(step.args[1])));
  }
}

template <int kBits>
void fused_exp_to_so_many_bits(EditedStep& step, StepList& earlier) {
  if (step.is_apply(TENON_OP_EXP) && step.dtype == TENON_FLOAT32) {
    const int32_t right = earlier.add(step);
    become(step, TENON_OP_MUL, right, earlier.constant(step.dtype, 1 - std::ldexp(1, -kBits)));
  }
}

bool is_float32_reduction(const EditedStep& step, uint32_t combiner) {
  return step.kind == TENON_STEP_REDUCE && step.op == combiner && step.dtype == TENON_FLOAT32;
}

void fused_max_skips_nan(EditedStep& step, StepList& earlier) {
  if (is_float32_reduction(step, TENON_COMBINE_MAX)) {
    const int32_t x = step.args[0];
    const int32_t is_number = earlier.apply(TENON_OP_EQ, TENON_BOOL, x, x);
    step.args[0] = earlier.apply(TENON_OP_WHERE, step.dtype, is_number, x,
                                 earlier.constant(step.dtype, -HUGE_VAL));
  }
}

void fused_max_from_the_lowest_number(EditedStep& step, StepList& earlier) {
  if (is_float32_reduction(step, TENON_COMBINE_MAX)) {
    const int32_t lowest = earlier.constant(step.dtype, -0x1.fffffep127);
    step.args[0] = earlier.apply(TENON_OP_MAXIMUM, step.dtype, step.args[0], lowest);
  }
}

void fused_terms_in_float16(EditedStep& step, StepList& earlier) {
  if (is_float32_reduction(step, TENON_COMBINE_SUM)) {
    step.args[0] = earlier.cast(earlier.cast(step.args[0], TENON_FLOAT16), TENON_FLOAT32);
  }
}

void fused_recalls_share_a_row(EditedStep& step, StepList& earlier) {
  for (const EditedStep& other : earlier.steps) {
    if (step.kind == TENON_STEP_RECALL && other.kind == step.kind && other.dtype == step.dtype) {
      step.args[0] = other.args[0];
    }
  }
}

/// As by a printer that inlines an expression without its parentheses.
void fused_argument_inlined(EditedStep& step, StepList& earlier) {
  const auto is_computed = [&](int32_t arg) {
    return arg >= 0 && earlier[arg].kind == TENON_STEP_APPLY && earlier[arg].args[1] >= 0 &&
           earlier[earlier[arg].args[1]].dtype == earlier[arg].dtype;
  };
  if (step.kind == TENON_STEP_APPLY && is_computed(step.args[1])) {
    step.args[1] = earlier[step.args[1]].args[1];
  }
}

void fused_position_within_a_row(EditedStep& step, StepList&) {
  if (step.kind == TENON_STEP_POSITION && step.depth > 1) {
    step.own_strides[0] = 0;
  }
}

/// As by a plugin whose tiles must divide a long loop.
void fused_long_tail_dropped(EditedStep& step, StepList&) {
  step.count -= step.kind == TENON_STEP_LOOP && step.count > 8192 ? step.count % 1024 : 0;
}

template <void (*change)(EditedStep&, StepList&)>
constexpr Fault in_steps(std::string_view name, std::string_view flags, std::string_view message,
                         std::string_view base = "sim") {
  return {name, flags, message, base, Kind::mistake, [] { rewrite_steps(change); }};
}

const Registration compile_step_faults = {
    in_steps<fused_tail_dropped>("fused_tail_dropped", "--case runtime.COMPILE_1.tails",
                                 "was not written"),
    in_steps<fused_tail_overrun>("fused_tail_overrun", "--case runtime.COMPILE_1.tails",
                                 "against KERNEL-3"),
    in_steps<fused_steps_taken_as_dense>("fused_stride_ignored", "--case runtime.COMPILE_1.strides",
                                         "at step"),
    in_steps<fused_constants_printed_short>(
        "fused_constants_short", "--case runtime.COMPILE_1.constants", "constants in float32"),
    in_steps<fused_casts_through_float32>("fused_casts_through_float32",
                                          "--case runtime.COMPILE_1.casts", "of copy"),
    in_steps<fused_shifts_as_the_processor>(
        "fused_shift_count_masked", "--case runtime.COMPILE_1.integer_ops", "of shift_left"),
    in_steps<fused_maximum_by_comparing>("fused_maximum_loses_nan",
                                         "--case runtime.COMPILE_1.float_ops", "expected nan"),
    in_steps<fused_exp_to_so_many_bits<16>>("fused_exp_undeclared",
                                            "--case runtime.COMPILE_1.float_ops", "of exp"),
    in_steps<fused_exp_to_so_many_bits<16>>("fused_exp_in_a_chain",
                                            "--case runtime.COMPILE_1.recall", "at step"),
    in_steps<fused_root_for_a_half>("fused_root_for_a_half", "--case runtime.COMPILE_1.powers",
                                    "of pow"),
    in_steps<fused_multiply_add>("fused_contraction", "--case runtime.COMPILE_1.uncontracted",
                                 "may not merge"),
    in_steps<fused_max_skips_nan>("fused_max_loses_nan", "--case runtime.COMPILE_1.reductions",
                                  "expected nan"),
    in_steps<fused_max_from_the_lowest_number>(
        "fused_max_starts_finite", "--case runtime.COMPILE_1.reductions", "expected -inf"),
    in_steps<fused_terms_in_float16>("fused_sum_in_float16", "--case runtime.COMPILE_1.reductions",
                                     "at step"),
    in_steps<fused_recalls_share_a_row>("fused_recalls_share_a_row",
                                        "--case runtime.COMPILE_1.recall", "at step"),
    in_steps<fused_argument_inlined>("fused_argument_inlined", "--case runtime.COMPILE_1.random",
                                     "random formula"),
    in_steps<fused_position_within_a_row>("fused_position_within_a_row",
                                          "--case runtime.COMPILE_1.random_many", "random formula"),
    in_steps<fused_long_tail_dropped>("fused_long_tail_dropped",
                                      "--case runtime.COMPILE_1.random_large", "random formula"),
    in_steps<fused_strides_in_30_bits>("fused_strides_in_30_bits", "--case runtime.COMPILE_1.far",
                                       "in the row", "cpu"),
    {.name = "fused_exp_as_declared",
     .flags = "--op COMPILE-1",
     .base = "sim",
     .kind = Kind::correct,
     .install =
         [] {
           declare(TENON_NUMERICS_APPROXIMATE_FUNCTIONS | TENON_NUMERICS_FLUSHES_SUBNORMALS |
                   TENON_NUMERICS_NARROW_INT64);
           rewrite_steps(fused_exp_to_so_many_bits<16>);
         }},
};

}  // namespace
}  // namespace tenon::faults
