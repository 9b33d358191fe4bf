// csr_matmul and coo_matmul. One thread owns each row of the result and takes its entries in order,
// so results do not depend on the number of threads. Every index is checked before it is used.
#include <atomic>
#include <ranges>

#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/sparse_matmul.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// The sums of a row of the result stay in registers, so many vectors at a time.
constexpr int most_vectors = 8;
// How many entries ahead rows are fetched. Their addresses follow no pattern.
constexpr int64_t lookahead = 16;
// A longer sum is made in runs, so that equal terms do not all round the same way.
constexpr int64_t terms_per_run = 256;
constexpr int64_t cost_per_entry = 8;

// Some columns of the product. The elements of a row of `dense` and of `out` are adjacent.
template <class T>
struct Strip {
  const int64_t* rows;  // offsets, for CSR
  const int64_t* columns;
  const T* values;
  const T* dense;
  T* out;
  int64_t entries, height, depth, width;
  int64_t dense_stride, out_stride;
};

HWY_INLINE bool is_below(int64_t index, int64_t limit) { return uint64_t(index) < uint64_t(limit); }

// A row of a strip as `vectors` vectors, of which the last may be partial.
template <class D, int vectors, bool partial>
struct RowShape {
  using T = hn::TFromD<D>;
  using Vector = hn::Vec<D>;
  static constexpr int count = vectors;
  static constexpr int64_t n = hn::MaxLanes(D());
  int64_t tail;

  HWY_INLINE Vector get(const T* row, int i) const {
    return partial && i == count - 1 ? load(D(), row + i * n, tail) : load(D(), row + i * n);
  }
  HWY_INLINE void put(Vector v, T* row, int i) const {
    partial&& i == count - 1 ? store(v, row + i * n, tail) : store(v, row + i * n);
  }
  HWY_INLINE Vector all(T value) const { return hn::Set(D(), value); }
  // The index need not be valid.
  HWY_INLINE void fetch(const T* matrix, int64_t index, int64_t stride) const {
    constexpr int64_t bytes = count * n * sizeof(T);
    if constexpr (bytes >= 32) {
      const uint64_t start = uint64_t(index) * uint64_t(stride) * sizeof(T);
#pragma GCC unroll 8
      for (int64_t line = 0; line < bytes; line += 64) {
        prefetch(matrix, static_cast<int64_t>(start + line));
      }
    }
  }
};

// Both of these write the rows from `first` up to `last`, and return whether all indices were good.

struct ByRows {
  template <class T, class Shape>
  static HWY_NOINLINE bool run(const Strip<T> s, Shape shape, int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t begin = s.rows[i];
      const int64_t end = s.rows[i + 1];
      if (begin < 0 || begin > end || end > s.entries) {
        return false;
      }
      T* out = s.out + i * s.out_stride;
      int64_t e = begin;
      do {
        const bool continues = e > begin;
        typename Shape::Vector sums[Shape::count];
#pragma GCC unroll 8
        for (int v = 0; v < Shape::count; ++v) {
          sums[v] = shape.all(0);
        }
        for (const int64_t stop = std::min(end, e + terms_per_run); e < stop; ++e) {
          const int64_t column = s.columns[e];
          if (!is_below(column, s.depth)) {
            return false;
          }
          shape.fetch(s.dense, s.columns[std::min(e + lookahead, s.entries - 1)], s.dense_stride);
          const auto factor = shape.all(s.values[e]);
          const T* row = s.dense + column * s.dense_stride;
#pragma GCC unroll 8
          for (int v = 0; v < Shape::count; ++v) {
            sums[v] = MulAdd(factor, shape.get(row, v), sums[v]);
          }
        }
#pragma GCC unroll 8
        for (int v = 0; v < Shape::count; ++v) {
          shape.put(continues ? Add(sums[v], shape.get(out, v)) : sums[v], out, v);
        }
      } while (e < end);
    }
    return true;
  }
};

struct ByEntries {
  template <class T, class Shape>
  static HWY_NOINLINE bool run(const Strip<T> s, Shape shape, int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      for (int v = 0; v < Shape::count; ++v) {
        shape.put(shape.all(0), s.out + i * s.out_stride, v);
      }
    }
    constexpr int64_t block = 1024;
    int64_t own[block];
    for (int64_t start = 0; start < s.entries; start += block) {
      // Whether an entry is this thread's cannot be predicted, so no branch asks.
      int64_t count = 0;
      for (int64_t e = start; e < std::min(start + block, s.entries); ++e) {
        if (!is_below(s.rows[e], s.height)) {
          return false;
        }
        own[count] = e;
        count += is_below(s.rows[e] - first, last - first);
      }
      for (int64_t i = 0; i < count; ++i) {
        const int64_t e = own[i];
        if (!is_below(s.columns[e], s.depth)) {
          return false;
        }
        const int64_t later = own[std::min(i + lookahead, count - 1)];
        shape.fetch(s.dense, s.columns[later], s.dense_stride);
        shape.fetch(s.out, s.rows[later], s.out_stride);
        const auto factor = shape.all(s.values[e]);
        const T* row = s.dense + s.columns[e] * s.dense_stride;
        T* sums = s.out + s.rows[e] * s.out_stride;
#pragma GCC unroll 8
        for (int v = 0; v < Shape::count; ++v) {
          shape.put(MulAdd(factor, shape.get(row, v), shape.get(sums, v)), sums, v);
        }
      }
    }
    return true;
  }
};

template <class Loop, class D, int vectors, class T>
bool run_in_shape(const Strip<T>& strip, int64_t first, int64_t last) {
  constexpr int64_t n = hn::MaxLanes(D());
  const int64_t tail = strip.width - (vectors - 1) * n;
  return tail == n ? Loop::run(strip, RowShape<D, vectors, false>{n}, first, last)
                   : Loop::run(strip, RowShape<D, vectors, true>{tail}, first, last);
}

