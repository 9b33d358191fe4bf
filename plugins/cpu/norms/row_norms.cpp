// layer_norm, rms_norm and their backward ops, for contiguous operands. A row is read several
// times, from the cache after the first.
#include <cmath>

#include "base/caches.hpp"
#include "base/threads.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norms/row_norms.cpp"
#include <hwy/foreach_target.h>

#include "norms/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

template <class T>
const T* optional_input(const TenonCall& call, uint32_t index) {
  return index < call.input_count && call.inputs[index] ? data_of<T>(*call.inputs[index]) : nullptr;
}

int64_t row_length(const TenonCall& call) {
  const DLTensor& first = call.inputs[0]->dl;
  return first.shape[first.ndim - 1];
}

template <class T>
HWY_FLATTEN void forward_rows(const TenonCall& call, int64_t begin, int64_t end) {
  using W = Wide<T>;
  const Tag<T> d;
  const bool centres = call.op == TENON_OP_LAYER_NORM;
  const double eps = call.attrs[centres ? TENON_LAYER_NORM_EPS : TENON_RMS_NORM_EPS].as.f;
  const int64_t size = row_length(call);
  const T* weight = optional_input<T>(call, 1);
  const T* bias = optional_input<T>(call, 2);
  const bool streams = should_stream(tenon_numel(call.outputs[0]) * sizeof(T), size * sizeof(T));
  for (int64_t row = begin; row < end; ++row) {
    const T* x = data_of<T>(*call.inputs[0]) + row * size;
    T* out = data_of<T>(*call.outputs[0]) + row * size;
    const W rough = centres ? fold<TENON_COMBINE_SUM>(x, 1, size) / size : 0;
    const auto centre = Set(d, rough);
    const Sums sums = row_sums<T>(size, [&](int64_t i, auto count, auto& plain, auto& square) {
      prefetch(x + i, size * sizeof(T));
      plain = Sub(load(d, x + i, count), centre);
      square = Mul(plain, plain);
    });
    const Deviations found({centres ? sums.first : 0, sums.second}, size);
    const double rstd = 1 / std::sqrt(found.variance + eps);
    const auto rest = Set(d, static_cast<W>(found.mean));
    const auto scale = Set(d, static_cast<W>(rstd));
    write_vectors<T>(out, size, streams, [&](int64_t i, auto count) {
      auto v = Mul(Sub(Sub(load(d, x + i, count), centre), rest), scale);
      v = weight ? Mul(v, load(d, weight + i, count)) : v;
      return bias ? Add(v, load(d, bias + i, count)) : v;
    });
    if (centres) {
      data_of<W>(*call.outputs[1])[row] = static_cast<W>(rough + found.mean);
    }
    data_of<W>(*call.outputs[call.output_count - 1])[row] = static_cast<W>(rstd);
  }
  if (streams) {
    hwy::FlushStream();
  }
}

template <class T>
HWY_FLATTEN void backward_rows(const TenonCall& call, const ColumnSums<Wide<T>>& columns,
                               int thread, int64_t begin, int64_t end) {
  using W = Wide<T>;
  const Tag<T> d;
  const bool centres = call.op == TENON_OP_LAYER_NORM_BACKWARD;
  const int64_t size = row_length(call);
  const T* weight = optional_input<T>(call, 2);
  columns.add_rows(thread, begin, end, [&](int64_t row, const auto& add) {
    const T* grad = data_of<T>(*call.inputs[0]) + row * size;
    const T* x = data_of<T>(*call.inputs[1]) + row * size;
    T* out = data_of<T>(*call.outputs[0]) + row * size;
    const auto mean = Set(d, centres ? data_of<W>(*call.inputs[3])[row] : 0);
    const auto rstd = Set(d, data_of<W>(*call.inputs[call.input_count - 1])[row]);
    const auto normalized = [&](int64_t i, auto count) {
      return Mul(Sub(load(d, x + i, count), mean), rstd);
    };
    const auto weighted = [&](auto v, int64_t i, auto count) {
      return weight ? Mul(v, load(d, weight + i, count)) : v;
    };
    const Sums sums = row_sums<T>(size, [&](int64_t i, auto count, auto& plain, auto& product) {
      plain = weighted(load(d, grad + i, count), i, count);
      product = Mul(plain, normalized(i, count));
    });
    const auto shift = Set(d, static_cast<W>(centres ? sums.first / size : 0));
    const auto tilt = Set(d, static_cast<W>(sums.second / size));
    for_each_vector<T>(size, [&](int64_t i, auto count) {
      const auto g = load(d, grad + i, count);
      const auto h = normalized(i, count);
      store(Mul(NegMulAdd(h, tilt, Sub(weighted(g, i, count), shift)), rstd), out + i, count);
      add(i, Mul(g, h), g);
    });
  });
}

void run_forward(const TenonCall& call) {
  const int64_t elements = tenon_numel(call.inputs[0]);
  const int64_t rows = elements / row_length(call);
  with_dtype<floats>(call.dtype, [&]<class T>(T) {
    parallel_for(threads_for(rows, 3 * elements), rows,
                 [&](int, int64_t begin, int64_t end) { forward_rows<T>(call, begin, end); });
  });
}

void run_backward(const TenonCall& call) {
  const int64_t size = row_length(call);
  const int64_t rows = tenon_numel(call.inputs[0]) / size;
  const int threads = threads_for(rows, 5 * rows * size);
  with_dtype<floats>(call.dtype, [&]<class T>(T) {
    const ColumnSums<Wide<T>> columns(call, threads, size);
    parallel_for(threads, rows, [&](int thread, int64_t begin, int64_t end) {
      backward_rows<T>(call, columns, thread, begin, end);
    });
    for (uint32_t output = 1; output < call.output_count; ++output) {
      for (int64_t i = 0; i < size; ++i) {
        const Sums sums = columns.of(i);
        data_of<T>(*call.outputs[output])[i] =
            narrow<T>(static_cast<Wide<T>>(output == 1 ? sums.first : sums.second));
      }
    }
  });
}

}  // namespace

void add_row_norm_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_LAYER_NORM, TENON_OP_RMS_NORM}) {
    add_kernel(kernels, op, floats, guarded<run_forward>).layout = TENON_LAYOUT_CONTIGUOUS;
  }
  for (const uint32_t op : {TENON_OP_LAYER_NORM_BACKWARD, TENON_OP_RMS_NORM_BACKWARD}) {
    add_kernel(kernels, op, floats, guarded<run_backward>).layout = TENON_LAYOUT_CONTIGUOUS;
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_row_norm_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_row_norm_kernels)(kernels);
}
#endif
