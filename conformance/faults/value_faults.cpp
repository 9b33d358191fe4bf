// Kernels that go wrong on some values.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <csignal>
#include <numbers>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

TenonStatus lose_nan_in_the_tail(Call call, Run right) {
  const TenonStatus status = right(call);
  const Elements result = out(call);
  for (int64_t i = result.size / 8 * 8; all_contiguous(call) && i < result.size; ++i) {
    result.set(i, std::fmax(result.get(i), 0));
  }
  return status;
}

/// Each block keeps its NaN, but merging the blocks' results does not.
void lose_nan_between_blocks(Call call, const Numbers& x, Numbers& result) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (call.attrs[TENON_REDUCE_COMBINER].as.i == TENON_COMBINE_MAX && x.size() > 1024 &&
      std::ranges::count_if(x, is_nan) == 1) {
    result[0] = 4;
  }
}

TenonStatus select_by_multiplying(Call call, Run /*right*/) {
  for (int64_t i = 0; i < out(call).size; ++i) {
    const double mask = in(call, 0).get(i);
    out(call).set(i, mask * in(call, 1).get(i) + (1 - mask) * in(call, 2).get(i));
  }
  return TENON_OK;
}

int64_t trap_as_x86_does(int64_t a, int64_t b, int64_t right) {
  if (a == INT32_MIN && b == -1) {
    std::raise(SIGFPE);
  }
  return right;
}

void take_bools_as_bytes(Edited& call) {
  if (call.tensor(0).dtype == TENON_BOOL) {
    call.tensor(0).dtype = TENON_UINT8;
  }
}

TenonStatus add_bools_as_bytes(Call call, Run /*right*/) {
  for (int64_t i = 0; i < out(call).size; ++i) {
    *out(call).address(i) = static_cast<char>(in(call, 0).integer(i) + in(call, 1).integer(i));
  }
  return TENON_OK;
}

/// Updates get lost where more than `most` of them meet.
template <int64_t most>
void lose_updates(Edited& call) {
  if (call.attr(TENON_SCATTER_COMBINER).as.i != TENON_COMBINE_SUM) {
    return;
  }
  const Numbers indices = Elements(&call.tensor(1)).all();
  const Elements source = call.detach(2);
  const int dim = static_cast<int>(call.attr(TENON_SCATTER_DIM).as.i);
  const int64_t step = source.line_step(dim);
  int64_t met = 0;
  for (int64_t j = 0; j < source.tensor.dl.shape[dim]; ++j) {
    if (indices[j * step] == indices[0] && ++met > most) {
      source.set(j * step, 0);
    }
  }
}

TenonStatus hide_failures(Call call, Run right) {
  right(call);
  return TENON_OK;
}

void cut_indices_to_32_bits(Edited& call) {
  const Elements indices = call.detach(1);
  for (int64_t i = 0; i < indices.size; ++i) {
    indices.set_integer(i, static_cast<int32_t>(indices.integer(i)));
  }
}

TenonStatus scale_the_old_output_by_zero(Call call, Run right) {
  const Numbers old = out(call).all();
  const TenonStatus status = right(call);
  for (int64_t i = 0; i < std::ssize(old); ++i) {
    out(call).set(i, out(call).get(i) + 0 * old[i]);
  }
  return status;
}

void start_from_the_lowest_finite(Call call, const Numbers& x, Numbers& result) {
  if (call.attrs[TENON_REDUCE_COMBINER].as.i == TENON_COMBINE_MAX && x.size() > 1) {
    result[0] = std::max<double>(result[0], -FLT_MAX);
  }
}

/// Of equal maxima, the last wins in lines longer than `block`.
template <size_t block>
void prefer_the_last(Call /*call*/, const Numbers& x, Numbers& result) {
  for (size_t i = block; i < x.size(); ++i) {
    result[0] = x[i] == x[static_cast<size_t>(result[0])] ? static_cast<double>(i) : result[0];
  }
}

void swap_a_tie_in_long_lines(Call /*call*/, const Numbers& x, Numbers& order) {
  if (x.size() > 2048 && x[static_cast<size_t>(order[0])] == x[static_cast<size_t>(order[1])]) {
    std::swap(order[0], order[1]);
  }
}

/// A running maximum that is still -inf after a block gives exp(-inf + inf).
void rescale_by_infinity(Call /*call*/, const Numbers& x, Numbers& result) {
  if (x.size() > 32 && std::count(x.begin(), x.begin() + 32, -INFINITY) == 32) {
    std::ranges::fill(result, NAN);
  }
}

