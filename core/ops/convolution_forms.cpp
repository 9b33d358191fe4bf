// The public forms of convolution: by rank, transposed, and with padding by name.
#include "ops/convolution.hpp"
#include "ops/layers.hpp"

namespace tenon {
namespace {

void check_weight(std::string_view op, int64_t rank, const Tensor& weight) {
  if (weight.dim() != rank + 2) {
    fail("{}: expected a weight of {} dimensions, not the shape {}", op, rank + 2, weight.sizes());
  }
}

int64_t spatial_rank(std::string_view op, const Tensor& weight) {
  if (weight.dim() < 3 || weight.dim() > 5) {
    fail("{}: expected a weight of 3 to 5 dimensions, not the shape {}", op, weight.sizes());
  }
  return weight.dim() - 2;
}

Tensor convolve(std::string_view op, int64_t rank, const Tensor& input, const Tensor& weight,
                const Tensor& bias, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                int64_t groups) {
  check_weight(op, rank, weight);
  return like_input(convolved(with_batch_dim(op, input, rank), weight, bias,
                              {Attr(per_dimension(op, "stride", stride, rank)),
                               Attr(per_dimension(op, "padding", padding, rank)),
                               Attr(per_dimension(op, "dilation", dilation, rank)), groups}),
                    input);
}

Tensor convolve_transposed(std::string_view op, int64_t rank, const Tensor& input,
                           const Tensor& weight, const Tensor& bias, IntArrayRef stride,
                           IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
                           IntArrayRef dilation, Out out) {
  check_weight(op, rank, weight);
  const Tensor x = with_batch_dim(op, input, rank);
  if (groups < 1 || x.size(1) != weight.size(0) || x.size(1) % groups != 0) {
    fail("{}: with {} groups, the weight {} does not fit the input {}", op, groups, weight.sizes(),
         input.sizes());
  }
  Dims shape = {x.size(0), checked_numel({weight.size(1), groups})};
  if (bias.defined() && bias.sizes() != IntArrayRef(shape[1])) {
    fail("{}: expected a bias for each of {} channels, not the shape {}", op, shape[1],
         bias.sizes());
  }
  const Dims steps = per_dimension(op, "stride", stride, rank);
  const Dims margins = per_dimension(op, "padding", padding, rank);
  const Dims gaps = per_dimension(op, "dilation", dilation, rank);
  const Dims extra = per_dimension(op, "output padding", output_padding, rank);
  Window{weight.sizes().slice(2), steps, margins, gaps}.check(op, x.sizes());
  Dims added;
  for (int64_t d = 0; d < rank; ++d) {
    if (extra[d] < 0 || extra[d] >= std::max(steps[d], gaps[d])) {
      fail("{}: the output padding {} must be 0 or more, and below the stride {} or dilation {}",
           op, extra, steps, gaps);
    }
    shape.push_back((x.size(d + 2) - 1) * steps[d] - 2 * margins[d] +
                    gaps[d] * (weight.size(d + 2) - 1) + extra[d] + 1);
    if (shape.back() < 1 || x.size(d + 2) == 0) {
      fail("{}: the input {} and weight {} leave no output with the padding {}", op, input.sizes(),
           weight.sizes(), margins);
    }
    // Output padding of a whole stride makes room for more windows than the input has values.
    added.push_back(extra[d] / steps[d]);
  }
  if (weight.dtype() != x.dtype() || (bias.defined() && bias.dtype() != x.dtype())) {
    fail<TypeError>("{}: the weight and bias must be {}, as the input is", op, x.dtype());
  }
  // The op has no bias, and a sum that is rounded before the bias is added may lose all its digits.
  const auto wide = [&](const Tensor& y) { return bias.defined() ? y.to(widened(y.dtype())) : y; };
  Tensor result = convolved_back(zero_padded(wide(x), Dims(rank, 0), added), wide(weight), shape,
                                 {Attr(steps), Attr(margins), Attr(gaps), groups});
  if (bias.defined()) {
    result = room_for(std::move(result), {bias});
    result.add_(along_dim(wide(bias), 1, result.dim()));
  }
  return deliver(op, like_input(result.to(x.dtype()), input), out);
}

}  // namespace

/// The cross-correlation of [n, c, length], or of one example, with a weight
/// [o, c / groups, ...].
/// @op
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
              IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
              int64_t groups /*= 1*/) {
  return convolve("conv1d", 1, input, weight, bias, stride, padding, dilation, groups);
}

/// The cross-correlation of [n, c, height, width], or of one example, with a weight
/// [o, c / groups, ...].
/// @op accuracy=accumulated
/// @sample [2,5,5] [3,2,2,2] [3] stride=(2) padding=(1)
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
              IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
              int64_t groups /*= 1*/) {
  return convolve("conv2d", 2, input, weight, bias, stride, padding, dilation, groups);
}

