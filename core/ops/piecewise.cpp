// Elementwise functions whose results are exact: signs, rounding and relu.
#include <cmath>

#include "ops/forms.hpp"
#include "ops/formula.hpp"
#include "ops/precision.hpp"

namespace tenon {
namespace {

const Op floor_op({
    .signature = "floor(x) -> out",
    .id = 21,
    .doc = "The greatest whole number that is not above x.",
    .family = Family::elementwise,
    .dtypes = dtypes::floating,
    .derivatives = {kZero},
    .samples = "*",
});

const Op round_op({
    .signature = "round(x) -> out",
    .id = 22,
    .doc = "The nearest whole number. Halves go to the even one.",
    .family = Family::elementwise,
    .dtypes = dtypes::floating,
    .derivatives = {kZero},
    .samples = "*",
});

const Op neg_op({
    .signature = "neg(x) -> out",
    .id = 64,
    .doc = "-x.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .decompose = [](const Call& call) -> Results { return call.in(0) * -1; },
    .derivatives = {{{.vjp = [](const Point&, const Tensor& v) { return -v; }}}},
    .samples = "*",
});

const Op abs_op({
    .signature = "abs(x) -> out",
    .id = 65,
    .doc = "|x|. The lowest integer stays as it is.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    // Adding 0 turns -0 into 0.
    .decompose = [](const Call& call) -> Results {
      return where(call.in(0) < 0, -call.in(0), call.in(0)) + 0;
    },
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return v * sign(at.in(0)); }}}},
    .samples = "*:nonzero",
});

Tensor relu_backward(const Tensor& grad, const Tensor& result);

const Op relu_op({
    .signature = "relu(x) -> out",
    .id = 67,
    .doc = "maximum(x, 0): NaN stays, and -0 gives either zero.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .either_zero = true,
    .decompose = [](const Call& call) -> Results { return maximum(call.in(0), 0); },
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        return relu_backward(v, at.result());
                      }}}},
    .samples = "*:nonzero",
});

const Op relu_backward_op({
    .signature = "relu_backward(grad, result) -> out",
    .id = 68,
    .doc = "result <= 0 ? 0 : grad.",
    .family = Family::elementwise,
    .dtypes = dtypes::floating,
    .decompose = [](const Call& call) -> Results { return where(call.in(1) <= 0, 0, call.in(0)); },
    .derivatives = {{
        {reads::in1, [](const Point& at, const Tensor& v) { return relu_backward(v, at.in(1)); }},
        kZero,
    }},
    .samples = "* *:nonzero",
});

Tensor relu_backward(const Tensor& grad, const Tensor& result) {
  return call(relu_backward_op, {grad, result});
}

const Op copysign_op(binary_formula(
    "copysign(a, b) -> out",
    [](const Tensor& a, const Tensor& b) { return where(signbit(b), -abs(a), abs(a)); },
    slope([](const Tensor& a, const Tensor& b) { return where(signbit(b), -sign(a), sign(a)); }),
    kZero));

/// By Rump, Zimmermann, Boldo and Melquiond's "Computing predecessor and successor in rounding to
/// nearest": a little over half a unit in the last place rounds to a whole one. Some devices cannot
/// show a float's bits.
void run_nextafter(const Call& call) {
  const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
  const DType dtype = result_type(call.inputs);
  const auto [a, b] =
      both_as("nextafter", widened(dtype), call.in(0).to(dtype), call.in(1).to(dtype));
  const int digits = significant_bits(dtype);
  const int top = overflow_exponent(dtype);
  const double unit = std::ldexp(1, -digits);
  const double least = std::ldexp(1, 3 - top - digits);

  const Tensor size = abs(a);
  const Tensor grows = (a == 0) | ((b > a) == (a > 0));
  const auto moved = [&](const Tensor& x, const Operand& step) {
    return where(grows, add(x, step), sub(x, step));
  };
  // Near the subnormals the step would underflow, and among them it is constant.
  const Tensor is_small = size < least / unit / unit;
  const Tensor scaled = where(is_small, size * (1 / unit), size);
  Tensor next = moved(scaled, scaled * (unit * (1 + 2 * unit)));
  next = where(size < least / unit, moved(size, least), where(is_small, next * unit, next));
  next = where(isinf(a), std::ldexp(1 - unit, top), next);
  call.out() = where(isnan(b) | (a == b), b, copysign(next, where(a == 0, b, a))).to(dtype);
}

