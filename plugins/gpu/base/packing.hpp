// How a dimension is cut into the packs of a Walk: the part that is the same for every kernel.
#pragma once

#include "base/offsets.hpp"

namespace tenon::gpu {

enum class Access : uint8_t { packed, stepped, repeated, scalar };

struct WalkOperand {
  void* address;
  int64_t step;  ///< between the elements of a pack; for a scalar, its bits
  Access access;
};

struct Packing {
  int64_t items;
  int64_t column_step;  ///< how many positions apart a pack's elements are
  /// A pack whose first position is below `boundary` has `before` elements, and any other `after`.
  int64_t boundary;
  int before;
  int after;
  bool is_flat;  ///< pack i starts at element i * width of every operand
};

struct PackOptions {
  int dim = 0;  ///< of the layout
  /// A bit for each operand whose packs the kernel moves by offsets that may spoil their alignment.
  uint32_t unaligned = 0;
  /// Whether the packs may be numbered in tiles, which suits an operand that is transposed.
  bool in_tiles = false;
};

/// Makes `layout` count packs, and gives it one more operand: a pack's first position.
Packing cut_into_packs(Layout& layout, const TenonTensor* const* tensors, int width,
                       const PackOptions& options, WalkOperand* operands);

}  // namespace tenon::gpu
