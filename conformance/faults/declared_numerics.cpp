// Plugins that compute otherwise than the oracle: as the contract or a declaration allows, or
// beyond.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tenon/sdk/dtypes.hpp>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

constexpr uint32_t kFunctions[] = {TENON_OP_POW,  TENON_OP_ATAN2, TENON_OP_EXP, TENON_OP_EXPM1,
                                   TENON_OP_LOG,  TENON_OP_LOG1P, TENON_OP_SIN, TENON_OP_COS,
                                   TENON_OP_TANH, TENON_OP_ERF,   TENON_OP_ERFC};

/// Changes every result of an op that is in this dtype.
void change_results(uint32_t op, uint32_t dtype, const std::function<double(double)>& change) {
  wrap(op, [=](Call call, Run right) {
    const TenonStatus status = right(call);
    for (size_t k = 0; k < call.output_count && status == TENON_OK; ++k) {
      const Elements result = out(call, k);
      for (int64_t i = 0; result.tensor.dtype == dtype && i < result.size; ++i) {
        result.set(i, change(result.get(i)));
      }
    }
    return status;
  });
}

/// Up or down, by the value's bits. Results such as exp(0) stay exact, as in every math library.
template <class T>
double off_by_two_ulps(double right) {
  const T towards = scrambled(std::bit_cast<uint64_t>(right)) % 2 == 0 ? INFINITY : -INFINITY;
  const T moved = std::nextafter(std::nextafter(static_cast<T>(right), towards), towards);
  return std::isnormal(moved) && std::isnormal(static_cast<T>(right)) && right != std::trunc(right)
             ? moved
             : right;
}

template <class T>
T pairwise_sum(const double* x, size_t count) {
  return count == 1
             ? static_cast<T>(*x)
             : pairwise_sum<T>(x, count / 2) + pairwise_sum<T>(x + count / 2, count - count / 2);
}

/// In float32: a reduction pairwise, and a scan one by one.
void sum_in_float32(Call call, const Numbers& x, Numbers& result) {
  if (call.attrs[1].as.i != TENON_COMBINE_SUM || !sdk::is_float(call.dtype) ||
      call.dtype == TENON_FLOAT64) {
    return;
  }
  if (call.op == TENON_OP_REDUCE) {
    result[0] = pairwise_sum<float>(x.data(), x.size());
    return;
  }
  float sum = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    result[i] = sum += static_cast<float>(x[i]);
  }
}

/// As a GPU does it: in rounds that each combine elements twice as far apart.
void combine_as_a_tree(Call call, const Numbers& x, Numbers& result) {
  const int64_t combiner = call.attrs[1].as.i;
  if (combiner > TENON_COMBINE_PROD || !sdk::is_float(call.dtype)) {
    return;
  }
  Numbers line = x;
  for (size_t distance = 1; distance < line.size(); distance *= 2) {
    for (size_t i = line.size(); i-- > distance;) {
      const double both = combiner == TENON_COMBINE_SUM ? line[i - distance] + line[i]
                                                        : line[i - distance] * line[i];
      line[i] = call.dtype == TENON_FLOAT64 ? both : static_cast<float>(both);
    }
  }
  std::copy(line.end() - std::ssize(result), line.end(), result.begin());
}

double fused_backwards(const Numbers& row, const Numbers& column) {
  float sum = 0;
  for (size_t i = row.size(); i-- > 0;) {
    sum = std::fma(static_cast<float>(row[i]), static_cast<float>(column[i]), sum);
  }
  return sum;
}

/// Only for dtypes up to float32.
void compute_differently() {
  for (const uint32_t op : kFunctions) {
    change_results(op, TENON_FLOAT32, off_by_two_ulps<float>);
  }
  rewrite_lines(TENON_OP_REDUCE, sum_in_float32);
  rewrite_lines(TENON_OP_SCAN, sum_in_float32);
  rewrite_products(TENON_OP_MATMUL, fused_backwards);
}

