#include "products/gemm.hpp"

#include <cstring>

#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "products/tile_product.hpp"

namespace tenon_cpu {
namespace {

// Whole vectors, and not a power of two, whose columns would compete for a few cache sets.
int64_t pitch_for(int64_t columns) {
  return round_up(columns, tile_row_multiple) | tile_row_multiple;
}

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
  const bool in_pairs = a.dtype == TENON_INT8 && b.dtype == TENON_INT8;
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
        const View a_tile(a_data, in_pairs ? uint32_t{TENON_INT16} : dtype_,
                          {{height, in_pairs ? round_up(terms, 2) : terms}, {terms, 1}});
        const View b_tile(b_data, dtype_, {{terms, pitch}, {width, 1}});
        copy(a_tile, matrix_of(a, at[1]).slice(0, row, height).slice(1, k, terms));
        copy(b_tile, matrix_of(b, at[2]).slice(0, k, terms).slice(1, column, width));
        if (in_pairs) {
          add_paired_product(sums, a_tile, b_tile);
        } else {
          multiply_tiles(sums, a_tile, b_tile, Sums::add);
        }
      }
      copy(matrix_of(out, at[0]).slice(0, row, height).slice(1, column, width), sums);
    }
  });
}

}  // namespace tenon_cpu
