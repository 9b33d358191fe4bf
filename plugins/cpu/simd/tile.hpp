// Moves small two-dimensional pieces between layouts, so that the arithmetic sees contiguous rows.
#pragma once

#include <cstdint>

namespace tenon_cpu {

// In elements.
struct TileStrides {
  int64_t row;
  int64_t column;
};

// Copies `rows` by `columns` elements of `size` bytes each. The two tiles do not overlap.
void move_tile(void* target, TileStrides to, const void* source, TileStrides from, int64_t rows,
               int64_t columns, int64_t size);

// `count` elements that lie `stride` apart: where they are if that is 1, or else in `buffer`.
template <class T>
const T* gathered(const T* source, int64_t stride, int64_t count, T* buffer) {
  if (stride == 1 || count == 1) {
    return source;
  }
  move_tile(buffer, {0, 1}, source, {0, stride}, 1, count, sizeof(T));
  return buffer;
}

}  // namespace tenon_cpu