/// The cross-correlation of [n, c, depth, height, width], or of one example, with a weight
/// [o, c / groups, ...].
/// @op
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
              IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
              int64_t groups /*= 1*/) {
  return convolve("conv3d", 3, input, weight, bias, stride, padding, dilation, groups);
}

/// A convolution of the weight's rank whose padding is "valid", which is none, or "same", which
/// keeps the input's size. "same" puts an odd element at the end, and needs a stride of 1.
/// @op functional accuracy=accumulated
/// @sample [2,2,5,4] [3,2,2,3] [3] padding=same dilation=(3,1)
Tensor convolution_mode(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
                        IntArrayRef stride /*= 1*/, std::string_view padding /*= "valid"*/,
                        IntArrayRef dilation /*= 1*/, int64_t groups /*= 1*/) {
  constexpr std::string_view kName = "convolution";
  const int64_t rank = spatial_rank(kName, weight);
  if (padding == "valid") {
    return convolve(kName, rank, input, weight, bias, stride, 0, dilation, groups);
  }
  if (padding != "same") {
    fail(R"({}: the padding is "{}"; expected "valid" or "same")", kName, padding);
  }
  const Dims none(rank, 0);
  const Dims steps = per_dimension(kName, "stride", stride, rank);
  const Dims gaps = per_dimension(kName, "dilation", dilation, rank);
  if (IntArrayRef(steps) != Dims(rank, 1)) {
    fail(R"({}: the padding "same" needs a stride of 1, not {})", kName, stride);
  }
  const Tensor x = with_batch_dim(kName, input, rank);
  Window{weight.sizes().slice(2), steps, none, gaps}.check(kName, x.sizes());
  Dims both_sides;
  Dims odd;
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t total = gaps[d] * (weight.size(d + 2) - 1);
    both_sides.push_back(total / 2);
    odd.push_back(total % 2);
  }
  return like_input(
      convolve(kName, rank, zero_padded(x, none, odd), weight, bias, 1, both_sides, gaps, groups),
      input);
}

/// The transpose of conv1d, with a weight [c, o / groups, ...]. `output_padding` lengthens the
/// result, to choose among the sizes that a stride maps to the input's.
/// @op accuracy=accumulated autocast=lower
/// @sample [2,2,4] [2,3,2] - dilation=(3) output_padding=(2)
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
                        IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/,
                        IntArrayRef output_padding /*= 0*/, int64_t groups /*= 1*/,
                        IntArrayRef dilation /*= 1*/, Out out) {
  return convolve_transposed("conv_transpose1d", 1, input, weight, bias, stride, padding,
                             output_padding, groups, dilation, out);
}

/// The transpose of conv2d, with a weight [c, o / groups, ...]. `output_padding` lengthens the
/// result, to choose among the sizes that a stride maps to the input's.
/// @op accuracy=accumulated autocast=lower
/// @sample [2,4,3,3] [4,2,3,2] [4] stride=(2,3) padding=(1,0) output_padding=(1) groups=2
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
                        IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/,
                        IntArrayRef output_padding /*= 0*/, int64_t groups /*= 1*/,
                        IntArrayRef dilation /*= 1*/, Out out) {
  return convolve_transposed("conv_transpose2d", 2, input, weight, bias, stride, padding,
                             output_padding, groups, dilation, out);
}

/// The transpose of conv3d, with a weight [c, o / groups, ...]. `output_padding` lengthens the
/// result, to choose among the sizes that a stride maps to the input's.
/// @op accuracy=accumulated autocast=lower
/// @sample [2,2,3,2] [2,1,2,2,2] [1] stride=(2)
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
                        IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/,
                        IntArrayRef output_padding /*= 0*/, int64_t groups /*= 1*/,
                        IntArrayRef dilation /*= 1*/, Out out) {
  return convolve_transposed("conv_transpose3d", 3, input, weight, bias, stride, padding,
                             output_padding, groups, dilation, out);
}

/// A convolution of the weight's rank, or its transpose.
/// @op accuracy=accumulated autocast=lower
/// @sample [2,2,6] [3,2,2] [3] stride=(2)
/// @sample [2,2,4] [2,3,2] - stride=(2) transposed=true output_padding=(1)
Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/,
                   IntArrayRef stride /*= 1*/, IntArrayRef padding /*= 0*/,
                   IntArrayRef dilation /*= 1*/, bool transposed /*= false*/,
                   IntArrayRef output_padding /*= 0*/, int64_t groups /*= 1*/, Out out) {
  constexpr std::string_view kName = "convolution";
  const int64_t rank = spatial_rank(kName, weight);
  if (transposed) {
    return convolve_transposed(kName, rank, input, weight, bias, stride, padding, output_padding,
                               groups, dilation, out);
  }
  return deliver(
      kName, convolve(kName, rank, input, weight, bias, stride, padding, dilation, groups), out);
}

}  // namespace tenon
