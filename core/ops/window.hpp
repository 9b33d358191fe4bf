// The sliding window that convolution and pooling share. Tensors are [n, c, spatial sizes...].
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

struct Window {
  IntArrayRef kernel;
  IntArrayRef stride;
  IntArrayRef padding;
  IntArrayRef dilation;

  /// Throws, naming `op`, if the window makes no sense for a tensor of the rank of `shape`.
  void check(std::string_view op, IntArrayRef shape) const;
  /// The number of windows in each spatial dimension of `shape`. Throws, naming `op`, if the
  /// window makes no sense or does not fit.
  Dims count(std::string_view op, IntArrayRef shape, bool ceil_mode = false) const;

  /// A tensor of `value` that has room for `shape` and its padding, and for `counts` windows.
  Tensor canvas(IntArrayRef shape, IntArrayRef counts, Scalar value,
                const TensorOptions& options) const;
  /// The view of a canvas that is not padding.
  Tensor inside(const Tensor& canvas, IntArrayRef shape) const;
  /// x on a canvas, or x itself if it needs no padding.
  Tensor padded(const Tensor& x, IntArrayRef counts, Scalar value) const;

  int64_t tap_count() const { return product(kernel); }
  /// The view of a canvas that one position in the kernel, in row-major order, meets in all
  /// windows.
  Tensor tap(const Tensor& canvas, IntArrayRef counts, int64_t position) const;

 private:
  Dims canvas_shape(IntArrayRef shape, IntArrayRef counts) const;
};

/// One value for each of `count` spatial dimensions, from a list of that many or of one.
Dims per_dimension(std::string_view op, std::string_view name, IntArrayRef given, int64_t count);

/// Whether the channels are the innermost dimension, and that differs from contiguous.
bool is_channels_last(const Tensor& x);

/// A new tensor of `shape` that is channels-last if `like` is.
Tensor empty_images_like(const Tensor& like, DType dtype, IntArrayRef shape);

/// x with a batch dimension, for an op on `count` spatial dimensions that also takes one example.
Tensor with_batch_dim(std::string_view op, const Tensor& x, int64_t count);

/// The result of such an op, without the batch dimension if its input had none.
inline Tensor like_input(const Tensor& result, const Tensor& input) {
  return result.dim() == input.dim() ? result : result.squeeze(0);
}

/// x with zeros before and after each spatial dimension, or x itself if there are none to add.
Tensor zero_padded(const Tensor& x, IntArrayRef before, IntArrayRef after);

}  // namespace tenon::detail
