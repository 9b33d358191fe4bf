// Our own matrix product, for what oneDNN lacks or gets wrong: float64 and the integers.
#pragma once

#include "base/view.hpp"

namespace tenon_cpu {

// Multiplies stacks of matrices of one shape, any number of times. Operands have any dtype and
// strides: they are converted as they are packed into tiles.
class Gemm {
 public:
  // For products like `out`, with `depth` terms in each sum.
  Gemm(const TenonCall& call, const View& out, int64_t depth);

  // out = a @ b + addend. `addend` may be null, or `out` itself.
  void multiply(const View& out, const View& a, const View& b, const View* addend) const;

  // The dtype in which sums of `dtype` are taken.
  static uint32_t accumulator(uint32_t dtype);

 private:
  uint32_t dtype_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tile_depth_;
  int threads_;
  Scratch scratch_;
};

}  // namespace tenon_cpu
