// Activation functions that are made of straight pieces. At a corner, the gradient is PyTorch's.
#include "ops/layers.hpp"

namespace tenon {

/// x where it is positive, and otherwise x times the slope.
/// @op functional family=elementwise accuracy=approximated
/// @sample *:nonzero negative_slope=0.25
Tensor leaky_relu(const Tensor& input, double negative_slope /*= 0.01*/) {
  require_floating("leaky_relu", input.dtype());
  return where(input > 0, input, input * negative_slope);
}

/// leaky_relu with a learned slope: one, or one for each channel, which is dimension 1.
/// @op method accuracy=rounded autocast=lower
/// @sample [2,3,4]:nonzero [3]
/// @sample [5]:nonzero [1]
Tensor prelu(const Tensor& self, const Tensor& weight, Out out) {
  require_floating("prelu", self.dtype());
  if (weight.dtype() != self.dtype()) {
    fail<TypeError>("prelu: the input is {} and the weight {}", self.dtype(), weight.dtype());
  }
  const bool shared = weight.numel() == 1;
  if (weight.dim() > 1 || (!shared && (self.dim() < 2 || self.size(1) != weight.numel()))) {
    fail("prelu: expected one weight, or one for each channel of {}, not the shape {}",
         self.sizes(), weight.sizes());
  }
  const Tensor slope = shared ? weight.reshape({}) : along_dim(weight, 1, self.dim());
  return where(self > 0, self, self * slope, out);
}

/// leaky_relu with slopes drawn from `lower` to `upper` while training, and otherwise their mean.
/// @op
Tensor rrelu(const Tensor& input, double lower /*= 0.125*/, double upper /*= 0.3333333333333333*/,
             bool training /*= false*/) {
  require_floating("rrelu", input.dtype());
  if (!(lower <= upper)) {
    fail("rrelu: the lower bound {} is above the upper bound {}", lower, upper);
  }
  return training ? where(input > 0, input,
                          input * room_for_draws(empty_like(input)).uniform_(lower, upper))
                  : leaky_relu(input, (lower + upper) / 2);
}

/// x, held between two limits. Unlike clamp's, its gradient is 0 at the limits.
/// @op functional family=elementwise
/// @sample *:small min_val=-0.5 max_val=7.0
/// @sample *:unit min_val=1.0 max_val=2.0
Tensor hardtanh(const Tensor& input, Scalar min_val /*= -1*/, Scalar max_val /*= 1*/) {
  const double least = min_val.to<double>();
  if (least > max_val.to<double>()) {
    fail<ValueError>("hardtanh: min_val {} is above max_val {}", least, max_val.to<double>());
  }
  if (input.dtype() == kBool || (input.dtype() == kUInt8 && least < 0)) {
    fail<TypeError>("hardtanh does not take {} with the lower limit {}", input.dtype(), least);
  }
  const Tensor low = full({}, min_val, input.options());
  const Tensor high = full({}, max_val, input.options());
  return where(input <= low, low, where(input >= high, high, input));
}

/// x, held between 0 and 6.
/// @op functional
Tensor relu6(const Tensor& input) { return hardtanh(input, 0, 6); }

/// relu6(x + 3) / 6.
/// @op functional family=elementwise accuracy=normwise
/// @sample *:unit
Tensor hardsigmoid(const Tensor& input) {
  const Widened wide = widening("hardsigmoid", input);
  return wide.narrowed(relu6(wide(input) + 3) / 6);
}

/// x * hardsigmoid(x).
/// @op functional family=elementwise accuracy=normwise
/// @sample *:unit
Tensor hardswish(const Tensor& input) {
  const Widened wide = widening("hardswish", input);
  const Tensor x = wide(input);
  return wide.narrowed(x * hardsigmoid(x));
}

/// 0 where |x| is at most `lambd`, and otherwise x.
/// @op method family=elementwise
/// @sample *:nonzero lambd=0.0078125
Tensor hardshrink(const Tensor& self, double lambd /*= 0.5*/) {
  require_floating("hardshrink", self.dtype());
  return where(abs(self.detach()) <= lambd, 0, self);
}

/// x, moved towards 0 by at most `lambd`.
/// @op functional family=elementwise accuracy=normwise
/// @sample *:nonzero lambd=0.0078125
Tensor softshrink(const Tensor& input, double lambd /*= 0.5*/) {
  require_floating("softshrink", input.dtype());
  if (!(lambd >= 0)) {
    fail("softshrink: lambd is {}; expected 0 or more", lambd);
  }
  const Tensor x = input.detach();
  return where(abs(x) <= lambd, 0, input - sign(x) * lambd);
}

/// `value` where x is at most the threshold, and otherwise x.
/// @op family=elementwise
/// @sample *:nonzero threshold=0 value=3
Tensor threshold(const Tensor& input, Scalar threshold, Scalar value) {
  const DType dtype = input.dtype();
  refuse_bool("threshold", dtype);
  return where(Widened(dtype)(input.detach()) <= rounded_to(threshold, widened(dtype)),
               rounded_to(value, dtype), input);
}

}  // namespace tenon
