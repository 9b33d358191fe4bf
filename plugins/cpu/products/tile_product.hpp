// The innermost matrix product: of tiles that are in cache, and already in the dtype of the sums.
#pragma once

#include "base/view.hpp"

namespace tenon_cpu {

// A row of so many elements is a whole number of vectors, in every dtype and instruction set.
constexpr int64_t tile_row_multiple = 16;

enum class Sums : uint8_t { replace, add };

// sums = a @ b, or sums += a @ b, in int32, int64, float32 or float64. `a` has any strides. Rows of
// `b` and `sums` are contiguous, and have room up to the next multiple of tile_row_multiple, which
// is computed on too.
void multiply_tiles(const View& sums, const View& a, const View& b, Sums mode);

// sums += a @ b in int32, two terms at a time, for factors that fit in int8. `a` is int16, in
// contiguous rows with an even pitch. `b` is int32, and is overwritten.
void add_paired_product(const View& sums, const View& a, const View& b);

}  // namespace tenon_cpu
