// Sums, products and extremes along a dimension.
#include "kernels.hpp"
#include "lines/reduction.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lines/reduce.cpp"
#include <hwy/foreach_target.h>

#include "lines/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

template <int combiner, class T>
struct Reduce {
  using Result = Wide<T>;
  static constexpr int64_t max_width = max_panel_bytes / sizeof(Result);

  // Folds a contiguous row into `results`, or over it if this is the first.
  static HWY_NOINLINE void fold_row(const T* row, int64_t width, bool first, Result* results) {
    const Tag<T> d;
    for (int64_t i = 0; i < width; i += lanes<T>) {
      const auto x = i + lanes<T> <= width ? load(d, row + i) : load(d, row + i, width - i);
      store(first ? x : combine_lanes<combiner>(load(d, results + i), x), results + i);
    }
  }

  // `results` has room for whole vectors.
  static HWY_NOINLINE void fold_rows(const T* x, const Stretch& shape, int64_t length,
                                     Result* results) {
    const Tag<T> d;
    const int64_t step = shape.along;
    const int64_t width = shape.width;
    if (length > 128) {
      alignas(64) Result later[max_width];
      const int64_t half = length / 8 * 4;
      fold_rows(x, shape, half, results);
      fold_rows(x + half * step, shape, length - half, later);
      merge(results, later, width);
      return;
    }
    int64_t j = 0;
    for (; shape.across == 1 && j + 4 <= length; j += 4) {
      const T* rows = x + j * step;
      for_each_vector<T>(width, [&](int64_t i, auto count) {
        const auto pair = [&](const T* p) {
          return combine_lanes<combiner>(load(d, p, count), load(d, p + step, count));
        };
        const auto four = combine_lanes<combiner>(pair(rows + i), pair(rows + i + 2 * step));
        store(j == 0 ? four : combine_lanes<combiner>(load(d, results + i), four), results + i);
      });
    }
    for (; j < length; ++j) {
      alignas(64) T buffer[max_width];
      fold_row(gathered(x + j * step, shape.across, width, buffer), width, j == 0, results);
    }
  }

  static void fold_stretch(const Stretch& stretch, void* erased) {
    const T* x = static_cast<const T*>(stretch.data);
    Result* results = static_cast<Result*>(erased);
    if (stretch.by_rows) {
      fold_rows(x, stretch, stretch.length, results);
      return;
    }
    for (int64_t c = 0; c < stretch.width; ++c) {
      results[c] = fold<combiner>(x + c * stretch.across, stretch.along, stretch.length);
    }
  }

  static void merge(void* results, const void* later, int64_t width) {
    Reduce<combiner, Result>::fold_row(static_cast<const Result*>(later), width, false,
                                       static_cast<Result*>(results));
  }
};

template <class T>
void write_values(void* output, int64_t stride, const void* results, int64_t width) {
  for (int64_t c = 0; c < width; ++c) {
    static_cast<T*>(output)[c * stride] = narrow<T>(static_cast<const Wide<T>*>(results)[c]);
  }
}

void run_reduce(const TenonCall& call) {
  const Reduction* chosen = nullptr;
  with_combiner(call.dtype, call.attrs[TENON_REDUCE_COMBINER].as.i, [&]<class T>(T, auto combiner) {
    using Op = Reduce<combiner, T>;
    static constexpr Reduction reduction{sizeof(Wide<T>), Op::fold_stretch, Op::merge,
                                         write_values<T>};
    chosen = &reduction;
  });
  if (chosen == nullptr) {
    fail(TENON_FAILED, "bool can be reduced only with MAX and MIN");
  }
  reduce_lines(call, call.attrs[TENON_REDUCE_DIM].as.i, *chosen);
}

}  // namespace

void add_reduce_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_REDUCE, all_dtypes, guarded<run_reduce>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_reduce_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_reduce_kernels)(kernels);
}
#endif
