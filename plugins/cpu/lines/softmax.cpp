// softmax, log_softmax and their backward ops.
#include <cmath>

#include "kernels.hpp"
#include "lines/lines.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lines/softmax.cpp"
#include <hwy/foreach_target.h>

#include "lines/fold-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// out[i] = f(in[i]...)
template <class Out, class F, class... In>
HWY_INLINE void transform(int64_t size, Out* out, const F& f, const In*... in) {
  for_each_vector<Out>(size, [&](int64_t i, auto count) {
    store(f(load(Tag<Out>(), in + i, count)...), out + i, count);
  });
}

template <class T>
HWY_INLINE Wide<T> sum(const T* x, int64_t size) {
  return fold<TENON_COMBINE_SUM>(x, 1, size);
}

// A line with NaN or +inf, or only -inf, has a NaN in x - max, which the sum spreads.
template <class T>
HWY_FLATTEN void forward(const TenonCall& call, void* const* lines, int64_t size, void* scratch) {
  const Tag<T> d;
  const T* x = static_cast<const T*>(lines[0]);
  T* out = static_cast<T*>(lines[1]);
  Wide<T>* exps = static_cast<Wide<T>*>(scratch);
  const auto max = Set(d, fold<TENON_COMBINE_MAX>(x, 1, size));
  for_each_vector<T>(size, [&](int64_t i, auto count) {
    // Memory would be idle during the arithmetic. The next line is likely to follow this one.
    prefetch(x + i, size * sizeof(T));
    prefetch(out + i, 0);
    store(exp(Sub(load(d, x + i, count), max)), exps + i, count);
  });
  const Wide<T> total = sum(exps, size);
  if (call.op == TENON_OP_SOFTMAX) {
    const auto scale = Set(d, 1 / total);
    transform(size, out, [&](auto e) { return Mul(e, scale); }, exps);
  } else {
    const auto log_total = Set(d, std::log(total));
    transform(size, out, [&](auto v) { return Sub(Sub(v, max), log_total); }, x);
  }
}

template <class T>
HWY_FLATTEN void backward(const TenonCall& call, void* const* lines, int64_t size, void* scratch) {
  const Tag<T> d;
  const T* grad = static_cast<const T*>(lines[0]);
  const T* result = static_cast<const T*>(lines[1]);
  T* out = static_cast<T*>(lines[2]);
  if (call.op == TENON_OP_SOFTMAX_BACKWARD) {
    Wide<T>* products = static_cast<Wide<T>*>(scratch);
    transform(size, products, [](auto g, auto y) { return Mul(g, y); }, grad, result);
    const auto total = Set(d, sum(products, size));
    transform(size, out, [&](auto g, auto y) { return Mul(y, Sub(g, total)); }, grad, result);
  } else {
    const auto total = Set(d, sum(grad, size));
    transform(size, out, [&](auto g, auto y) { return NegMulAdd(exp(y), total, g); }, grad, result);
  }
}

void run_softmax(const TenonCall& call) {
  with_dtype<floats>(call.dtype, [&]<class T>(T) {
    for_each_line(call, call.attrs[TENON_SOFTMAX_DIM].as.i,
                  call.input_count == 1 ? forward<T> : backward<T>, sizeof(Wide<T>), 5);
  });
}

}  // namespace

void add_softmax_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_SOFTMAX, TENON_OP_LOG_SOFTMAX, TENON_OP_SOFTMAX_BACKWARD,
                            TENON_OP_LOG_SOFTMAX_BACKWARD}) {
    add_kernel(kernels, op, floats, guarded<run_softmax>);
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_softmax_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_softmax_kernels)(kernels);
}
#endif
