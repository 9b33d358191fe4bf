// The private format of a buffer (ALLOC-7). Only this file knows where an element is.
#pragma once

#include <cstdlib>
#include <memory>
#include <span>
#include <tenon/sdk/view.hpp>
#include <vector>

namespace tenon::npu {

/// An array as a matrix, cut into tiles of 32x32 elements and padded to whole tiles. Its columns
/// are the last dimension above size 1. A vector is folded into rows of 32. An int64 has 32 bits.
struct Format {
  static constexpr int64_t kTile = 32;

  Format(uint32_t element_type, std::span<const int64_t> sizes);

  uint64_t bytes() const;
  int64_t position(int64_t row, int64_t column) const {
    return (row / kTile * tiles_across + column / kTile) * kTile * kTile + row % kTile * kTile +
           column % kTile;
  }

  uint32_t dtype;
  std::vector<int64_t> shape;
  int64_t numel = 1;
  int64_t columns = 1;
  int64_t tiles_across = 1;
};

/// What a buffer's handle points at.
struct Buffer {
  explicit Buffer(Format layout);

  /// Whether the view is all of this buffer, in its own shape.
  bool is_whole(const sdk::View& view) const;

  const Format format;
  const std::unique_ptr<void, decltype(&std::free)> tiles;
};

/// Throws unless the line has its Buffer's dtype and stays inside it.
void check(const sdk::Line& line);

/// Move a line of a Buffer to and from consecutive elements of its dtype, at any alignment.
void load(const sdk::Line& line, void* elements);
void store(const sdk::Line& line, const void* elements);

/// Returns `value`, or throws TENON_DOES_NOT_FIT.
int32_t narrowed(int64_t value);

}  // namespace tenon::npu
