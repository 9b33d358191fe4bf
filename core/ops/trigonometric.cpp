// Circular and hyperbolic functions beyond the primitives. Integers give float32.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// From here on, x^2 + 1 rounds to x^2, and x^2 does not overflow yet.
constexpr double kHuge = 0x1p28;

/// An odd function of x, given its value at |x|.
Tensor odd(const Tensor& x, const Tensor& of_magnitude) {
  return where(x < 0, -of_magnitude, where(x == 0, x, of_magnitude));
}

Tensor one_minus_square(const Tensor& x) { return (1 - x) * (1 + x); }

/// -1 to the power of a whole number.
Tensor alternating(const Tensor& whole) { return 1 - 2 * abs(fmod(whole, 2)); }

const Op tan_op(unary_formula(
    "tan(x) -> out", [](const Tensor& x) { return sin(x) / cos(x); },
    [](const Tensor& x) { return 1 / square(cos(x)); }, AutocastClass::float32));

const Op asin_op(unary_formula(
    "asin(x) -> out", [](const Tensor& x) { return atan2(x, sqrt(one_minus_square(x))); },
    [](const Tensor& x) { return rsqrt(one_minus_square(x)); }, AutocastClass::float32));

const Op acos_op(unary_formula(
    "acos(x) -> out", [](const Tensor& x) { return atan2(sqrt(one_minus_square(x)), x); },
    [](const Tensor& x) { return -rsqrt(one_minus_square(x)); }, AutocastClass::float32));

const Op atan_op(unary_formula(
    "atan(x) -> out", [](const Tensor& x) { return atan2(x, ones({}, x.options())); },
    [](const Tensor& x) { return 1 / (1 + x * x); }));

// exp(|x|) overflows before sinh and cosh do, so they multiply by its root twice.
const Op sinh_op(unary_formula(
    "sinh(x) -> out",
    [](const Tensor& x) {
      const Tensor a = abs(x);
      const Tensor grown = expm1(a);
      const Tensor root = exp(a * 0.5);
      return odd(x, where(a < 20, (grown + grown / (grown + 1)) * 0.5, root * 0.5 * root));
    },
    [](const Tensor& x) { return cosh(x); }, AutocastClass::float32));

const Op cosh_op(unary_formula(
    "cosh(x) -> out",
    [](const Tensor& x) {
      const Tensor root = exp(abs(x) * 0.5);
      return root * 0.5 * root + 0.5 / root / root;
    },
    [](const Tensor& x) { return sinh(x); }, AutocastClass::float32));

const Op asinh_op(unary_formula(
    "asinh(x) -> out",
    [](const Tensor& x) {
      const Tensor a = abs(x);
      const Tensor squared = a * a;
      return odd(x, where(a < kHuge, log1p(a + squared / (1 + sqrt(1 + squared))), log(a) + ln2));
    },
    [](const Tensor& x) { return 1 / hypot(x, ones({}, x.options())); }));

const Op acosh_op(unary_formula(
    "acosh(x) -> out",
    [](const Tensor& x) {
      const Tensor excess = x - 1;
      return where(x < kHuge, log1p(excess + sqrt(excess) * sqrt(x + 1)), log(x) + ln2);
    },
    [](const Tensor& x) { return rsqrt((x - 1) * (x + 1)); }));

const Op atanh_op(unary_formula(
    "atanh(x) -> out",
    [](const Tensor& x) {
      const Tensor a = abs(x);
      return odd(x, log1p(2 * a / (1 - a)) * 0.5);
    },
    [](const Tensor& x) { return 1 / one_minus_square(x); }));

const Op sinc_op(unary_formula(
    "sinc(x) -> out",
    [](const Tensor& x) { return where(abs(x) < 0x1p-30, 1, sin_pi(x) / pi / x); },
    [](const Tensor& x) {
      // The closed form cancels near 0, where Taylor's series takes over.
      constexpr std::array kSeries = {
          -1.0 / 3,       1.0 / 30,        -1.0 / 840,          1.0 / 45360,
          -1.0 / 3991680, 1.0 / 518918400, -1.0 / 93405312000.0};
      const Tensor is_small = abs(x) < 0.15;
      const Tensor small = where(is_small, x, 0) * pi;
      const Tensor large = where(is_small, 1, x);
      return where(is_small, pi * small * polynomial(small * small, kSeries),
                   (cos_pi(large) - sinc(large)) / large);
    }));

