// Pooling and its backward ops. Each lane holds a plane of its own, so one loop serves every window
// shape and layout.
#include "kernels.hpp"
#include "windows/groups.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "windows/pooling.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// Calls `visit(index, window, plane, count)` for each vector of planes in each window.
template <class T, class Visit>
HWY_INLINE void for_each_window(const Group& group, const Visit& visit) {
  const int64_t planes = group.planes;
  group.windows.for_each(group.rows, [&](int64_t i, const Window& window) {
    for_each_vector<T>(planes, [&](int64_t plane, auto count) { visit(i, window, plane, count); });
  });
}

// Indices are int64 in memory, and as wide as the values in a vector. Calls `move(half, count)` for
// the halves of such a vector that `count` reaches.
template <class Count, class Move>
HWY_INLINE void by_halves(Count count, const Move& move) {
  if constexpr (std::is_same_v<Count, Whole>) {
    move(0, count);
    move(1, count);
  } else {
    move(0, std::min(count, lanes<int64_t>));
    if (count > lanes<int64_t>) {
      move(1, count - lanes<int64_t>);
    }
  }
}

template <class Index, class Count>
HWY_INLINE hn::Vec<Tag<Index>> load_indices(const int64_t* source, Count count) {
  const Tag<int64_t> wide;
  if constexpr (std::is_same_v<Index, int64_t>) {
    return load(wide, source, count);
  } else {
    hn::Vec<Tag<int64_t>> halves[2] = {Zero(wide), Zero(wide)};
    by_halves(count, [&](int half, auto n) {
      halves[half] = load(wide, source + half * lanes<int64_t>, n);
    });
    // This saturates, so an index past 32 bits names no position.
    return OrderedDemote2To(Tag<Index>(), halves[0], halves[1]);
  }
}

template <class V, class Count>
HWY_INLINE void store_indices(V indices, int64_t* target, Count count) {
  if constexpr (std::is_same_v<hn::TFromV<V>, int64_t>) {
    store(indices, target, count);
  } else {
    const Tag<int64_t> wide;
    by_halves(count, [&](int half, auto n) {
      store(half == 0 ? PromoteLowerTo(wide, indices) : PromoteUpperTo(wide, indices),
            target + half * lanes<int64_t>, n);
    });
  }
}

// Each comparison waits for the last, so several vectors go through a window together.
template <int vectors, class T, class Index, class Count>
HWY_INLINE void max_of_window(const Group& group, const Window& window, int64_t planes, const T* x,
                              T* values, int64_t* indices, Count count) {
  const Tag<T> d;
  const Tag<Index> index_tag;
  hn::Vec<Tag<T>> best[vectors];
  hn::Vec<Tag<Index>> where[vectors];
#pragma GCC unroll 4
  for (int i = 0; i < vectors; ++i) {
    best[i] = load(d, x + window.corner * planes + i * lanes<T>, count);
    where[i] = Set(index_tag, static_cast<Index>(window.corner));
  }
  group.windows.for_each_tap(window, [&](int64_t position) {
    const auto here = Set(index_tag, static_cast<Index>(position));
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      const auto v = load(d, x + position * planes + i * lanes<T>, count);
      const auto better = beats(v, best[i]);
      best[i] = IfThenElse(better, v, best[i]);
      where[i] = IfThenElse(RebindMask(index_tag, better), here, where[i]);
    }
  });
#pragma GCC unroll 4
  for (int i = 0; i < vectors; ++i) {
    store(best[i], values + i * lanes<T>, count);
    store_indices(where[i], indices + i * lanes<T>, count);
  }
}

template <class T, class Index>
HWY_FLATTEN void max_pool(const Group& group) {
  const int64_t planes = group.planes;
  const T* x = static_cast<const T*>(group.arrays[0]);
  group.windows.for_each(group.rows, [&](int64_t i, const Window& window) {
    T* values = static_cast<T*>(group.arrays[1]) + i * planes;
    int64_t* indices = static_cast<int64_t*>(group.arrays[2]) + i * planes;
    int64_t c = 0;
    for (; c + 4 * lanes<T> <= planes; c += 4 * lanes<T>) {
      max_of_window<4, T, Index>(group, window, planes, x + c, values + c, indices + c, Whole());
    }
    for_each_vector<T>(planes - c, [&](int64_t more, auto count) {
      const int64_t at = c + more;
      max_of_window<1, T, Index>(group, window, planes, x + at, values + at, indices + at, count);
    });
  });
}