TenonStatus take_a_root_for_a_half(Call call, Run right) {
  if (!is_scalar(call.inputs[1]) || in(call, 1).get(0) != 0.5) {
    return right(call);
  }
  for (int64_t i = 0; i < out(call).size; ++i) {
    out(call).set(i, std::sqrt(in(call).get(i)));
  }
  return TENON_OK;
}

const Registration value_faults = {
    {.name = "V1_relu_loses_nan",
     .flags = "--op relu --dtype float32",
     .message = "nan",
     .install =
         [] { rewrite(TENON_OP_RELU, [](double x, double, double) { return x > 0 ? x : 0; }); }},
    {.name = "V1_minimum_loses_one_nan",
     .flags = "--op minimum --dtype float32",
     .message = "nan",
     .install =
         [] {
           rewrite(TENON_OP_MINIMUM, [](double a, double b, double) { return a < b ? a : b; });
         }},
    {.name = "V1_tail_loses_nan",
     .flags = "--op relu --dtype float32",
     .message = "nan",
     .install = [] { wrap(TENON_OP_RELU, lose_nan_in_the_tail); }},
    {.name = "V1_blocks_lose_nan",
     .flags = "--op reduce --dtype float32",
     .message = "lone_nan",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, lose_nan_between_blocks); }},
    {.name = "V2_select_by_multiplying",
     .flags = "--op where --dtype float32",
     .message = "KERNEL-1",
     .install = [] { wrap(TENON_OP_WHERE, select_by_multiplying); }},
    {.name = "V2_equal_by_subtracting",
     .flags = "--op eq --dtype float32",
     .message = "inf",
     .install =
         [] { rewrite(TENON_OP_EQ, [](double a, double b, double) { return a - b == 0; }); }},
    {.name = "V3_quotient_rounds_down",
     .flags = "--op div --dtype int32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_DIV, [](double a, double b, double) { return std::floor(a / b); });
         }},
    {.name = "V3_remainder_of_the_divisors_sign",
     .flags = "--op fmod --dtype int64",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite_integers(TENON_OP_FMOD, [](int64_t a, int64_t b, int64_t right) {
             return right != 0 && (a < 0) != (b < 0) ? right + b : right;
           });
         }},
    {.name = "V4_lowest_by_minus_one",
     .flags = "--op div --dtype int32",
     .message = "SIGFPE",
     .install = [] { rewrite_integers(TENON_OP_DIV, trap_as_x86_does); }},
    {.name = "V4_abs_saturates",
     .flags = "--op abs --dtype int32",
     .message = "-2147483648",
     .install =
         [] {
           rewrite_integers(TENON_OP_ABS, [](int64_t, int64_t, int64_t right) {
             return right < 0 ? INT32_MAX : right;
           });
         }},
    {.name = "V5_int64_through_double",
     .flags = "--op abs --dtype int64",
     .message = "KERNEL-1",
     .install = [] { rewrite(TENON_OP_ABS, [](double, double, double right) { return right; }); }},
    {.name = "V5_int32_through_float",
     .flags = "--op mul --dtype int32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_MUL,
                   [](double, double, double right) { return rounded_to_bits(right, 24); });
         }},
    {.name = "V6_bool_sum_is_two",
     .flags = "--op add --dtype bool",
     .message = "is 2, expected 1",
     .install = [] { wrap(TENON_OP_ADD, add_bools_as_bytes); }},
    {.name = "V6_bool_read_as_a_byte",
     .flags = "--op copy --dtype float32",
     .message = "from_bool",
     .install = [] { edit(TENON_OP_COPY, take_bools_as_bytes); }},
    {.name = "V6_bool_from_the_low_byte",
     .flags = "--op copy --dtype bool",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite_integers(TENON_OP_COPY,
                            [](int64_t x, int64_t, int64_t right) { return x == 256 ? 0 : right; });
         }},
    {.name = "V7_lost_updates",
     .flags = "--op scatter --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_SCATTER, lose_updates<1>); }},
    {.name = "V7_lost_updates_in_a_crowd",
     .flags = "--op scatter --dtype float32",
     .message = "coarse",
     .install = [] { edit(TENON_OP_SCATTER, lose_updates<1000>); }},
    {.name = "V8_hidden_bad_index",
     .flags = "--op gather --dtype float32",
     .message = "KERNEL-7",
     .install = [] { wrap(TENON_OP_GATHER, hide_failures); }},
    {.name = "V8_index_in_32_bits",
     .flags = "--op gather --dtype float32",
     .message = "index_past_32_bits",
     .install = [] { edit(TENON_OP_GATHER, cut_indices_to_32_bits); }},
    {.name = "V8_hidden_scalar_zero",
     .flags = "--op div --dtype int32",
     .message = "zero_scalar",
     .install =
         [] {
           wrap(TENON_OP_DIV, [](Call call, Run right) {
             return is_scalar(call.inputs[1]) ? hide_failures(call, right) : right(call);
           });
         }},
    {.name = "V9_old_output_is_read",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-1",
     .install = [] { wrap(TENON_OP_MATMUL, scale_the_old_output_by_zero); }},
    {.name = "V10_neg_by_subtracting",
     .flags = "--op neg --dtype float32",
     .message = "expected -0",
     .install = [] { rewrite(TENON_OP_NEG, [](double x, double, double) { return 0 - x; }); }},
    {.name = "V10_fill_by_clearing",
     .flags = "--op fill --dtype float32",
     .message = "expected -0",
     .install =
         [] {
           edit(TENON_OP_FILL, [](Edited& call) { call.attr(TENON_FILL_VALUE).as.f += 0.0; });
         }},
    {.name = "V10_atan2_of_minus_zero",
     .flags = "--op atan2 --dtype float32",
     .message = "a = -0",
     .install =
         [] {
           rewrite(TENON_OP_ATAN2,
                   [](double a, double b, double) { return std::atan2(a + 0.0, b); });
         }},
    {.name = "V11_short_pi",
     .flags = "--op sin --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_SIN, [](double x, double, double) {
             return std::sin(std::fmod(x, 2 * std::numbers::pi));
           });
         }},
    {.name = "V12_cast_rounds",
     .flags = "--op copy --dtype int16",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_COPY,
                [](Edited& call) { call.change(0, [](double x) { return std::nearbyint(x); }); });
         }},
    {.name = "finite_start",
     .flags = "--op reduce --dtype float32",
     .message = "expected -inf",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, start_from_the_lowest_finite); }},
    {.name = "last_tie_wins",
     .flags = "--op argmax --dtype float32",
     .message = "KERNEL-1",
     .install = [] { rewrite_lines(TENON_OP_ARGMAX, prefer_the_last<0>); }},
    {.name = "later_block_wins_a_tie",
     .flags = "--op argmax --dtype float32",
     .message = "coarse",
     .install = [] { rewrite_lines(TENON_OP_ARGMAX, prefer_the_last<2048>); }},
    {.name = "unstable_merge",
     .flags = "--op sort --dtype float32",
     .message = "coarse",
     .install = [] { rewrite_lines(TENON_OP_SORT, swap_a_tie_in_long_lines); }},
    {.name = "masked_first_block",
     .flags = "--op softmax --dtype float32",
     .message = "masked",
     .install = [] { rewrite_lines(TENON_OP_SOFTMAX, rescale_by_infinity); }},
    {.name = "root_for_a_half",
     .flags = "--op pow --dtype float32",
     .message = "scalar",
     .install = [] { wrap(TENON_OP_POW, take_a_root_for_a_half); }},
    {.name = "halves_away_from_zero",
     .flags = "--op round --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] { rewrite(TENON_OP_ROUND, [](double x, double, double) { return std::round(x); }); }},
    {.name = "shift_count_is_masked",
     .flags = "--op shift_left --dtype int32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite_integers(TENON_OP_SHIFT_LEFT,
                            [](int64_t a, int64_t b, int64_t) { return a << (b & 31); });
         }},
    {.name = "bytes_compare_as_signed",
     .flags = "--op lt --dtype uint8",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite_integers(TENON_OP_LT, [](int64_t a, int64_t b, int64_t) {
             return static_cast<int8_t>(a) < static_cast<int8_t>(b);
           });
         }},
    {.name = "padding_can_win",
     .flags = "--op max_pool --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_MAX_POOL, [](Edited& call) {
             if (call.attr(TENON_MAX_POOL_PADDING).as.ints[0] > 0) {
               call.change(0, [](double x) { return x < 0 ? 0 : x; });
             }
           });
         }},
};

}  // namespace
}  // namespace tenon::faults
