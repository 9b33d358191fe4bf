// Moving elements between an image's channels and its spatial dimensions.
#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

/// The windows of im2col and col2im over images of one shape, [n, c, height, width].
class Patches {
 public:
  Patches(std::string_view op, IntArrayRef shape, IntArrayRef kernel_size, IntArrayRef dilation,
          IntArrayRef padding, IntArrayRef stride)
      : kernel_(per_dimension(op, "kernel", kernel_size, 2)),
        stride_(per_dimension(op, "stride", stride, 2)),
        padding_(per_dimension(op, "padding", padding, 2)),
        dilation_(per_dimension(op, "dilation", dilation, 2)),
        counts_(window().count(op, shape)) {}

  int64_t taps() const { return product(kernel_); }
  int64_t count() const { return product(counts_); }

  /// [n, c * taps, count], with `outside` for the padding.
  Tensor columns(const Tensor& images, Scalar outside) const {
    Tensor x = window().padded(images, counts_, outside);
    for (int64_t d = 0; d < 2; ++d) {
      x = x.unfold(d + 2, dilation_[d] * (kernel_[d] - 1) + 1, stride_[d])
              .narrow(d + 2, 0, counts_[d])
              .slice(-1, {}, {}, dilation_[d]);
    }
    return in_shape(x.permute({0, 1, 4, 5, 2, 3}).clone(MemoryFormat::Contiguous),
                    {images.size(0), images.size(1) * taps(), count()});
  }

 private:
  Window window() const { return {kernel_, stride_, padding_, dilation_}; }

  Dims kernel_;
  Dims stride_;
  Dims padding_;
  Dims dilation_;
  Dims counts_;
};

/// A copy of x, viewed as `split` and permuted by `order`, in the shape `joined`.
Tensor rearranged(const Tensor& x, IntArrayRef split, IntArrayRef order, IntArrayRef joined) {
  return in_shape(x.reshape(split).permute(order).clone(MemoryFormat::Contiguous), joined);
}

/// The sizes before the last three, [c, height, width].
Dims leading_sizes(std::string_view op, const Tensor& x, int64_t factor) {
  if (x.dim() < 3 || factor < 1 || factor > INT32_MAX) {
    fail("{}: expected 3 or more dimensions and a factor from 1 to 2^31 - 1, not {} and {}", op,
         x.sizes(), factor);
  }
  return x.sizes().slice(0, x.dim() - 3);
}

}  // namespace

/// Each window of [n, c, height, width], or of one example, as a column of
/// [n, c * kernel elements, windows]. Python calls it nn.functional.unfold.
/// @op functional
/// @sample [2,2,5,6] kernel_size=(2,3) dilation=(2,1) padding=(1) stride=(1,2)
Tensor im2col(const Tensor& input, IntArrayRef kernel_size, IntArrayRef dilation /*= 1*/,
              IntArrayRef padding /*= 0*/, IntArrayRef stride /*= 1*/) {
  const Tensor x = with_batch_dim("unfold", input, 2);
  const Tensor result =
      Patches("unfold", x.sizes(), kernel_size, dilation, padding, stride).columns(x, 0);
  return input.dim() == 3 ? result.squeeze(0) : result;
}

/// The transpose of im2col: it adds each column back to its window. Python calls it
/// nn.functional.fold.
/// @op functional accuracy=accumulated
/// @sample [2,8,9] output_size=(4,4) kernel_size=(2) padding=(1,0) stride=(2,1)
Tensor col2im(const Tensor& input, IntArrayRef output_size, IntArrayRef kernel_size,
              IntArrayRef dilation /*= 1*/, IntArrayRef padding /*= 0*/,
              IntArrayRef stride /*= 1*/) {
  const Tensor x = with_batch_dim("fold", input, 1);
  Dims shape = {1, 1};
  shape.append(per_dimension("fold", "output size", output_size, 2));
  const int64_t area = checked_numel(shape);
  const Patches patches("fold", shape, kernel_size, dilation, padding, stride);
  if (x.size(1) % patches.taps() != 0 || x.size(2) != patches.count()) {
    fail("fold: the size {} has {} windows of {} elements, which do not fit the input {}",
         output_size, patches.count(), patches.taps(), input.sizes());
  }
  // The padding goes to a spare element past the end.
  const Tensor places = patches.columns(arange(area, x.device()).view(shape), area).flatten();
  shape = shape.with(0, x.size(0)).with(1, x.size(1) / patches.taps());
  const Widened wide(x.dtype());
  const Tensor values = wide(x).reshape({shape[0], shape[1], places.numel()});
  const Tensor totals = values.new_zeros({shape[0], shape[1], area + 1})
                            .scatter_add_(2, places.expand_as(values), values);
  const Tensor result = in_shape(wide.narrowed(totals.narrow(2, 0, area)).contiguous(), shape);
  return input.dim() == 2 ? result.squeeze(0) : result;
}

/// [..., c * r * r, height, width] as [..., c, height * r, width * r].
/// @op
/// @sample [2,8,2,3] upscale_factor=2
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  Dims shape = leading_sizes("pixel_shuffle", input, r);
  if (input.size(-3) % (r * r) != 0) {
    fail("pixel_shuffle: the channels of {} are no multiple of {} squared", input.sizes(), r);
  }
  const Dims split = {product(shape), input.size(-3) / (r * r), r, r, input.size(-2),
                      input.size(-1)};
  shape.append({split[1], split[4] * r, split[5] * r});
  return rearranged(input, split, {0, 1, 4, 2, 5, 3}, shape);
}

/// The inverse of pixel_shuffle.
/// @op
/// @sample [2,4,6] downscale_factor=2
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  Dims shape = leading_sizes("pixel_unshuffle", input, r);
  if (input.size(-2) % r != 0 || input.size(-1) % r != 0) {
    fail("pixel_unshuffle: the height and width of {} are no multiples of {}", input.sizes(), r);
  }
  const Dims split = {product(shape), input.size(-3), input.size(-2) / r, r, input.size(-1) / r, r};
  shape.append({split[1] * r * r, split[2], split[4]});
  return rearranged(input, split, {0, 1, 3, 5, 2, 4}, shape);
}

/// Interleaves the `groups` runs of channels of [n, c, ...].
/// @op
/// @sample [2,6,3] groups=2
Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  if (input.dim() < 3 || groups < 1 || input.size(1) % groups != 0) {
    fail("channel_shuffle: expected [n, c, ...] with channels that form {} groups, not {}", groups,
         input.sizes());
  }
  const IntArrayRef shape = input.sizes();
  return rearranged(input, {shape[0], groups, shape[1] / groups, product(shape.slice(2))},
                    {0, 2, 1, 3}, shape);
}

}  // namespace tenon
