#include "products/thin_matmul.hpp"

#include "base/threads.hpp"
#include "base/view.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/thin_matmul.cpp"
#include <hwy/foreach_target.h>

#include "lines/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t most_rows = 4;
constexpr int64_t prefetch_bytes = 4096;

// Unless `prefetches`, `column` is in cache.
template <class T>
HWY_INLINE float dot(const float* row, const T* column, int64_t depth, bool prefetches) {
  const Tag<T> d;
  constexpr int64_t n = lanes<T>;
  float total = 0;
  for (int64_t k = 0; k < depth;) {
    const int64_t end = std::min(depth, k + fold_run<T>);
    hn::Vec<Tag<T>> sums[4] = {Zero(d), Zero(d), Zero(d), Zero(d)};
    for (; k + 4 * n <= end; k += 4 * n) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        if (prefetches && i * n * sizeof(T) % 64 == 0) {
          prefetch(column + k + i * n, prefetch_bytes);
        }
        sums[i] = MulAdd(load(d, row + k + i * n), load(d, column + k + i * n), sums[i]);
      }
    }
    for (; k < end; k += n) {
      const int64_t count = std::min(n, end - k);
      sums[0] = MulAdd(load(d, row + k, count), load(d, column + k, count), sums[0]);
    }
    total += fold_lanes<TENON_COMBINE_SUM>(Add(Add(sums[0], sums[1]), Add(sums[2], sums[3])));
  }
  return total;
}

template <class T>
HWY_FLATTEN void multiply_columns(const TenonCall& call, const View& a, int64_t begin,
                                  int64_t end) {
  const View b = *call.inputs[1];
  const View out = *call.outputs[0];
  const TenonTensor* bias = call.op == TENON_OP_MATMUL_BIAS ? call.inputs[2] : nullptr;
  const int64_t depth = a.dims[1].size;
  for (int64_t j = begin; j < end; ++j) {
    const T* column = reinterpret_cast<const T*>(b.data) + j * b.dims[1].stride;
    const float start = bias ? widen(data_of<T>(*bias)[j * bias->dl.strides[0]]) : 0;
    for (int64_t i = 0; i < a.dims[0].size; ++i) {
      const float sum =
          dot(reinterpret_cast<const float*>(a.data) + i * depth, column, depth, i == 0);
      reinterpret_cast<T*>(out.data)[i * out.dims[0].stride + j * out.dims[1].stride] =
          narrow<T>(bias ? start + sum : sum);
    }
  }
}

}  // namespace

void multiply_thin(const TenonCall& call) {
  const View a = contiguous(call, *call.inputs[0], TENON_FLOAT32);
  const int64_t columns = call.inputs[1]->dl.shape[1];
  with_dtype<computed_in_float>(call.dtype, [&]<class T>(T) {
    parallel_for(
        threads_for(columns, columns * a.numel() / 2), columns,
        [&](int, int64_t begin, int64_t end) { multiply_columns<T>(call, a, begin, end); });
  });
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
bool tenon_cpu::is_thin(const TenonCall& call) {
  constexpr int64_t least_depth = 64;
  const DLTensor& b = call.inputs[1]->dl;
  return (computed_in_float & TENON_DTYPE(call.dtype)) != 0 && b.ndim == 2 && b.strides[0] == 1 &&
         b.shape[0] >= least_depth && call.inputs[0]->dl.shape[0] <= HWY_NAMESPACE::most_rows;
}

void tenon_cpu::multiply_thin(const TenonCall& call) { TENON_CPU_FOR_ISA(multiply_thin)(call); }
#endif