// Sets a backward op's output to the sum of what `share(offset, window, count)(position)` gives,
// where `offset` is that of the vector in the gradient.
template <class T, class Share>
HWY_INLINE void share_out(const Group& group, T* out, const Share& share) {
  const Tag<T> d;
  const int64_t planes = group.planes;
  // Each part is cleared only when a window reaches it, and so is still in cache.
  int64_t cleared = 0;
  const auto clear_to = [&](int64_t end) {
    if (end > cleared) {
      std::fill(out + cleared * planes, out + end * planes, 0);
      cleared = end;
    }
  };
  for_each_window<T>(group, [&](int64_t i, const Window& window, int64_t plane, auto count) {
    if (plane == 0) {
      clear_to(group.windows.end_of_last_row(window));
    }
    const auto at = share(i * planes + plane, window, count);
    group.windows.for_each_tap(window, [&](int64_t position) {
      T* total = out + position * planes + plane;
      store(Add(load(d, total, count), at(position)), total, count);
    });
  });
  clear_to(group.windows.plane_size());
}

template <class T, class Index>
HWY_FLATTEN void max_pool_backward(const Group& group) {
  const Tag<T> d;
  const Tag<Index> index_tag;
  share_out(group, static_cast<T*>(group.arrays[2]),
            [&](int64_t offset, const Window&, auto count) {
              const auto grad = load(d, static_cast<const T*>(group.arrays[0]) + offset, count);
              const auto where =
                  load_indices<Index>(static_cast<const int64_t*>(group.arrays[1]) + offset, count);
              return [=](int64_t position) {
                return IfThenElseZero(
                    RebindMask(d, Eq(where, Set(index_tag, static_cast<Index>(position)))), grad);
              };
            });
}

int64_t divisor_of(const TenonCall& call, const Window& window) {
  if (const int64_t given = call.attrs[TENON_AVG_POOL_DIVISOR].as.i; given != 0) {
    return given;
  }
  return call.attrs[TENON_AVG_POOL_COUNT_PADDING].as.i != 0
             ? window.front.padded_count * window.top.padded_count * window.left.padded_count
             : window.front.count * window.top.count * window.left.count;
}

template <class T>
HWY_FLATTEN void avg_pool(const Group& group) {
  constexpr int run = 256;  // terms that are summed apart, so that a large window stays accurate
  const Tag<T> d;
  const int64_t planes = group.planes;
  const T* x = static_cast<const T*>(group.arrays[0]);
  T* out = static_cast<T*>(group.arrays[1]);
  for_each_window<T>(group, [&](int64_t i, const Window& window, int64_t plane, auto count) {
    auto total = Zero(d);
    auto recent = Zero(d);
    int terms = 0;
    group.windows.for_each_tap(window, [&](int64_t position) {
      recent = Add(recent, load(d, x + position * planes + plane, count));
      if (++terms == run) {
        total = Add(total, recent);
        recent = Zero(d);
        terms = 0;
      }
    });
    store(Div(Add(total, recent), Set(d, divisor_of(group.call, window))), out + i * planes + plane,
          count);
  });
}

template <class T>
HWY_FLATTEN void avg_pool_backward(const Group& group) {
  const Tag<T> d;
  share_out(group, static_cast<T*>(group.arrays[1]),
            [&](int64_t offset, const Window& window, auto count) {
              const auto share =
                  Div(load(d, static_cast<const T*>(group.arrays[0]) + offset, count),
                      Set(d, divisor_of(group.call, window)));
              return [=](int64_t) { return share; };
            });
}

template <class T, class Index>
void pool_in(const TenonCall& call, const Windows& windows) {
  constexpr uint32_t real = dtype_of<T>;
  switch (call.op) {
    case TENON_OP_MAX_POOL:
      return for_each_group(call, windows, max_pool<T, Index>, lanes<T>, {real, real, TENON_INT64});
    case TENON_OP_MAX_POOL_BACKWARD:
      return for_each_group(call, windows, max_pool_backward<T, Index>, lanes<T>,
                            {real, TENON_INT64, real});
    case TENON_OP_AVG_POOL:
      return for_each_group(call, windows, avg_pool<T>, lanes<T>, {real, real});
    default:
      return for_each_group(call, windows, avg_pool_backward<T>, lanes<T>, {real, real});
  }
}

void run_pooling(const TenonCall& call) {
  const DLTensor& in = call.inputs[0]->dl;
  const DLTensor& out = call.outputs[0]->dl;
  const bool forward = is_forward_pooling(call);
  const Windows windows(call, forward ? in : out, forward ? out : in);
  if (call.dtype == TENON_FLOAT64 || windows.plane_size() > INT32_MAX) {
    pool_in<double, int64_t>(call, windows);
  } else {
    pool_in<float, int32_t>(call, windows);
  }
}

}  // namespace

void add_pooling_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_MAX_POOL, TENON_OP_MAX_POOL_BACKWARD, TENON_OP_AVG_POOL,
                            TENON_OP_AVG_POOL_BACKWARD}) {
    add_kernel(kernels, op, floats, guarded<run_pooling>);
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_pooling_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_pooling_kernels)(kernels);
}
#endif
