// Two sums at a time, along a row or down the columns of a matrix. Short runs are added in the
// lanes' own type and their totals in double, so the error does not grow with the length.
#if defined(TENON_CPU_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_SUMS_INL
#undef TENON_CPU_SUMS_INL
#else
#define TENON_CPU_SUMS_INL
#endif

#include "base/call.hpp"
#include "base/view.hpp"
#include "lines/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

struct Sums {
  double first = 0;
  double second = 0;
};

// `terms(i, count, first, second)` sets the two vectors of terms from element i on.
template <class T, class Terms>
HWY_INLINE Sums row_sums(int64_t size, const Terms& terms) {
  const Tag<T> d;
  constexpr int64_t n = lanes<T>;
  Sums sums;
  for (int64_t i = 0; i < size;) {
    const int64_t end = std::min(size, i + fold_run<T>);
    auto first = Zero(d);
    auto second = Zero(d);
    auto other_first = Zero(d);
    auto other_second = Zero(d);
    auto a = Zero(d);
    auto b = Zero(d);
    for (; i + 2 * n <= end; i += 2 * n) {
      terms(i, Whole(), a, b);
      first = Add(first, a);
      second = Add(second, b);
      terms(i + n, Whole(), a, b);
      other_first = Add(other_first, a);
      other_second = Add(other_second, b);
    }
    for (; i < end; i += n) {
      const int64_t count = std::min(n, end - i);
      terms(i, count, a, b);
      first = Add(first, IfThenElseZero(FirstN(d, count), a));
      second = Add(second, IfThenElseZero(FirstN(d, count), b));
    }
    sums.first += fold_lanes<TENON_COMBINE_SUM>(Add(first, other_first));
    sums.second += fold_lanes<TENON_COMBINE_SUM>(Add(second, other_second));
  }
  return sums;
}

// Each thread adds rows to sums of its own. W is float or double.
template <class W>
class ColumnSums {
 public:
  ColumnSums(const TenonCall& call, int threads, int64_t columns)
      : threads_(threads),
        room_(round_up(columns, lanes<W>)),
        scratch_(call, threads, 2 * room_ * (sizeof(W) + sizeof(double))) {
    for (int thread = 0; thread < threads; ++thread) {
      std::memset(scratch_.of(thread), 0, 2 * room_ * (sizeof(W) + sizeof(double)));
    }
  }

  // Calls `row(r, add)` for each row, which calls `add(column, first, second)` with whole vectors.
  template <class Row>
  HWY_INLINE void add_rows(int thread, int64_t begin, int64_t end, const Row& row) const {
    constexpr int64_t run = 64;
    const Tag<W> d;
    const int64_t room = room_;
    double* totals = scratch_.of<double>(thread);
    W* recent = reinterpret_cast<W*>(totals + 2 * room);
    const auto add = [&](int64_t column, auto first, auto second) {
      store(Add(load(d, recent + column), first), recent + column);
      store(Add(load(d, recent + room + column), second), recent + room + column);
    };
    for (int64_t r = begin; r < end;) {
      for (const int64_t last = std::min(end, r + run); r < last; ++r) {
        row(r, add);
      }
      for (int64_t i = 0; i < 2 * room; ++i) {
        totals[i] += recent[i];
        recent[i] = 0;
      }
    }
  }

  Sums of(int64_t column) const {
    Sums sums;
    for (int thread = 0; thread < threads_; ++thread) {
      sums.first += scratch_.of<double>(thread)[column];
      sums.second += scratch_.of<double>(thread)[room_ + column];
    }
    return sums;
  }

 private:
  int threads_;
  int64_t room_;
  Scratch scratch_;
};

// From the sums of x - rough and of its square, where `rough` is the mean but for rounding.
struct Deviations {
  Deviations(Sums sums, int64_t count)
      : mean(sums.first / count), variance(sums.second / count - mean * mean) {
    variance = variance < 0 ? 0 : variance;
  }

  double mean;
  double variance;
};

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
