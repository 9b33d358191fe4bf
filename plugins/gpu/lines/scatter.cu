// Scatter has two entries. The first updates the output atomically, in whatever order threads come.
// The second sorts the index, so that one thread can combine all that goes to an element in order,
// and round it once.
#include "base/launch.hpp"
#include "base/view.hpp"
#include "base/walk.hpp"
#include "elementwise/copy.hpp"
#include "lines/combiner.hpp"
#include "lines/sort.hpp"

namespace tenon::gpu {
namespace {

struct Scattering {
  const TenonTensor* index;
  const TenonTensor* source;
  const TenonTensor* out;
  int dim;

  /// Queues the copy of the base, unless the output is the base.
  explicit Scattering(const TenonCall& call)
      : index(call.inputs[1]),
        source(call.inputs[2]),
        out(call.outputs[0]),
        dim(static_cast<int>(call.attrs[TENON_SCATTER_DIM].as.i)) {
    if (tenon_data(out) != tenon_data(call.inputs[0])) {
      copy_tensor(call, out, call.inputs[0]);
    }
  }
};

/// The output's dimension that the index counts in.
struct Target {
  int64_t size;
  int64_t stride;
  Reporter reporter;

  Target(const TenonCall& call, const Scattering& what)
      : size(what.out->dl.shape[what.dim]),
        stride(what.out->dl.strides[what.dim]),
        reporter(call) {}
};

/// The operands of a walk. kRank is the position in a sorted index.
enum { kSource, kOut, kIndex, kRank };

// ---- In order

struct Sorted {
  const int64_t* places;   ///< the index's lines, each contiguous and in order
  const int64_t* origins;  ///< where in its line each place was
  int64_t length;
  int64_t source_stride;
};

/// How many of the `most` places from the first on are equal to it.
GPU_FUNCTION int64_t run_length(const int64_t* places, int64_t most) {
  const auto reaches = [&](int64_t count) { return count <= most && places[count - 1] == *places; };
  int64_t count = 1;
  int64_t step = 1;
  for (; reaches(count + step); step *= 2) {
    count += step;
  }
  for (step /= 2; step > 0; step /= 2) {
    count += reaches(count + step) ? step : 0;
  }
  return count;
}

/// The first thread of each run of equal places does its work. The elements of a pack share them.
template <class T, int width>
__global__ void __launch_bounds__(kBlock)
    ordered_kernel(const Walk<4> walk, const Sorted sorted, const Target target,
                   const Combiner<Wide<T>> combiner) {
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<4, width> cursor(walk, own_item());
  const int64_t rank = cursor.offset(kRank);
  const int64_t* places = sorted.places + cursor.offset(kIndex);
  const int64_t* origins = sorted.origins + cursor.offset(kIndex);
  const int64_t place = *places;
  if ((rank > 0 && places[-1] == place) || !target.reporter.admits(place, target.size)) {
    return;
  }
  const int64_t count = run_length(places, sorted.length - rank);
  const auto source_at = [&](int64_t origin) {
    return cursor.template load<T>(kSource, (origin - rank) * sorted.source_stride);
  };
  Pack<T, width> result;
  if (combiner.kind == TENON_COMBINE_REPLACE) {
    result = source_at(origins[count - 1]);
    if constexpr (std::is_same_v<T, Bool>) {
      result = Pack<T, width>::filled(narrow<T>(widen(result.get(0))));
    }
  } else {
    Wide<T> totals[width];
    cursor.template load<T>(kOut, place * target.stride).widen_into(totals);
    constexpr int kBatch = 4;
    for (int64_t done = 0; done < count; done += kBatch) {
      int64_t batch[kBatch];
      Pack<T, width> pieces[kBatch];
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        batch[u] = origins[smaller(done + u, count - 1)];
      }
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        pieces[u] = source_at(batch[u]);
      }
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
#pragma unroll
        for (int k = 0; k < width; ++k) {
          totals[k] = done + u < count ? combiner(totals[k], widen(pieces[u].get(k))) : totals[k];
        }
      }
    }
    result = Pack<T, width>::narrowed(totals);
  }
  cursor.store(kOut, result, place * target.stride);
}

