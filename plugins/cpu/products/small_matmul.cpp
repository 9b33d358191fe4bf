// Products of matrices so small that a call into oneDNN would cost more than their arithmetic.
#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "kernels.hpp"
#include "simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/small_matmul.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// The most multiply-adds of vectors in a call, and in each matrix of a stack of any height.
constexpr int64_t max_steps = 1024;
constexpr int64_t max_steps_in_stack = 64;

// The most elements of an operand that has to be rearranged on the stack.
constexpr int64_t max_buffered = 1024;

template <class T>
struct Product {
  int64_t m;
  int64_t k;
  int64_t n;
  TileStrides a_strides;
  TileStrides b_strides;
  TileStrides out_strides;
  const T* bias;  // contiguous, or null

  // Several rows at once share their loads of `b`, and hide each other's latency.
  template <int rows, class Count>
  HWY_INLINE void block(const T* a, const T* b, int64_t b_pitch, T* out, int64_t out_pitch,
                        hn::Vec<Tag<T>> start, Count count) const {
    const Tag<T> d;
    hn::Vec<Tag<T>> sums[rows];
#pragma GCC unroll 4
    for (auto& sum : sums) {
      sum = start;
    }
    for (int64_t i = 0; i < k; ++i) {
      const auto b_row = load(d, b + i * b_pitch, count);
#pragma GCC unroll 4
      for (int r = 0; r < rows; ++r) {
        sums[r] =
            MulAdd(Set(d, widen(a[r * a_strides.row + i * a_strides.column])), b_row, sums[r]);
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < rows; ++r) {
      store(sums[r], out + r * out_pitch, count);
    }
  }

  // Rows of `b` and `out` are contiguous, and `b_pitch` and `out_pitch` apart.
  HWY_INLINE void by_rows(const T* a, const T* b, int64_t b_pitch, T* out,
                          int64_t out_pitch) const {
    const Tag<T> d;
    for (int64_t c = 0; c < n; c += lanes<T>) {
      const int64_t count = std::min(n - c, lanes<T>);
      const auto start = bias ? load(d, bias + c, count) : Zero(d);
      int64_t r = 0;
      for (; std::is_floating_point_v<T> && r + 4 <= m; r += 4) {
        block<4>(a + r * a_strides.row, b + c, b_pitch, out + r * out_pitch + c, out_pitch, start,
                 count);
      }
      for (; r < m; ++r) {
        block<1>(a + r * a_strides.row, b + c, b_pitch, out + r * out_pitch + c, out_pitch, start,
                 count);
      }
    }
  }

  HWY_NOINLINE void operator()(const T* a, const T* b, T* out) const {
    alignas(64) T b_buffer[max_buffered];
    alignas(64) T out_buffer[max_buffered];
    const bool buffers_b = b_strides.column != 1;
    const bool buffers_out = out_strides.column != 1;
    if (buffers_b) {
      move_tile(b_buffer, {n, 1}, b, b_strides, k, n, sizeof(T));
    }
    by_rows(a, buffers_b ? b_buffer : b, buffers_b ? n : b_strides.row,
            buffers_out ? out_buffer : out, buffers_out ? n : out_strides.row);
    if (buffers_out) {
      move_tile(out, out_strides, out_buffer, {n, 1}, m, n, sizeof(T));
    }
  }
};

HWY_INLINE TileStrides matrix_strides(const DLTensor& x) {
  const int last = x.ndim - 1;
  return {x.shape[last - 1] == 1 ? 1 : x.strides[last - 1],
          x.shape[last] == 1 ? 1 : x.strides[last]};
}

template <class T>
HWY_NOINLINE bool multiply_stack(const TenonCall& call, const Product<T>& product, int64_t steps) {
  const TenonTensor& a = *call.inputs[0];
  const TenonTensor& b = *call.inputs[1];
  const TenonTensor& out = *call.outputs[0];
  LoopNest stack;
  for (int d = out.dl.ndim - 3; d >= 0; --d) {
    stack.wrap({out.dl.shape[d], {a.dl.strides[d], b.dl.strides[d], out.dl.strides[d]}});
  }
  const int64_t count = stack.count();
  if (steps > max_steps_in_stack && count * steps > max_steps) {
    return false;
  }
  parallel_for(threads_for(count, count * steps * 16), count, [&](int, int64_t begin, int64_t end) {
    Cursor cursor(stack, begin);
    for (int64_t i = begin; i < end; ++i, cursor.advance()) {
      const Offsets& at = cursor.offsets();
      product(data_of<T>(a) + at[0], data_of<T>(b) + at[1], data_of<T>(out) + at[2]);
    }
  });
  return true;
}

template <class T>
bool multiply_if_small(const TenonCall& call) {
  const TenonTensor& a = *call.inputs[0];
  const TenonTensor& b = *call.inputs[1];
  const TenonTensor& out = *call.outputs[0];
  const int last = out.dl.ndim - 1;
  Product<T> product{out.dl.shape[last - 1], a.dl.shape[last],     out.dl.shape[last],
                     matrix_strides(a.dl),   matrix_strides(b.dl), matrix_strides(out.dl)};
  if (product.k > max_buffered || std::max(product.m, product.k) * product.n > max_buffered) {
    return false;
  }
  const int64_t steps = product.m * product.k * ((product.n + lanes<T> - 1) / lanes<T>);
  if (steps > max_steps) {
    return false;
  }
  if (last > 1) {
    return multiply_stack(call, product, steps);
  }
  alignas(64) T bias_buffer[max_buffered];
  if (call.op == TENON_OP_MATMUL_BIAS) {
    const TenonTensor& bias = *call.inputs[2];
    product.bias = gathered(data_of<T>(bias), bias.dl.strides[0], product.n, bias_buffer);
  }
  product(data_of<T>(a), data_of<T>(b), data_of<T>(out));
  return true;
}

TenonStatus run_small_matmul(const TenonCall* call) noexcept {
  bool done = false;
  with_dtype<numbers>(call->dtype, [&]<class T>(T) {
    done = multiply_if_small<std::conditional_t<std::is_same_v<T, int8_t>, uint8_t, T>>(*call);
  });
  return done ? TENON_OK : host->fail(TENON_DECLINED, "the next entry takes larger matrices");
}

}  // namespace

void add_small_matmul_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_MATMUL, numbers, run_small_matmul);
  add_kernel(kernels, TENON_OP_MATMUL_BIAS, floats, run_small_matmul);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_small_matmul_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_small_matmul_kernels)(kernels);
}
#endif
