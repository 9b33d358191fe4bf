// Combines the elements of one line. Long lines are folded pairwise, so that the error of a sum
// grows with the logarithm of their length.
#if defined(TENON_CPU_FOLD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_FOLD_INL
#undef TENON_CPU_FOLD_INL
#else
#define TENON_CPU_FOLD_INL
#endif

#include "lines/combiners.hpp"
#include "simd/tile.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

template <int combiner, class V>
HWY_INLINE V combine_lanes(V a, V b) {
  if constexpr (combiner == TENON_COMBINE_SUM) {
    return Add(a, b);
  } else if constexpr (combiner == TENON_COMBINE_PROD) {
    return Mul(a, b);
  } else if constexpr (combiner == TENON_COMBINE_MAX) {
    return maximum(a, b);
  } else {
    return minimum(a, b);
  }
}

template <int combiner, class V>
HWY_INLINE hn::TFromV<V> fold_lanes(V v) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) == 1) {
    return GetLane(v);
  } else {
    const hn::Half<D> half;
    return fold_lanes<combiner>(combine_lanes<combiner>(LowerHalf(half, v), UpperHalf(half, v)));
  }
}

template <int combiner, class T>
HWY_NOINLINE Wide<T> fold_contiguous(const T* x, int64_t size) {
  const Tag<T> d;
  constexpr int64_t n = lanes<T>;
  const auto neutral = Set(d, identity<combiner, Wide<T>>());
  auto total = neutral;
  int64_t i = 0;
  if (size >= 4 * n) {
    auto second = neutral;
    auto third = neutral;
    auto fourth = neutral;
    for (; i + 4 * n <= size; i += 4 * n) {
      total = combine_lanes<combiner>(total, load(d, x + i));
      second = combine_lanes<combiner>(second, load(d, x + i + n));
      third = combine_lanes<combiner>(third, load(d, x + i + 2 * n));
      fourth = combine_lanes<combiner>(fourth, load(d, x + i + 3 * n));
    }
    total = combine_lanes<combiner>(combine_lanes<combiner>(total, second),
                                    combine_lanes<combiner>(third, fourth));
  }
  for (; i + n <= size; i += n) {
    total = combine_lanes<combiner>(total, load(d, x + i));
  }
  if (i < size) {
    const auto rest = IfThenElse(FirstN(d, size - i), load(d, x + i, size - i), neutral);
    total = combine_lanes<combiner>(total, rest);
  }
  return fold_lanes<combiner>(total);
}

// The most elements that are folded in one run: 32 for each accumulator.
template <class T>
constexpr int64_t fold_run = 128 * lanes<T>;

template <int combiner, class T>
HWY_NOINLINE Wide<T> fold_pairwise(const T* x, int64_t stride, int64_t size) {
  if (size <= fold_run<T>) {
    alignas(64) T buffer[fold_run<T>];
    return fold_contiguous<combiner>(gathered(x, stride, size, buffer), size);
  }
  const int64_t half = (size / fold_run<T> + 1) / 2 * fold_run<T>;
  const Wide<T> first = fold_pairwise<combiner>(x, stride, half);
  return combine<combiner>(first, fold_pairwise<combiner>(x + half * stride, stride, size - half));
}

template <int combiner, class T>
HWY_INLINE Wide<T> fold(const T* x, int64_t stride, int64_t size) {
  return stride == 1 && size <= fold_run<T> ? fold_contiguous<combiner>(x, size)
                                            : fold_pairwise<combiner>(x, stride, size);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