void scatter_in_order(const TenonCall& call) {
  const Scattering what(call);
  const int dim = what.dim;
  const Target target(call, what);

  // An index that is expanded, as an embedding's is, has few distinct lines to sort.
  View distinct(what.index);
  View places(what.index);
  int64_t count = distinct.shape[dim];
  places.strides[dim] = 1;
  for (int d = distinct.dl.ndim - 1; d >= 0; --d) {
    if (d != dim) {
      places.strides[d] = distinct.strides[d] == 0 ? 0 : count;
      distinct.shape[d] = distinct.strides[d] == 0 ? 1 : distinct.shape[d];
      count *= distinct.shape[d];
    }
  }
  places.dl.data = workspace<int64_t>(call, 2 * count);
  places.dl.byte_offset = 0;
  View origins(&places);
  origins.dl.byte_offset = count * sizeof(int64_t);
  sort_lines(call, &distinct, &places, &origins, dim,
             target.size <= UINT32_MAX ? Order::by_low_word : Order::ascending);

  const Sorted sorted{data<int64_t>(&places), data<int64_t>(&origins), distinct.shape[dim],
                      what.source->dl.strides[dim]};
  const View starts(what.out, dim);
  const Coordinate rank(what.source, dim);
  const TenonTensor* const tensors[] = {what.source, &starts, &places, &rank};
  const Layout layout(tensors, 4);
  dispatch<kAll>(call.dtype, [&]<class T>(T) {
    constexpr int kWide = kIsFloat<T> ? kWidth<T> : 1;
    const int width = layout.dims[0].strides[kIndex] == 0 ? kWide : 1;
    const Walk<4> walk(tensors, width, layout,
                       {.unaligned = unaligned_if(kOut, target.stride, width)});
    launch(call, width > 1 ? ordered_kernel<T, kWide> : ordered_kernel<T, 1>,
           thread_for_each(walk.packing.items), walk, sorted, target,
           Combiner<Wide<T>>(call.attrs[TENON_SCATTER_COMBINER]));
  });
}

// ---- Atomically

constexpr TenonDTypes kAtomic = TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64) |
                                TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);
constexpr int kAtomicWidth = 4;

template <class T>
using AtomicWord = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

template <class T>
GPU_CALLED_FUNCTION void combine_by_swapping(T* target, T value, Combiner<T> combiner) {
  using Word = AtomicWord<T>;
  Word* const word = reinterpret_cast<Word*>(target);
  Word seen = *static_cast<volatile Word*>(word);
  for (Word expected = ~seen; seen != expected;) {
    expected = seen;
    const auto wanted = bit_cast<Word>(combiner(bit_cast<T>(expected), value));
    seen = wanted == expected ? expected : atomicCAS(word, expected, wanted);
  }
}

template <class T>
GPU_FUNCTION void combine_atomically(T* target, T value, const Combiner<T>& combiner) {
  if (combiner.kind != TENON_COMBINE_SUM) {
    combine_by_swapping(target, value, combiner);
  } else if constexpr (std::is_integral_v<T>) {
    atomicAdd(reinterpret_cast<AtomicWord<T>*>(target), static_cast<AtomicWord<T>>(value));
  } else if (sizeof(T) == 8 || !(std::fabs(value) < T(0x1p-100))) {
    // The float32 instruction flushes subnormals. Beside this value one would be rounded away, and
    // the sum cannot be one.
    atomicAdd(target, value);
  } else if (value != 0) {
    combine_by_swapping(target, value, combiner);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    atomic_kernel(const Walk<3> walk, const Target target, const Combiner<T> combiner) {
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<3, kAtomicWidth> cursor(walk, own_item());
  const auto values = cursor.template load<T>(kSource);
  const auto places = cursor.template load<int64_t>(kIndex);
#pragma unroll
  for (int k = 0; k < kAtomicWidth; ++k) {
    if (k < cursor.count() && target.reporter.admits(places.get(k), target.size)) {
      combine_atomically(cursor.template address<T>(kOut, k) + places.get(k) * target.stride,
                         values.get(k), combiner);
    }
  }
}

void scatter_atomically(const TenonCall& call) {
  const TenonAttr& combiner = call.attrs[TENON_SCATTER_COMBINER];
  if (combiner.as.i == TENON_COMBINE_REPLACE) {
    // Any order would do for this entry, but programs count on the last of equal indices winning.
    scatter_in_order(call);
    return;
  }
  const Scattering what(call);
  const View starts(what.out, what.dim);
  const TenonTensor* const tensors[] = {what.source, &starts, what.index};
  // Packs of adjacent elements would spread each atomic instruction of a warp over more sectors.
  const Walk<3> walk(tensors, kAtomicWidth, Layout(tensors, 3), {.unaligned = 1U << kSource});
  dispatch<kAtomic>(call.dtype, [&]<class T>(T) {
    launch(call, atomic_kernel<T>, thread_for_each(walk.packing.items), walk, Target(call, what),
           Combiner<T>(combiner));
  });
}

const Registration entries = {
    strided<scatter_atomically>(TENON_OP_SCATTER, kAtomic,
                                TENON_KERNEL_IN_PLACE | TENON_KERNEL_NONDETERMINISTIC),
    strided<scatter_in_order>(TENON_OP_SCATTER, kAll, TENON_KERNEL_IN_PLACE),
};

}  // namespace
}  // namespace tenon::gpu
