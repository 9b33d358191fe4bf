// One tiled kernel for matmul and the three convolutions, which differ only in how their indices
// map to memory:
//
//   out[batch, row, column] = sum over step of a[batch, row, step] * b[batch, step, column] + bias
#pragma once

#include "base/offsets.hpp"

namespace tenon::gpu {

/// The spatial dimensions of a convolution.
constexpr int kSpatial = 3;

struct TiledProduct {
  /// What one of an index's dimensions adds to each operand's offset and, for a convolution, to
  /// the position in `a`'s spatial dimension `along`.
  struct Dim {
    int64_t size;
    int64_t a = 0;
    int64_t b = 0;
    int64_t out = 0;
    int64_t bias = 0;
    int along = 0;
    int64_t position = 0;
  };

  /// Up to four dimensions, the fastest first.
  struct Index {
    int rank = 0;
    Dim dims[kSpatial + 1];

    void add(const Dim& dim) { dims[rank++] = dim; }
  };

  /// One spatial dimension of `a`. Position p stands for its element (p + origin) / spacing, and
  /// for a zero if there is no such element.
  struct Window {
    int64_t origin = 0;
    int64_t spacing = 1;
    int64_t extent = 1;
    int64_t stride = 0;
  };

  const TenonTensor* a;
  const TenonTensor* b;
  const TenonTensor* bias;  ///< may be nullptr
  const TenonTensor* out;
  Index batch;
  Index row;
  Index step;
  Index column;
  bool has_windows = false;
  Window windows[kSpatial];

  void run(const TenonCall& call) const;
};

}  // namespace tenon::gpu
