// Elementwise functions whose results are exact: signs, rounding and relu.
#include "ops/define.hpp"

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

/// An integer is whole already.
Tensor whole(const Op& op, const Tensor& self, Out out) {
  return self.is_floating_point() ? call(op, {self}, {}, out) : deliver(op.name, self.clone(), out);
}

}  // namespace

/// @op method in_place out
Tensor neg(const Tensor& self, Out out) { return call(neg_op, {self}, {}, out); }

/// @op method in_place out
Tensor abs(const Tensor& self, Out out) { return call(abs_op, {self}, {}, out); }

/// @op method in_place
Tensor relu(const Tensor& self, Out out) { return call(relu_op, {self}, {}, out); }

/// @op method in_place out
Tensor floor(const Tensor& self, Out out) { return whole(floor_op, self, out); }

/// Halves go to the even neighbour.
/// @op method in_place out
Tensor round(const Tensor& self, Out out) { return whole(round_op, self, out); }

/// @op method in_place out family=elementwise
/// @sample *
Tensor ceil(const Tensor& self, Out out) {
  return self.is_floating_point() ? neg(floor(-self), out) : floor(self, out);
}

/// @op method in_place out family=elementwise
/// @sample *
Tensor trunc(const Tensor& self, Out out) { return where(self < 0, ceil(self), floor(self), out); }

/// 1, -1, or 0 for zeros and NaN.
/// @op method in_place out family=elementwise
/// @sample *:nonzero
Tensor sign(const Tensor& self, Out out) {
  if (self.dtype() == kBool) {
    return deliver("sign", self.clone(), out);
  }
  // A copy that is overwritten stays in the graph, with a gradient of zero.
  const Tensor zero = self.requires_grad() ? self.clone().zero_() : zeros({}, self.options());
  return where(self > 0, 1, where(self < 0, -1, zero), out);
}

}  // namespace tenon
