#include "simd/tile.hpp"

#include <algorithm>
#include <cstdlib>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/tile.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// Interleaving row i with row i + n / 2, log2(n) times over, transposes n rows of n.
template <class D, class T>
HWY_INLINE void transpose_square(D d, T* target, int64_t to, const T* source, int64_t from) {
  constexpr int n = hn::MaxLanes(D());
  hn::Vec<D> rows[n];
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) {
    rows[i] = LoadU(d, source + i * from);
  }
#pragma GCC unroll 4
  for (int stage = 1; stage < n; stage *= 2) {
    hn::Vec<D> mixed[n];
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      mixed[2 * i] = InterleaveWholeLower(d, rows[i], rows[i + n / 2]);
      mixed[2 * i + 1] = InterleaveWholeUpper(d, rows[i], rows[i + n / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) {
      rows[i] = mixed[i];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) {
    StoreU(rows[i], d, target + i * to);
  }
}

// target[r * to + c] = source[c * from + r]. False if the tile is smaller than a square. The last
// square in each direction moves back to fit, and rewrites some elements.
template <class D, class T>
bool transpose(D d, T* target, int64_t to, const T* source, int64_t from, int64_t rows,
               int64_t columns) {
  constexpr int64_t n = hn::MaxLanes(D());
  if (rows < n || columns < n) {
    return false;
  }
  for (int64_t row = 0; row < rows; row += n) {
    const int64_t r = std::min(row, rows - n);
    for (int64_t column = 0; column < columns; column += n) {
      const int64_t c = std::min(column, columns - n);
      transpose_square(d, target + r * to + c, to, source + c * from + r, from);
    }
  }
  return true;
}

template <class T>
HWY_INLINE void move_row(T* target, int64_t to, const T* source, int64_t from, int64_t size) {
  const Tag<T> d;
  int64_t i = 0;
  if (to == 1 && from == 1) {
    if (size * sizeof(T) >= 1024) {
      std::memcpy(target, source, size * sizeof(T));
    } else {
      for_each_vector<T>(size, [&](int64_t j, auto count) {
        store(load(d, source + j, count), target + j, count);
      });
    }
    return;
  }
  if (to == 1 && from == 0) {
    const auto value = Set(d, *source);
    for_each_vector<T>(size, [&](int64_t j, auto count) { store(value, target + j, count); });
    return;
  }
  if (to == 1 && from == -1) {
    for (; i + lanes<T> <= size; i += lanes<T>) {
      store(Reverse(d, load(d, source - i - (lanes<T> - 1))), target + i);
    }
  } else if (to == 1 && from == 2) {
    // Stops early, because the gap after the last element may lie outside the buffer.
    for (; i + lanes<T> < size; i += lanes<T>) {
      store(ConcatEven(d, load(d, source + 2 * i + lanes<T>), load(d, source + 2 * i)), target + i);
    }
  }
#pragma GCC unroll 4
  for (; i < size; ++i) {
    target[i * to] = source[i * from];
  }
}

template <class T>
void move_elements(void* erased_target, TileStrides to, const void* erased_source, TileStrides from,
                   int64_t rows, int64_t columns) {
  T* target = static_cast<T*>(erased_target);
  const T* source = static_cast<const T*>(erased_source);
  const auto swap_roles = [&] {
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
    std::swap(rows, columns);
  };
  if (rows > 1 && (columns == 1 || std::abs(to.row) < std::abs(to.column))) {
    swap_roles();
  }
  if (to.column == 1 && from.row == 1 && from.column != 1) {
    constexpr size_t narrow_square = sizeof(T) == 1 ? 8 : 16 / sizeof(T);
    if (transpose(hn::CappedTag<T, 16>(), target, to.row, source, from.column, rows, columns) ||
        transpose(hn::CappedTag<T, narrow_square>(), target, to.row, source, from.column, rows,
                  columns)) {
      return;
    }
  }
  if (columns < 8 && rows > columns && (to.column != 1 || from.column != 1)) {
    swap_roles();  // for longer inner loops
  }
  for (int64_t r = 0; r < rows; ++r) {
    move_row(target + r * to.row, to.column, source + r * from.row, from.column, columns);
  }
}

}  // namespace

void move_tile(void* target, TileStrides to, const void* source, TileStrides from, int64_t rows,
               int64_t columns, int64_t size) {
  const auto move = size == 4   ? move_elements<uint32_t>
                    : size == 2 ? move_elements<uint16_t>
                    : size == 8 ? move_elements<uint64_t>
                                : move_elements<uint8_t>;
  move(target, to, source, from, rows, columns);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::move_tile(void* target, TileStrides to, const void* source, TileStrides from,
                          int64_t rows, int64_t columns, int64_t size) {
  TENON_CPU_FOR_ISA(move_tile)(target, to, source, from, rows, columns, size);
}
#endif
