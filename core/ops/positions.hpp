// Making and checking the int64 tensors that gather and scatter take.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// An index as int64. Throws unless it is int32, int64 or empty.
Tensor as_positions(std::string_view op, const Tensor& index);

/// Counts those that are negative from `size`. Any that are out of range stay as they are.
Tensor wrapped(const Tensor& positions, int64_t size);

/// Has the device report an IndexError unless all are at least 0 and below `size`.
void check_range(const Tensor& positions, int64_t size);

/// Positions of one dimension, laid along `dim` of `shape` and repeated in the others.
Tensor spread_along(const Tensor& positions, IntArrayRef shape, int64_t dim);

/// Where the elements that are not zero come in row-major order. Waits for the current stream.
Tensor nonzero_positions(const Tensor& x);

/// `total` elements in consecutive runs, of the lengths `counts`.
struct Runs {
  Runs(const Tensor& counts, int64_t total);

  /// For each element, its run.
  Tensor owners;
  /// For each element, how many of its run come before it.
  Tensor ranks() const;

 private:
  Tensor starts_;
};

/// The TENON_COMBINE_* that does the work of `combiner` for `dtype`: bool has no sum or product.
int64_t combiner_for(DType dtype, int64_t combiner);

/// scatter_reduce, for operands that agree in shape.
Tensor scatter_reduced(std::string_view op, const Tensor& base, int64_t dim, const Tensor& index,
                       const Tensor& source, std::string_view reduce, bool include_self);

}  // namespace tenon::detail
