// Kernels that keep fewer bits, or less range, than the contract asks for.
#include <algorithm>
#include <cmath>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

template <int bits>
void sum_in_few_bits(Call call, const Numbers& x, Numbers& result) {
  double sum = 0;
  for (size_t i = 0; i < x.size() && call.attrs[1].as.i == TENON_COMBINE_SUM; ++i) {
    sum = rounded_to_bits(sum + x[i], bits);
    result[std::min(i, result.size() - 1)] = sum;
  }
}

double dot_in_float16(const Numbers& row, const Numbers& column) {
  double sum = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    sum = rounded_to_bits(sum + row[i] * column[i], 11);
  }
  return sum;
}

/// Exponentiates in T, without subtracting anything.
template <class T>
void plain_softmax(const Numbers& x, Numbers& result) {
  double sum = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    sum += result[i] = std::exp(static_cast<T>(x[i]));
  }
  std::ranges::for_each(result, [&](double& value) { value /= sum; });
}

template <class T>
void softmax_without_maximum(Call /*call*/, const Numbers& x, Numbers& result) {
  if (std::ranges::all_of(x, [](double value) { return std::isfinite(value); })) {
    plain_softmax<T>(x, result);
  }
}

void softmax_with_maximum_from_zero(Call /*call*/, const Numbers& x, Numbers& result) {
  if (std::ranges::all_of(x, [](double value) { return value < 0; })) {
    plain_softmax<float>(x, result);
  }
}

/// The variance is the mean of the squares, in float32, less the square of the mean.
TenonStatus variance_from_squares(Call call, Run right) {
  const TenonStatus status = right(call);
  const int64_t length = last_size(call.inputs[0]);
  for (int64_t row = 0; row < out(call, 2).size; ++row) {
    float squares = 0;
    for (int64_t i = row * length; i < (row + 1) * length; ++i) {
      squares += static_cast<float>(in(call).get(i) * in(call).get(i));
    }
    const auto mean = static_cast<float>(out(call, 1).get(row));
    const float variance = std::max(squares / static_cast<float>(length) - mean * mean, 0.0F);
    const double rstd = 1 / std::sqrt(variance + call.attrs[TENON_LAYER_NORM_EPS].as.f);
    for (int64_t i = row * length; call.inputs[2] == nullptr && i < (row + 1) * length; ++i) {
      out(call).set(i, out(call).get(i) / out(call, 2).get(row) * rstd);
    }
  }
  return status;
}

template <int bits>
void round_factors(Edited& call) {
  for (const size_t k : {0, 1}) {
    call.change(k, [](double x) { return rounded_to_bits(x, bits); });
  }
}

void flush_the_input(Edited& call) {
  call.change(0, [&](double x) { return flushed(x, call.tensor(0).dtype); });
}

double single(double x) { return static_cast<float>(x); }

const Registration precision_faults = {
    {.name = "P1_sum_in_bfloat16",
     .flags = "--op reduce --dtype bfloat16",
     .message = "KERNEL-1",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, sum_in_few_bits<8>); }},
    {.name = "P1_scan_in_float16",
     .flags = "--op scan --dtype float16",
     .message = "KERNEL-1",
     .install = [] { rewrite_lines(TENON_OP_SCAN, sum_in_few_bits<11>); }},
    {.name = "P1_product_in_float16",
     .flags = "--op matmul --dtype float16",
     .message = "KERNEL-1",
     .install = [] { rewrite_products(TENON_OP_MATMUL, dot_in_float16); }},
    {.name = "P2_bfloat16_by_cutting",
     .flags = "--op copy --dtype bfloat16",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_COPY, [](double x, double, double) { return cut_to_bits(x, 8); });
         }},
    {.name = "P3_variance_from_squares",
     .flags = "--op layer_norm --dtype float32",
     .message = "KERNEL-1",
     .install = [] { wrap(TENON_OP_LAYER_NORM, variance_from_squares); }},
    {.name = "P4_softmax_overflows",
     .flags = "--op softmax --dtype float32",
     .message = "large_mean",
     .install = [] { rewrite_lines(TENON_OP_SOFTMAX, softmax_without_maximum<float>); }},
    {.name = "P4_softmax_overflows_float64",
     .flags = "--op softmax --dtype float64",
     .message = "large_mean",
     .install = [] { rewrite_lines(TENON_OP_SOFTMAX, softmax_without_maximum<double>); }},
    {.name = "P4_maximum_starts_at_zero",
     .flags = "--op softmax --dtype float32",
     .message = "low_mean",
     .install = [] { rewrite_lines(TENON_OP_SOFTMAX, softmax_with_maximum_from_zero); }},
    {.name = "P5_tf32",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_MATMUL, round_factors<11>); }},
    {.name = "P5_tf32_when_large",
     .flags = "--op matmul --dtype float32",
     .message = "size64x64x64",
     .install =
         [] {
           edit(TENON_OP_MATMUL, [](Edited& call) {
             if (last_size(&call.tensor(0)) >= 64 && tenon_numel(&call.tensor(2)) >= 4096) {
               round_factors<11>(call);
             }
           });
         }},
    {.name = "P5_tf32_convolution",
     .flags = "--op convolution --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_CONVOLUTION, round_factors<11>); }},
    {.name = "P5_float64_as_float32",
     .flags = "--op matmul --dtype float64",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_MATMUL, round_factors<24>); }},
    {.name = "flushed_operand",
     .flags = "--op mul --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_MUL, flush_the_input); }},
    {.name = "flushed_sum",
     .flags = "--op reduce --dtype float32",
     .message = "tiny",
     .install =
         [] {
           edit(TENON_OP_REDUCE, [](Edited& call) {
             if (call.attr(TENON_REDUCE_COMBINER).as.i == TENON_COMBINE_SUM) {
               flush_the_input(call);
             }
           });
         }},
    {.name = "flushed_factor",
     .flags = "--op matmul --dtype float32",
     .message = "tiny",
     .install = [] { edit(TENON_OP_MATMUL, flush_the_input); }},
    {.name = "exp_of_18_bits",
     .flags = "--op exp --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_EXP,
                   [](double, double, double right) { return rounded_to_bits(right, 18); });
         }},
    {.name = "division_by_reciprocal",
     .flags = "--op div --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_DIV, [](double a, double b, double) { return a * single(1 / b); });
         }},
    {.name = "expm1_cancels",
     .flags = "--op expm1 --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_EXPM1,
                   [](double x, double, double right) { return x == 0 ? right : std::exp(x) - 1; });
         }},
    {.name = "log1p_cancels",
     .flags = "--op log1p --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           rewrite(TENON_OP_LOG1P,
                   [](double x, double, double right) { return x == 0 ? right : std::log(1 + x); });
         }},
    {.name = "erfc_cancels",
     .flags = "--op erfc --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] { rewrite(TENON_OP_ERFC, [](double x, double, double) { return 1 - std::erf(x); }); }},
    {.name = "sigmoid_overflows",
     .flags = "--op sigmoid --dtype float32",
     .message = "nan",
     .install =
         [] {
           rewrite(TENON_OP_SIGMOID, [](double x, double, double) {
             return single(std::exp(x)) / (1 + single(std::exp(x)));
           });
         }},
};

}  // namespace
}  // namespace tenon::faults
