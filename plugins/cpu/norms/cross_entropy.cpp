// cross_entropy and its backward op, for contiguous operands.
#include <cmath>
#include <string>

#include "base/threads.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norms/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "norms/sums-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// The logits and the checked targets, which follow them among both ops' inputs.
struct Problem {
  Problem(const TenonCall& call, int first)
      : logits(*call.inputs[first]),
        targets(data_of<int64_t>(*call.inputs[first + 1])),
        ignored(call.attrs[TENON_CROSS_ENTROPY_IGNORE_INDEX].as.i),
        rows(logits.dl.shape[0]),
        classes(logits.dl.shape[1]) {
    for (int64_t row = 0; row < rows; ++row) {
      if (targets[row] != ignored && (targets[row] < 0 || targets[row] >= classes)) {
        const std::string message = "the target " + std::to_string(targets[row]) +
                                    " is out of range for " + std::to_string(classes) + " classes";
        fail(TENON_BAD_INDEX, message.c_str());
      }
    }
  }

  const TenonTensor& logits;
  const int64_t* targets;
  int64_t ignored;
  int64_t rows;
  int64_t classes;
};

template <class T>
HWY_FLATTEN void forward_row(const TenonCall& call, const Problem& problem, int64_t row) {
  using W = Wide<T>;
  const Tag<T> d;
  const T* x = data_of<T>(problem.logits) + row * problem.classes;
  const W top = fold<TENON_COMBINE_MAX>(x, 1, problem.classes);
  const Sums sums = row_sums<T>(problem.classes, [&](int64_t i, auto count, auto& power, auto&) {
    power = exp(Sub(load(d, x + i, count), Set(d, top)));
  });
  const double log_sum = std::log(sums.first);
  const int64_t target = problem.targets[row];
  data_of<W>(*call.outputs[0])[row] =
      target == problem.ignored ? 0 : static_cast<W>(double{top} - widen(x[target]) + log_sum);
  data_of<W>(*call.outputs[1])[row] = top;
  data_of<W>(*call.outputs[2])[row] = static_cast<W>(log_sum);
}

template <class T>
HWY_FLATTEN void backward_row(const TenonCall& call, const Problem& problem, int64_t row) {
  using W = Wide<T>;
  const Tag<T> d;
  const T* x = data_of<T>(problem.logits) + row * problem.classes;
  T* out = data_of<T>(*call.outputs[0]) + row * problem.classes;
  const int64_t target = problem.targets[row];
  if (target == problem.ignored) {
    std::fill_n(out, problem.classes, narrow<T>(0));
    return;
  }
  const W grad = data_of<W>(*call.inputs[0])[row];
  const W top = data_of<W>(*call.inputs[3])[row];
  const W log_sum = data_of<W>(*call.inputs[4])[row];
  for_each_vector<T>(problem.classes, [&](int64_t i, auto count) {
    const auto shifted = Sub(load(d, x + i, count), Set(d, top));
    store(Mul(exp(Sub(shifted, Set(d, log_sum))), Set(d, grad)), out + i, count);
  });
  out[target] = narrow<T>(grad * std::expm1(widen(x[target]) - top - log_sum));
}

void run_cross_entropy(const TenonCall& call) {
  const bool forward = call.op == TENON_OP_CROSS_ENTROPY;
  const Problem problem(call, forward ? 0 : 1);
  with_dtype<floats>(call.dtype, [&]<class T>(T) {
    parallel_for(threads_for(problem.rows, 4 * problem.rows * problem.classes), problem.rows,
                 [&](int, int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) {
                     (forward ? forward_row<T> : backward_row<T>)(call, problem, row);
                   }
                 });
  });
}

}  // namespace

void add_cross_entropy_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_CROSS_ENTROPY, TENON_OP_CROSS_ENTROPY_BACKWARD}) {
    add_kernel(kernels, op, floats, guarded<run_cross_entropy>).layout = TENON_LAYOUT_CONTIGUOUS;
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_cross_entropy_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_cross_entropy_kernels)(kernels);
}
#endif