// Takes the narrowest vector that holds a row, or else as few whole ones as do.
template <class Loop, class T, int64_t width = 1>
bool run_strip(const Strip<T>& strip, int64_t first, int64_t last) {
  constexpr int64_t n = lanes<T>;
  if constexpr (width < most_vectors * n) {
    if (strip.width > width) {
      return run_strip<Loop, T, (width < n ? 2 * width : width + n)>(strip, first, last);
    }
  }
  return run_in_shape<Loop, hn::CappedTag<T, std::min(width, n)>, ceil_div(width, n)>(strip, first,
                                                                                      last);
}

// Takes as many of COO's entries at a time as make a run for the average row. `spare` has room for
// the strip's result if there are more.
template <class T>
bool run_entries(const Strip<T>& strip, T* spare, int64_t spare_stride, int64_t first,
                 int64_t last) {
  for (int64_t start = 0; start < strip.entries; start += terms_per_run * strip.height) {
    Strip<T> part = strip;
    part.rows += start;
    part.columns += start;
    part.values += start;
    part.entries = std::min(terms_per_run * strip.height, strip.entries - start);
    part.out = start == 0 ? strip.out : spare;
    part.out_stride = start == 0 ? strip.out_stride : spare_stride;
    if (!run_strip<ByEntries>(part, first, last)) {
      return false;
    }
    for (int64_t i = first; i < last && start != 0; ++i) {
      for (int64_t j = 0; j < strip.width; ++j) {
        strip.out[i * strip.out_stride + j] += spare[i * spare_stride + j];
      }
    }
  }
  return true;
}

// The first row of a share, such that all shares have about as many rows and entries together.
int64_t first_row_of(int64_t share, int64_t shares, const int64_t* offsets, int64_t height) {
  const int64_t work = (offsets[height] + height) / shares * share;
  const auto rows = std::views::iota(int64_t{0}, height);
  const auto comes_before = [&](int64_t row) { return offsets[row] < work - row; };
  return share == shares ? height : std::ranges::partition_point(rows, comes_before) - rows.begin();
}

template <class T>
void multiply_sparse(const TenonCall& call) {
  const bool is_csr = call.op == TENON_OP_CSR_MATMUL;
  const auto line = [&](int input) {
    return contiguous(call, *call.inputs[input], call.inputs[input]->dtype).data;
  };
  const int64_t entries = call.inputs[1]->dl.shape[0];
  const View result = *call.outputs[0];
  const int64_t height = result.dims[0].size;
  const int64_t width = result.dims[1].size;
  const auto has_rows = [&](const View& x) { return width == 1 || x.dims[1].stride == 1; };
  View dense = *call.inputs[3];
  // A copy pays only if its rows are read about once each. Otherwise columns go one at a time.
  if (!has_rows(dense) && dense.dims[0].size <= 4 * entries) {
    dense = contiguous(call, dense, call.dtype);
  }
  const View out = has_rows(result) ? result
                                    : result.contiguous_at(
                                          workspace(call, result.numel() * sizeof(T)), call.dtype);
  const Strip<T> whole{.rows = reinterpret_cast<const int64_t*>(line(0)),
                       .columns = reinterpret_cast<const int64_t*>(line(1)),
                       .values = reinterpret_cast<const T*>(line(2)),
                       .dense = reinterpret_cast<const T*>(dense.data),
                       .out = reinterpret_cast<T*>(out.data),
                       .entries = entries,
                       .height = height,
                       .depth = dense.dims[0].size,
                       .width = width,
                       .dense_stride = dense.dims[0].stride,
                       .out_stride = out.dims[0].stride};
  const int64_t step = has_rows(dense) ? most_vectors * lanes<T> : 1;
  T* const spare = !is_csr && entries > terms_per_run * height
                       ? reinterpret_cast<T*>(workspace(call, result.numel() * sizeof(T)))
                       : nullptr;

  std::atomic<bool> is_valid = !is_csr || (whole.rows[0] == 0 && whole.rows[height] == entries);
  // Every thread reads all of COO's rows, so more of them pay only for wider products.
  const int threads = threads_for(is_csr ? height : std::min(height, 1 + width / 2),
                                  (entries + height) * (cost_per_entry + width));
  const auto boundary = [&](int64_t share) {
    return is_csr ? first_row_of(share, threads, whole.rows, height) : height * share / threads;
  };
  parallel_for(threads, threads, [&](int, int64_t begin, int64_t end) {
    for (int64_t j = 0; j < width && is_valid; j += step) {
      Strip<T> strip = whole;
      strip.dense += j * dense.dims[1].stride;
      strip.out += j;
      strip.width = std::min(step, width - j);
      if (!(is_csr ? run_strip<ByRows>(strip, boundary(begin), boundary(end))
                   : run_entries(strip, spare, width, boundary(begin), boundary(end)))) {
        is_valid = false;
      }
    }
  });
  if (!is_valid) {
    fail(TENON_BAD_INDEX, is_csr ? "a column is out of range, or the offsets do not rise from 0 to "
                                   "the number of entries"
                                 : "a row or a column is out of range");
  }
  if (out.data != result.data) {
    copy(result, out);
  }
}

}  // namespace

void add_sparse_matmul_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_CSR_MATMUL, TENON_OP_COO_MATMUL}) {
    add_kernel(kernels, op, TENON_DTYPE(TENON_FLOAT32), guarded<multiply_sparse<float>>);
    add_kernel(kernels, op, TENON_DTYPE(TENON_FLOAT64), guarded<multiply_sparse<double>>);
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_sparse_matmul_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_sparse_matmul_kernels)(kernels);
}
#endif