/// A leg over the hypotenuse, and 0 where both are 0.
Tensor cosine_of(const Tensor& leg, const Tensor& other) {
  const Tensor origin = (leg == 0) & (other == 0);
  return where(origin, 0, leg / hypot(where(origin, 1, leg), other));
}

const Op hypot_op(binary_formula(
    "hypot(a, b) -> out",
    [](const Tensor& a, const Tensor& b) {
      const Tensor longer = maximum(abs(a), abs(b));
      const Tensor ratio = minimum(abs(a), abs(b)) / where(longer == 0, 1, longer);
      return where(isinf(a) | isinf(b), INFINITY, longer * sqrt(1 + ratio * ratio));
    },
    slope([](const Tensor& a, const Tensor& b) { return cosine_of(a, b); }),
    slope([](const Tensor& a, const Tensor& b) { return cosine_of(b, a); })));

const Op angle_op(unary_formula(
    "angle(x) -> out", [](const Tensor& x) { return where(x < 0, pi, where(isnan(x), x, 0)); },
    [](const Tensor& x) { return zeros_like(x); }));

}  // namespace

Tensor detail::sin_pi(const Tensor& x) {
  const Tensor whole = round(x.detach());
  return alternating(whole) * sin((x - whole) * pi);
}

Tensor detail::cos_pi(const Tensor& x) {
  const Tensor whole = round(x.detach());
  return alternating(whole) * cos((x - whole) * pi);
}

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor tan(const Tensor& self) { return call(tan_op, {self}); }

/// @op method in_place out alias=arcsin family=elementwise accuracy=approximated
/// @sample *:unit
Tensor asin(const Tensor& self) { return call(asin_op, {self}); }

/// @op method in_place out alias=arccos family=elementwise accuracy=approximated
/// @sample *:unit
Tensor acos(const Tensor& self) { return call(acos_op, {self}); }

/// @op method in_place out alias=arctan family=elementwise accuracy=approximated
/// @sample *
Tensor atan(const Tensor& self) { return call(atan_op, {self}); }

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor sinh(const Tensor& self) { return call(sinh_op, {self}); }

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor cosh(const Tensor& self) { return call(cosh_op, {self}); }

/// @op method in_place out alias=arcsinh family=elementwise accuracy=approximated
/// @sample *
Tensor asinh(const Tensor& self) { return call(asinh_op, {self}); }

/// @op method in_place out alias=arccosh family=elementwise accuracy=approximated
/// @sample *:positive
Tensor acosh(const Tensor& self) { return call(acosh_op, {self}); }

/// @op method in_place out alias=arctanh family=elementwise accuracy=approximated
/// @sample *:unit
Tensor atanh(const Tensor& self) { return call(atanh_op, {self}); }

/// sin(pi * self) / (pi * self), and 1 at 0.
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor sinc(const Tensor& self) { return call(sinc_op, {self}); }

/// sqrt(self^2 + other^2), without overflow in the squares.
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample * *:nonzero
Tensor hypot(const Tensor& self, const Tensor& other) {
  require_floating("hypot", result_type({self, other}));
  return call(hypot_op, {self, other});
}

/// The argument, from -pi to pi: of a real number, pi if it is negative and otherwise 0. NaN stays.
/// @op method out family=elementwise
/// @sample *:nonzero
Tensor angle(const Tensor& self) {
  return self.is_complex() ? atan2(imag(self), real(self)) : call(angle_op, {self});
}

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor deg2rad(const Tensor& self, Out out) { return mul(self, pi / 180, out); }

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor rad2deg(const Tensor& self, Out out) { return mul(self, 180 / pi, out); }

}  // namespace tenon