/// As CUDA's `pow`, which misses some powers of two.
void miss_exact_powers() {
  change_results(TENON_OP_POW, TENON_FLOAT64, [](double x) { return x * (1 - 0x1p-53); });
  change_results(TENON_OP_POW, TENON_FLOAT32, [](double x) { return x * (1 + 0x1p-23); });
}

/// Tensor cores take the weights as halves, which puts each term off as this does.
void round_terms_of_attention() {
  edit(TENON_OP_ATTENTION, [](Edited& call) {
    if (call.tensor(2).dtype == TENON_BFLOAT16) {
      call.change(2, [](double v) { return v * (1 + 0x1p-8 * (v > 0 ? 1 : -1)); });
    }
  });
}

void flush_in(uint32_t op) {
  edit(op, [](Edited& call) {
    for (size_t k = 0; k < static_cast<Call>(call).input_count; ++k) {
      call.change(k, [&](double x) { return flushed(x, call.tensor(k).dtype); });
    }
  });
  for (const uint32_t dtype : {TENON_FLOAT16, TENON_FLOAT32}) {
    change_results(op, dtype, [=](double x) { return flushed(x, dtype); });
  }
}

void flush_arithmetic() {
  declare(TENON_NUMERICS_FLUSHES_SUBNORMALS);
  for (const uint32_t op :
       {TENON_OP_MUL, TENON_OP_DIV, TENON_OP_LT, TENON_OP_EXP, TENON_OP_MATMUL, TENON_OP_SOFTMAX}) {
    flush_in(op);
  }
}

void approximate(uint32_t op, int bits) {
  declare(TENON_NUMERICS_APPROXIMATE_FUNCTIONS);
  change_results(op, TENON_FLOAT32, [=](double x) { return cut_to_bits(x, bits); });
}

void cut_factors(int bits) {
  edit(TENON_OP_MATMUL, [=](Edited& call) {
    for (size_t k = 0; k < 2 && call.tensor(k).dtype == TENON_FLOAT32; ++k) {
      call.change(k, [=](double x) { return cut_to_bits(x, bits); });
    }
  });
}

/// Lists the entry that cuts its factors before the exact one.
void add_reduced_entry(int bits) {
  cut_factors(bits);
  for (TenonKernel& kernel : broken().kernels) {
    kernel.flags |= kernel.op == TENON_OP_MATMUL ? TENON_KERNEL_REDUCED_PRECISION : 0;
  }
  broken().kernels.push_back(
      *std::ranges::find(good().kernels, uint32_t{TENON_OP_MATMUL}, &TenonKernel::op));
}

double dot_in_bfloat16(const Numbers& row, const Numbers& column) {
  return std::inner_product(
      row.begin(), row.end(), column.begin(), 0.0,
      [](double sum, double term) { return rounded_to_bits(sum + term, 8); }, std::multiplies());
}

TenonStatus upload_without_complaint(TenonDevice* device, TenonStream* stream, void* buffer,
                                     uint64_t offset, const void* source, uint64_t bytes) {
  good().allocator.upload(device, stream, buffer, offset, source, bytes);
  good().device.stream_synchronize(device, stream);
  return TENON_OK;
}

