// Elementwise functions of a real number. Integers give float32.
#include <numbers>

#include "ops/define.hpp"

namespace tenon {
namespace {

/// `own` with what all of these functions share.
OpDefinition real_function(OpDefinition own) {
  own.family = Family::elementwise;
  own.dtypes = dtypes::floating;
  own.accuracy = own.accuracy == Accuracy::exact ? Accuracy::approximated : own.accuracy;
  own.samples = own.samples.empty() ? "*" : own.samples;
  return own;
}

Tensor erf_slope(const Tensor& x, const Tensor& v) {
  const Tensor wide = Widened(v.dtype())(x);
  return v * (2 * std::numbers::inv_sqrtpi * exp(-wide * wide));
}

const Op sqrt_op(real_function({
    .signature = "sqrt(x) -> out",
    .id = 23,
    .doc = "The square root.",
    .accuracy = Accuracy::rounded,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) { return v / (2 * at.result()); }}}},
    .samples = "*:positive",
}));

const Op exp_op(real_function({
    .signature = "exp(x) -> out",
    .id = 24,
    .doc = "e to the power x.",
    .autocast = AutocastClass::float32,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) { return v * at.result(); }}}},
}));

const Op expm1_op(real_function({
    .signature = "expm1(x) -> out",
    .id = 25,
    .doc = "exp(x) - 1, accurate near 0.",
    .autocast = AutocastClass::float32,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) { return v * (at.result() + 1); }}}},
}));

const Op log_op(real_function({
    .signature = "log(x) -> out",
    .id = 26,
    .doc = "The natural logarithm.",
    .autocast = AutocastClass::float32,
    .derivatives = {{{reads::in0, [](const Point& at, const Tensor& v) { return v / at.in(0); }}}},
    .samples = "*:positive",
}));

const Op log1p_op(real_function({
    .signature = "log1p(x) -> out",
    .id = 27,
    .doc = "log(1 + x), accurate near 0.",
    .autocast = AutocastClass::float32,
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return v / (at.in(0) + 1); }}}},
    .samples = "*:positive\n*:unit",
}));

const Op sin_op(real_function({
    .signature = "sin(x) -> out",
    .id = 28,
    .doc = "The sine, of any finite x however large.",
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return v * cos(at.in(0)); }}}},
}));

const Op cos_op(real_function({
    .signature = "cos(x) -> out",
    .id = 29,
    .doc = "The cosine, of any finite x however large.",
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return -v * sin(at.in(0)); }}}},
}));

const Op tanh_op(real_function({
    .signature = "tanh(x) -> out",
    .id = 30,
    .doc = "The hyperbolic tangent.",
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        return v * (1 - square(Widened(v.dtype())(at.result())));
                      }}}},
}));

const Op erf_op(real_function({
    .signature = "erf(x) -> out",
    .id = 31,
    .doc = "The error function.",
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return erf_slope(at.in(0), v); }}}},
}));

const Op erfc_op(real_function({
    .signature = "erfc(x) -> out",
    .id = 32,
    .doc = "1 - erf(x), accurate for large x.",
    .derivatives = {{{reads::in0,
                      [](const Point& at, const Tensor& v) { return erf_slope(at.in(0), -v); }}}},
}));

const Op sigmoid_op(real_function({
    .signature = "sigmoid(x) -> out",
    .id = 69,
    .doc = "1 / (1 + exp(-x)).",
    .decompose = [](const Call& call) -> Results {
      const Tensor small = exp(-abs(call.in(0)));
      return where(call.in(0) < 0, small, 1) / (1 + small);
    },
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        const Tensor y = Widened(v.dtype())(at.result());
                        return v * y * (1 - y);
                      }}}},
}));

}  // namespace

/// @op method in_place out
Tensor sqrt(const Tensor& self, Out out) { return call(sqrt_op, {self}, {}, out); }

/// @op method in_place out
Tensor exp(const Tensor& self, Out out) { return call(exp_op, {self}, {}, out); }

/// @op method in_place out
Tensor expm1(const Tensor& self, Out out) { return call(expm1_op, {self}, {}, out); }

/// @op method in_place out
Tensor log(const Tensor& self, Out out) { return call(log_op, {self}, {}, out); }

/// @op method in_place out
Tensor log1p(const Tensor& self, Out out) { return call(log1p_op, {self}, {}, out); }

/// @op method in_place out
Tensor sin(const Tensor& self, Out out) { return call(sin_op, {self}, {}, out); }

/// @op method in_place out
Tensor cos(const Tensor& self, Out out) { return call(cos_op, {self}, {}, out); }

/// @op method in_place out
Tensor tanh(const Tensor& self, Out out) { return call(tanh_op, {self}, {}, out); }

/// @op method in_place out
Tensor erf(const Tensor& self, Out out) { return call(erf_op, {self}, {}, out); }

/// @op method in_place out
Tensor erfc(const Tensor& self, Out out) { return call(erfc_op, {self}, {}, out); }

/// @op method in_place out
Tensor sigmoid(const Tensor& self, Out out) { return call(sigmoid_op, {self}, {}, out); }

/// 1 / sqrt(self)
/// @op method in_place out family=elementwise accuracy=approximated autocast=float32
/// @sample *:positive
Tensor rsqrt(const Tensor& self, Out out) {
  const Widened wide(is_continuous(self.dtype()) ? self.dtype() : get_default_dtype());
  return deliver("rsqrt", wide.narrowed(1 / sqrt(wide(self))), out);
}

}  // namespace tenon
