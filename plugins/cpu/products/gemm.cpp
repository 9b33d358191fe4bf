#include "products/gemm.hpp"

#include "base/loop_nest.hpp"
#include "base/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/gemm.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// Keeps a block of sums in registers. `b` and `sums` have rows of `pitch` elements.
template <int rows, int vectors, class T>
HWY_INLINE void accumulate_block(T* sums, const T* a, const T* b, int64_t depth, int64_t pitch) {
  const Tag<T> d;
  hn::Vec<Tag<T>> block[rows * vectors];
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) {
    block[i] = Zero(d);
  }
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 24
    for (int i = 0; i < rows * vectors; ++i) {
      block[i] = MulAdd(Set(d, a[i / vectors * depth + k]),
                        load(d, b + k * pitch + i % vectors * lanes<T>), block[i]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) {
    T* sum = sums + i / vectors * pitch + i % vectors * lanes<T>;
    store(Add(load(d, sum), block[i]), sum);
  }
}

template <int vectors, class T>
HWY_INLINE void accumulate_strip(T* sums, const T* a, const T* b, int64_t rows, int64_t depth,
                                 int64_t pitch) {
  int64_t row = 0;
  for (; row + 6 <= rows; row += 6) {
    accumulate_block<6, vectors>(sums + row * pitch, a + row * depth, b, depth, pitch);
  }
  for (; row < rows; ++row) {
    accumulate_block<1, vectors>(sums + row * pitch, a + row * depth, b, depth, pitch);
  }
}

template <class T>
void accumulate_tile(const View& sums, const View& a, const View& b) {
  constexpr int vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;  // as many as the registers hold
  const auto [rows, pitch] = sums.dims[0];
  const int64_t columns = sums.dims[1].size;
  const int64_t depth = a.dims[1].size;
  const auto at = [](const View& view, int64_t i) { return reinterpret_cast<T*>(view.data) + i; };
  int64_t c = 0;
  for (; c + vectors * lanes<T> <= columns; c += vectors * lanes<T>) {
    accumulate_strip<vectors>(at(sums, c), at(a, 0), at(b, c), rows, depth, pitch);
  }
  for (; c < columns; c += lanes<T>) {
    accumulate_strip<1>(at(sums, c), at(a, 0), at(b, c), rows, depth, pitch);
  }
}

}  // namespace

// sums += a @ b. `a` is contiguous; the rows of the others are padded alike, to whole vectors.
void accumulate(const View& sums, const View& a, const View& b) {
  constexpr TenonDTypes accumulators = TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64) |
                                       TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);
  with_dtype<accumulators>(sums.dtype, [&]<class T>(T) { accumulate_tile<T>(sums, a, b); });
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon_cpu {
namespace {

// Whole vectors, and not a power of two, whose columns would compete for a few cache sets.
int64_t pitch_for(int64_t columns) { return round_up(columns, 16) | 16; }

int64_t even_share(int64_t size, int64_t most, int64_t multiple) {
  return std::min(size, round_up(ceil_div(size, ceil_div(size, most)), multiple));
}

View matrix_of(const View& stack, int64_t offset) {
  return View(stack.data + offset * size_of(stack.dtype), stack.dtype,
              {stack.dims[stack.rank - 2], stack.dims[stack.rank - 1]});
}

}  // namespace

uint32_t Gemm::accumulator(uint32_t dtype) {
  if (size_of(dtype) == 8) {
    return dtype;
  }
  return TENON_DTYPE(dtype) & floats ? TENON_FLOAT32 : TENON_INT32;
}

Gemm::Gemm(const TenonCall& call, const View& out, int64_t depth)
    : dtype_(accumulator(out.dtype)),
      tile_rows_(even_share(out.dims[out.rank - 2].size, 192, 6)),
      tile_columns_(even_share(out.dims[out.rank - 1].size, 256, 32)),
      tile_depth_(even_share(depth, 128, 1)),
      threads_(threads_for(ceil_div(out.numel(), tile_rows_ * tile_columns_), out.numel() * depth)),
      scratch_(call, threads_,
               size_of(dtype_) * ((tile_rows_ + tile_depth_) * pitch_for(tile_columns_) +
                                  tile_rows_ * tile_depth_)) {}

void Gemm::multiply(const View& out, const View& a, const View& b, const View* addend) const {
  const int64_t rows = out.dims[out.rank - 2].size;
  const int64_t columns = out.dims[out.rank - 1].size;
  const int64_t depth = a.dims[a.rank - 1].size;
  LoopNest tiles{2, {{ceil_div(columns, tile_columns_), {}}, {ceil_div(rows, tile_rows_), {}}}};
  for (int d = out.rank - 3; d >= 0; --d) {
    tiles.wrap({out.dims[d].size,
                {out.dims[d].stride, a.dims[d].stride, b.dims[d].stride,
                 addend ? addend->dims[d].stride : 0}});
  }

  const int64_t pitch = pitch_for(tile_columns_);
  const int64_t row_bytes = pitch * size_of(dtype_);
  parallel_for(threads_, tiles.count(), [&](int thread, int64_t begin, int64_t end) {
    std::byte* sums_data = scratch_.of(thread);
    std::byte* b_data = sums_data + tile_rows_ * row_bytes;
    std::byte* a_data = b_data + tile_depth_ * row_bytes;
    std::memset(b_data, 0, tile_depth_ * row_bytes);  // the padding is computed on too
    Cursor cursor(tiles, begin);
    for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
      const Offsets& at = cursor.offsets();
      const int64_t row = cursor.index(1) * tile_rows_;
      const int64_t column = cursor.index(0) * tile_columns_;
      const int64_t height = std::min(tile_rows_, rows - row);
      const int64_t width = std::min(tile_columns_, columns - column);
      const View sums(sums_data, dtype_, {{height, pitch}, {width, 1}});
      std::memset(sums_data, 0, height * row_bytes);
      if (addend) {
        copy(sums, matrix_of(*addend, at[3]).slice(0, row, height).slice(1, column, width));
      }
      for (int64_t k = 0; k < depth; k += tile_depth_) {
        const int64_t terms = std::min(tile_depth_, depth - k);
        const View a_tile(a_data, dtype_, {{height, terms}, {terms, 1}});
        const View b_tile(b_data, dtype_, {{terms, pitch}, {width, 1}});
        copy(a_tile, matrix_of(a, at[1]).slice(0, row, height).slice(1, k, terms));
        copy(b_tile, matrix_of(b, at[2]).slice(0, k, terms).slice(1, column, width));
        TENON_CPU_FOR_ISA(accumulate)(sums, a_tile, b_tile);
      }
      copy(matrix_of(out, at[0]).slice(0, row, height).slice(1, column, width), sums);
    }
  });
}

}  // namespace tenon_cpu
#endif
