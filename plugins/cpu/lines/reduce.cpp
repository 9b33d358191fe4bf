// reduce and argmax. A panel is read line by line or row by row, whichever is nearer memory order.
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
    alignas(64) Position positions[max_width] = {};
    for (int64_t start = 0; start < shape.length; start += 256) {
      for (int64_t j = 0; j < std::min<int64_t>(256, shape.length - start); ++j) {
        const T* row = gathered(x + (start + j) * shape.along, shape.across, shape.width, buffer);
        const auto here = Set(positions_tag, static_cast<Position>(j));
        for_each_vector<T>(shape.width, [&](int64_t i, auto count) {
          const auto v = load(d, row + i, count);
          const auto best = j == 0 ? v : load(d, values + i);
          const auto where = j == 0 ? here : load(positions_tag, positions + i);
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

void add_reduce_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_REDUCE, all_dtypes, guarded<run_reduce>);
  add_kernel(kernels, TENON_OP_ARGMAX, all_dtypes, guarded<run_argmax>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_reduce_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_reduce_kernels)(kernels);
}
#endif