const Op nextafter_op({
    .signature = "nextafter(a, b) -> out",
    .doc = "A formula with derivatives of its own.",
    .family = Family::elementwise,
    .dtypes = dtypes::floating,
    .run = run_nextafter,
    .derivatives = {{
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) { return where(at.in(0) != at.in(1), v, 0); }},
        kZero,
    }},
});

/// An integer is whole already.
Tensor whole(const Op& op, const Tensor& self, Out out) {
  refuse_complex(op.name, self.dtype());
  return contains(dtypes::bits, self.dtype()) ? deliver(op.name, self.clone(), out)
                                              : call(op, {self}, {}, out);
}

}  // namespace

/// @op method in_place out alias=negative sparse
Tensor neg(const Tensor& self, Out out) {
  return any_sparse(self) ? sparse_negated(self, out) : call(neg_op, {self}, {}, out);
}

/// @op method in_place out alias=absolute
Tensor abs(const Tensor& self, Out out) {
  if (self.is_complex()) [[unlikely]] {
    const Tensor z = kept_from(out, self);
    return deliver("abs", hypot(real(z), imag(z)), out);
  }
  return call(abs_op, {self}, {}, out);
}

/// @op method in_place
Tensor relu(const Tensor& self, Out out) { return call(relu_op, {self}, {}, out); }

/// @op method in_place out
Tensor floor(const Tensor& self, Out out) { return whole(floor_op, self, out); }

/// Halves go to the even neighbour.
/// @op method in_place out
Tensor round(const Tensor& self, Out out) { return whole(round_op, self, out); }

/// To `decimals` places after the point, or before it if that is negative.
/// @op method in_place out family=elementwise
/// @sample * decimals=1
/// @sample * decimals=-1
Tensor round(const Tensor& self, int64_t decimals) {
  if (decimals == 0) {
    return round(self);
  }
  require_floating("round with decimals", self.dtype());
  const Widened wide(self.dtype());
  const Tensor x = wide(self);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return wide.narrowed(decimals > 0 ? round(x * unit) / unit : round(x / unit) * unit);
}

/// @op method in_place out family=elementwise
/// @sample *
Tensor ceil(const Tensor& self, Out out) {
  refuse_complex("ceil", self.dtype());
  return self.is_floating_point() ? neg(floor(-self), out) : floor(self, out);
}

/// @op method in_place out family=elementwise alias=fix
/// @sample *
Tensor trunc(const Tensor& self, Out out) { return where(self < 0, ceil(self), floor(self), out); }

/// 1, -1, or 0 for zeros and NaN.
/// @op method in_place out family=elementwise
/// @sample *:nonzero
Tensor sign(const Tensor& self, Out out) {
  if (self.is_complex()) {
    fail<TypeError>("sign does not take {}. Use sgn().", self.dtype());
  }
  if (self.dtype() == kBool) {
    return deliver("sign", self.clone(), out);
  }
  // A copy that is overwritten stays in the graph, with a gradient of zero.
  const Tensor zero = self.requires_grad() ? self.clone().zero_() : zeros({}, self.options());
  return where(self > 0, 1, where(self < 0, -1, zero), out);
}

/// self - trunc(self)
/// @op method in_place out family=elementwise
/// @sample *
Tensor frac(const Tensor& self, Out out) {
  require_floating("frac", self.dtype());
  return sub(self, trunc(self.detach()), 1, out);
}

/// The magnitude of `self` with the sign of `other`, which is plus for any NaN.
/// @op method in_place out family=elementwise
/// @sample *:nonzero *:nonzero
Tensor copysign(const Tensor& self, const Operand& other) {
  return call(copysign_op, {self, other});
}

/// The float next to `self` in the direction of `other`.
/// @op method in_place out family=elementwise
/// @sample * *
Tensor nextafter(const Tensor& self, const Tensor& other) {
  require_floating("nextafter", result_type({self, other}));
  return call(nextafter_op, {self, other});
}

/// The tensor itself.
/// @op method
Tensor positive(const Tensor& self) {
  refuse_bool("positive", self.dtype());
  return self;
}

}  // namespace tenon
