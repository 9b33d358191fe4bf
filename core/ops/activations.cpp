// Activation functions that are curves.
#include <numbers>

#include "ops/layers.hpp"

namespace tenon {
namespace {

/// `above` * x for a positive x, and otherwise `below` * expm1(x / `width`).
Tensor exponential_linear(std::string_view op, const Tensor& input, double above, double below,
                          double width) {
  const Widened wide = widening(op, input);
  const Tensor x = wide(input);
  const Tensor positive = x > 0;
  // An overflow in the branch that is not taken would still make the gradient NaN.
  const Tensor rest = where(positive, 0, width == 1 ? x : x / width);
  return wide.narrowed(where(positive, above == 1 ? x : x * above, expm1(rest) * below));
}

// The smooth activations have derivatives of their own, so backward keeps only their input.

/// An activation that has kernels. Its backward op has the next id.
template <uint32_t kId, Tensor (*kValue)(const Tensor&)>
OpDefinition activation(std::string_view signature, std::string_view doc) {
  return {
      .signature = signature,
      .id = kId,
      .doc = doc,
      .family = Family::elementwise,
      .dtypes = dtypes::floating,
      .accuracy = Accuracy::normwise,
      .decompose = [](const Call& call) -> Results { return kValue(call.in(0)); },
      .derivatives = {{{reads::in0,
                        [](const Point& at, const Tensor& v) {
                          static const Op& backward = *find_op(kId + 1);
                          return call(backward, {v, at.in(0)});
                        }}}},
      .samples = "*",
  };
}

template <uint32_t kId, Tensor (*kSlope)(const Tensor&), Tensor (*kCurvature)(const Tensor&)>
OpDefinition activation_backward(std::string_view signature, std::string_view doc) {
  return {
      .signature = signature,
      .id = kId,
      .doc = doc,
      .family = Family::elementwise,
      .dtypes = dtypes::floating,
      .accuracy = Accuracy::normwise,
      .decompose = [](const Call& call) -> Results { return call.in(0) * kSlope(call.in(1)); },
      .derivatives = {{
          {reads::in1,
           [](const Point& at, const Tensor& v) {
             static const Op& backward = *find_op(kId);
             return call(backward, {v, at.in(1)});
           }},
          {reads::in0 | reads::in1,
           [](const Point& at, const Tensor& v) {
             return kCurvature(Widened(v.dtype())(at.in(1))) * v * at.in(0);
           }},
      }},
      .samples = "* *",
  };
}

constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

Tensor normal_cdf(const Tensor& x) { return erfc(x * (-1 / std::numbers::sqrt2)) * 0.5; }
Tensor gelu_value(const Tensor& x) { return normal_cdf(x).mul_(x); }
Tensor gelu_slope(const Tensor& x) {
  return add(normal_cdf(x), x * exp(x * x * -0.5), kNormalPeak);
}
Tensor gelu_curvature(const Tensor& x) { return exp(x * x * -0.5) * (2 - x * x) * kNormalPeak; }

const Op gelu_op(activation<83, gelu_value>(
    "gelu(x) -> out",
    "x * cdf(x), where cdf(x) = (1 + erf(x / sqrt(2))) / 2. Like the formula, -inf gives NaN."));
const Op gelu_backward_op(activation_backward<84, gelu_slope, gelu_curvature>(
    "gelu_backward(grad, x) -> out", "grad * (cdf(x) + x * exp(-x^2 / 2) / sqrt(2 * pi))."));

// The approximation's (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
constexpr double kLinearTerm = 4 * kNormalPeak;
constexpr double kCubicTerm = 0.044715 * kLinearTerm;

Tensor gelu_tanh_value(const Tensor& x) {
  return (x * x).mul_(kCubicTerm).add_(kLinearTerm).mul_(x).sigmoid_().mul_(x);
}
Tensor gelu_tanh_slope(const Tensor& x) {
  const Tensor squares = x * x;
  const Tensor u = x * (squares * kCubicTerm + kLinearTerm);
  // Not 1 - sigmoid(u), whose rounding the factor beside it would magnify.
  return sigmoid(u) * (1 + sigmoid(-u) * x * (squares * (3 * kCubicTerm) + kLinearTerm));
}
Tensor gelu_tanh_curvature(const Tensor& x) {
  const Tensor squares = x * x;
  const Tensor u = x * (squares * kCubicTerm + kLinearTerm);
  const Tensor gate = sigmoid(u);
  const Tensor rest = sigmoid(-u);
  const Tensor rate = squares * (3 * kCubicTerm) + kLinearTerm;
  return gate * rest * (2 * rate + squares * (6 * kCubicTerm) + x * (rest - gate) * rate * rate);
}

const Op gelu_tanh_op(activation<85, gelu_tanh_value>(
    "gelu_tanh(x) -> out",
    "x * s, where s = (1 + tanh(u)) / 2 and u = sqrt(2 / pi) * (x + 0.044715 * x^3)."));
const Op gelu_tanh_backward_op(activation_backward<86, gelu_tanh_slope, gelu_tanh_curvature>(
    "gelu_tanh_backward(grad, x) -> out",
    "grad * (s + 2 * x * s * (1 - s) * du/dx), with s and u as in gelu_tanh."));

Tensor silu_value(const Tensor& x) { return sigmoid(x).mul_(x); }
Tensor silu_slope(const Tensor& x) {
  const Tensor gate = sigmoid(x);
  return gate * (1 + (1 - gate) * x);
}
Tensor silu_curvature(const Tensor& x) {
  const Tensor gate = sigmoid(x);
  const Tensor rest = sigmoid(-x);
  return gate * rest * (2 + x * (rest - gate));
}

const Op silu_op(activation<87, silu_value>("silu(x) -> out", "x * sigmoid(x)."));
const Op silu_backward_op(activation_backward<88, silu_slope, silu_curvature>(
    "silu_backward(grad, x) -> out", "grad * s * (1 + x * (1 - s)), where s = sigmoid(x)."));

const Op mish_op(unary_formula(
    "mish(x) -> out", [](const Tensor& x) { return exp(x).log1p_().tanh_().mul_(x); },
    [](const Tensor& x) {
      const Tensor gate = tanh(softplus(x));
      return gate + x * sigmoid(x) * (1 - gate * gate);
    }));

Tensor of_floats(const Op& op, const Tensor& input) {
  require_floating(op.name, input.dtype());
  return call(op, {input});
}

}  // namespace

/// x times the normal distribution function of x, or with "tanh" an approximation of it.
/// @op functional family=elementwise accuracy=normwise
/// @sample *
/// @sample * approximate=tanh
Tensor gelu(const Tensor& input, std::string_view approximate /*= "none"*/) {
  if (approximate != "none" && approximate != "tanh") {
    fail(R"(gelu: approximate is "{}"; expected "none" or "tanh")", approximate);
  }
  return of_floats(approximate == "none" ? gelu_op : gelu_tanh_op, input);
}

/// x * sigmoid(x).
/// @op functional family=elementwise accuracy=normwise
/// @sample *
Tensor silu(const Tensor& input) { return of_floats(silu_op, input); }

/// log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold.
/// @op functional family=elementwise accuracy=normwise autocast=float32
/// @sample *
/// @sample * beta=2.0 threshold=30.0
Tensor softplus(const Tensor& input, double beta /*= 1*/, double threshold /*= 20*/, Out out) {
  const Widened wide = widening("softplus", input);
  const Tensor x = wide(input);
  const Tensor scaled = beta == 1 ? x : x * beta;
  const Tensor is_linear = scaled > threshold;
  const Tensor curve = log1p(exp(where(is_linear, 0, scaled)));
  return deliver("softplus", wide.narrowed(where(is_linear, x, beta == 1 ? curve : curve / beta)),
                 out);
}

/// x * tanh(softplus(x)).
/// @op functional family=elementwise accuracy=normwise
/// @sample *
Tensor mish(const Tensor& input) { return of_floats(mish_op, input); }

/// log(sigmoid(x)), without overflow.
/// @op functional family=elementwise accuracy=normwise
/// @sample *
Tensor logsigmoid(const Tensor& input) {
  const Widened wide = widening("logsigmoid", input);
  const Tensor x = wide(input);
  const Tensor below = x < 0;
  return wide.narrowed(where(below, x, 0) - log1p(exp(where(below, x, -x))));
}

/// x where it is positive, and otherwise alpha * (exp(x) - 1).
/// @op functional family=elementwise accuracy=normwise
/// @sample *:nonzero alpha=0.5
Tensor elu(const Tensor& input, double alpha /*= 1*/) {
  return exponential_linear("elu", input, 1, alpha, 1);
}

/// x where it is positive, and otherwise alpha * (exp(x / alpha) - 1).
/// @op family=elementwise accuracy=normwise
/// @sample *:nonzero alpha=2.0
Tensor celu(const Tensor& input, double alpha /*= 1*/) {
  if (alpha == 0) {
    fail("celu: alpha cannot be 0");
  }
  return exponential_linear("celu", input, 1, alpha, alpha);
}

/// The multiple of elu that keeps a mean of 0 and a variance of 1.
/// @op family=elementwise accuracy=normwise
/// @sample *:nonzero
Tensor selu(const Tensor& input) {
  return exponential_linear("selu", input, kSeluScale, kSeluScale * kSeluAlpha, 1);
}

/// x - tanh(x).
/// @op functional family=elementwise accuracy=normwise
/// @sample *
Tensor tanhshrink(const Tensor& input) {
  const Widened wide(real_dtype({input}));
  const Tensor x = wide(input);
  return wide.narrowed(x - tanh(x));
}

/// x / (1 + |x|).
/// @op functional family=elementwise accuracy=normwise
/// @sample *:nonzero
Tensor softsign(const Tensor& input) {
  const Widened wide(real_dtype({input}));
  const Tensor x = wide(input);
  return wide.narrowed(x / (abs(x) + 1));
}

/// The first half along `dim`, times the sigmoid of the second.
/// @op functional accuracy=normwise
/// @sample [3,8]
/// @sample [4,3,2] dim=0
Tensor glu(const Tensor& input, int64_t dim /*= -1*/) {
  const Widened wide = widening("glu", input);
  dim = wrap_dim("glu", dim, input.dim());
  if (input.dim() == 0 || input.size(dim) % 2 != 0) {
    fail("glu: cannot halve dimension {} of the shape {}", dim, input.sizes());
  }
  const Tensor x = wide(input);
  const int64_t half = x.size(dim) / 2;
  return wide.narrowed(x.narrow(dim, 0, half) * sigmoid(x.narrow(dim, half, half)));
}

/// The softmax of -x.
/// @op functional accuracy=normwise
/// @sample [3,5] dim=1
Tensor softmin(const Tensor& input, int64_t dim, std::optional<DType> dtype /*= {}*/) {
  return softmax(-input, dim, dtype);
}

/// A differentiable sample of the categories whose unnormalised log-probabilities lie along `dim`.
/// With `hard` it is one-hot, and has the gradient of the soft one.
/// @op functional
Tensor gumbel_softmax(const Tensor& logits, double tau /*= 1*/, bool hard /*= false*/,
                      int64_t dim /*= -1*/) {
  const Widened wide = widening("gumbel_softmax", logits);
  const Tensor x = wide(logits);
  const Tensor uniform = maximum(rand(x.sizes(), x.options()), 0x1p-64);
  const Tensor soft = softmax((x - uniform.log_().neg_().log_()) / tau, dim);
  if (!hard) {
    return wide.narrowed(soft);
  }
  return wide.narrowed(
      with_gradient_of(zeros_like(soft).scatter_(dim, soft.argmax(dim, true), 1), soft));
}

}  // namespace tenon
