// Operands that a kernel makes up for itself, to hand to a Layout or a Walk.
#pragma once

#include <tenon/plugin.h>

namespace tenon::gpu {

/// A descriptor with a shape and strides of its own, which may be edited.
struct View : TenonTensor {
  int64_t shape[TENON_MAX_RANK];
  int64_t strides[TENON_MAX_RANK];

  explicit View(const TenonTensor* tensor) : TenonTensor(*tensor) {
    for (int d = 0; d < dl.ndim; ++d) {
      shape[d] = dl.shape[d];
      strides[d] = dl.strides[d];
    }
    dl.shape = shape;
    dl.strides = strides;
  }

  /// `tensor` at position 0 of `dim`, for a kernel that steps along that dimension itself.
  View(const TenonTensor* tensor, int dim) : View(tensor) { strides[dim] = 0; }

  View(const View&) = delete;
  View& operator=(const View&) = delete;
};

/// An operand without memory, whose offset is the position in `dim`: always 0 if that is negative.
struct Coordinate : View {
  Coordinate(const TenonTensor* tensor, int dim) : View(tensor) {
    for (int d = 0; d < dl.ndim; ++d) {
      strides[d] = d == dim ? 1 : 0;
    }
  }
};

/// PackOptions::unaligned, for an operand that a kernel moves along by multiples of `stride`.
constexpr uint32_t unaligned_if(int operand, int64_t stride, int width) {
  return stride % width != 0 ? 1U << operand : 0;
}

}  // namespace tenon::gpu
