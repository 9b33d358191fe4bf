// The position of the first maximum along a dimension.
#include "kernels.hpp"
#include "lines/reduction.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lines/argmax.cpp"
#include <hwy/foreach_target.h>

#include "lines/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Argmax {
  struct Result {
    Wide<T> value;
    int64_t index;
  };
  static constexpr int64_t max_width = max_panel_bytes / sizeof(Result);

  static bool is_better(Wide<T> x, Wide<T> best) { return !(x <= best) && !is_nan(best); }

  // Finds the run that holds the first maximum, and then searches only that.
  static Result of_line(const T* x, int64_t stride, int64_t length) {
    Result best{};
    for (int64_t start = 0; start < length; start += fold_run<T>) {
      const Wide<T> value = fold<TENON_COMBINE_MAX>(x + start * stride, stride,
                                                    std::min(fold_run<T>, length - start));
      if (start == 0 || is_better(value, best.value)) {
        best = {value, start};
      }
    }
    const Tag<T> d;
    alignas(64) T buffer[fold_run<T>];
    const int64_t size = std::min(fold_run<T>, length - best.index);
    const T* run = gathered(x + best.index * stride, stride, size, buffer);
    for (int64_t i = 0;; i += lanes<T>) {
      const auto v = i + lanes<T> <= size ? load(d, run + i) : load(d, run + i, size - i);
      const auto lane = FindFirstTrue(d, Not(beats(Set(d, best.value), v)));
      if (lane >= 0) {
        return {best.value, best.index + i + lane};
      }
    }
  }

  // Tracks positions in lanes as wide as the values', so it takes at most 256 rows at a time.
  static void of_rows(const T* x, const Stretch& shape, Result* results) {
    using Position = hwy::MakeUnsigned<Wide<T>>;
    const Tag<T> d;
    const Tag<Position> positions_tag;
    alignas(64) T buffer[max_width];
    alignas(64) Wide<T> values[max_width];
    alignas(64) Position positions[max_width];
    const int64_t room = round_up(shape.width, lanes<T>);
    for (int64_t start = 0; start < shape.length; start += 256) {
      std::fill_n(values, room, identity<TENON_COMBINE_MAX, Wide<T>>());
      std::fill_n(positions, room, 0);
      for (int64_t j = 0; j < std::min<int64_t>(256, shape.length - start); ++j) {
        const T* row = gathered(x + (start + j) * shape.along, shape.across, shape.width, buffer);
        const auto here = Set(positions_tag, static_cast<Position>(j));
        for_each_vector<T>(shape.width, [&](int64_t i, auto count) {
          const auto v = load(d, row + i, count);
          const auto best = load(d, values + i);
          const auto where = load(positions_tag, positions + i);
          const auto better = beats(v, best);
          store(IfThenElse(better, v, best), values + i);
          store(IfThenElse(RebindMask(positions_tag, better), here, where), positions + i);
        });
      }
      for (int64_t c = 0; c < shape.width; ++c) {
        if (start == 0 || is_better(values[c], results[c].value)) {
          results[c] = {values[c], start + static_cast<int64_t>(positions[c])};
        }
      }
    }
  }

  static void fold_stretch(const Stretch& stretch, void* erased) {
    const T* x = static_cast<const T*>(stretch.data);
    Result* results = static_cast<Result*>(erased);
    if (stretch.by_rows) {
      of_rows(x, stretch, results);
    }
    for (int64_t c = 0; c < stretch.width; ++c) {
      if (!stretch.by_rows) {
        results[c] = of_line(x + c * stretch.across, stretch.along, stretch.length);
      }
      results[c].index += stretch.start;
    }
  }

  static void merge(void* results, const void* later, int64_t width) {
    for (int64_t c = 0; c < width; ++c) {
      Result& best = static_cast<Result*>(results)[c];
      const Result& other = static_cast<const Result*>(later)[c];
      best = is_better(other.value, best.value) ? other : best;
    }
  }

  static void write(void* output, int64_t stride, const void* results, int64_t width) {
    for (int64_t c = 0; c < width; ++c) {
      static_cast<int64_t*>(output)[c * stride] = static_cast<const Result*>(results)[c].index;
    }
  }
};

void run_argmax(const TenonCall& call) {
  Reduction reduction{};
  with_dtype(call.dtype, [&]<class T>(T) {
    using Op = Argmax<T>;
    reduction = {sizeof(typename Op::Result), Op::fold_stretch, Op::merge, Op::write};
  });
  reduce_lines(call, call.attrs[TENON_ARGMAX_DIM].as.i, reduction);
}

}  // namespace

void add_argmax_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_ARGMAX, all_dtypes, guarded<run_argmax>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_argmax_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_argmax_kernels)(kernels);
}
#endif