const Registration declared_numerics = {
    {.name = "different_arithmetic",
     .flags = "--dtype float32,bfloat16 --op "
              "exp,pow,tanh,erfc,reduce,scan,matmul,sigmoid,softmax,log_softmax,convolution,var,"
              "logsumexp,gelu_backward,gelu_tanh_backward,silu_backward",
     .base = "primitives",
     .kind = Kind::correct,
     .install = compute_differently},
    {.name = "inexact_powers_of_two",
     .flags = "--dtype float32,float64 --op frexp,ldexp",
     .base = "primitives",
     .kind = Kind::correct,
     .install = miss_exact_powers},
    {.name = "attention_rounds_its_terms",
     .flags = "--dtype float32 --op attention",
     .kind = Kind::correct,
     .install = round_terms_of_attention},
    {.name = "tree_scans",
     .flags = "--dtype float16,bfloat16,float32,float64 --op reduce,scan,prod,cumprod,cumsum",
     .base = "primitives",
     .kind = Kind::correct,
     .install =
         [] {
           rewrite_lines(TENON_OP_REDUCE, combine_as_a_tree);
           rewrite_lines(TENON_OP_SCAN, combine_as_a_tree);
         }},
    {.name = "declared_flushing",
     .flags = "--op mul,div,lt,exp,matmul,softmax --dtype float16,float32",
     .kind = Kind::correct,
     .install = flush_arithmetic},
    {.name = "declared_approximation",
     .flags = "--op div,sqrt,exp,sigmoid,softmax,adam_step,std --dtype float32",
     .base = "primitives",
     .kind = Kind::correct,
     .install =
         [] {
           for (const uint32_t op : {TENON_OP_DIV, TENON_OP_SQRT, TENON_OP_EXP}) {
             approximate(op, 17);
           }
         }},
    {.name = "declared_bfloat16_factors",
     .flags = "--op matmul,convolution,linear --dtype float32",
     .base = "primitives",
     .kind = Kind::correct,
     .install =
         [] {
           declare(TENON_NUMERICS_REDUCED_PRECISION);
           cut_factors(8);
         }},
    {.name = "declared_tf32_entry",
     .flags = "--op matmul --dtype float32",
     .kind = Kind::correct,
     .install = [] { add_reduced_entry(11); }},
    {.name = "flushing_moves_too",
     .flags = "--op gather --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           flush_arithmetic();
           flush_in(TENON_OP_GATHER);
         }},
    {.name = "flushing_normal_results",
     .flags = "--op mul --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           flush_arithmetic();
           change_results(TENON_OP_MUL, TENON_FLOAT32,
                          [](double x) { return std::abs(x) < 0x1p-125 ? 0 * x : x; });
         }},
    {.name = "approximation_of_12_bits",
     .flags = "--op exp --dtype float32",
     .message = "KERNEL-1",
     .install = [] { approximate(TENON_OP_EXP, 12); }},
    {.name = "approximate_sums_too",
     .flags = "--op reduce --dtype float32",
     .message = "KERNEL-1",
     .install = [] { approximate(TENON_OP_REDUCE, 17); }},
    {.name = "reduced_entry_of_8_bits",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-1",
     .install = [] { add_reduced_entry(8); }},
    {.name = "reduced_accumulator_too",
     .flags = "--op matmul --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           declare(TENON_NUMERICS_REDUCED_PRECISION);
           rewrite_products(TENON_OP_MATMUL, dot_in_bfloat16);
         }},
    {.name = "reduced_elementwise_too",
     .flags = "--op mul --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           declare(TENON_NUMERICS_REDUCED_PRECISION);
           change_results(TENON_OP_MUL, TENON_FLOAT32,
                          [](double x) { return rounded_to_bits(x, 20); });
         }},
    {.name = "narrowing_fill_is_silent",
     .flags = "--op fill --dtype int64",
     .message = "expected TENON_DOES_NOT_FIT",
     .install = [] { declare(TENON_NUMERICS_NARROW_INT64); }},
    {.name = "narrowing_scalar_is_silent",
     .flags = "--op lt --dtype int64",
     .message = "expected TENON_DOES_NOT_FIT",
     .install = [] { declare(TENON_NUMERICS_NARROW_INT64); }},
    {.name = "narrowing_upload_is_silent",
     .flags = "--op ALLOC-7",
     .message = "expected TENON_DOES_NOT_FIT",
     .base = "npu",
     .install = [] { broken().allocator.upload = upload_without_complaint; }},
};

}  // namespace
}  // namespace tenon::faults
