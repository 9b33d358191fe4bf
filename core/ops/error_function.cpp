// Relatives of the error function: its inverse, its scaled tail, and the normal distribution.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

Tensor scaled_tail(const Tensor& given) {
  // Below this the result overflows in any dtype.
  const Tensor x = maximum(given, -30);
  // The square of `head` is exact, so exp does not magnify a rounding.
  const Tensor head = round(x * 64) / 64;
  const Tensor near = exp(head * head) * (exp((x - head) * (x + head)) * erfc(x));

  const Tensor ratio = -0.5 / (x * x);
  Tensor series = ones_like(x);
  for (int k = by_precision(x, 6, 16); k > 0; --k) {
    series = 1 + series * ratio * (2 * k - 1);
  }
  // Beyond 9, erfc underflows in float32.
  return where(x < 9, near, series * inv_sqrtpi / x);
}

/// The x >= 0 with erf(x) = y and erfc(x) = rest. Each is accurate where the other is near 1.
Tensor inverse_erf(const Tensor& y, const Tensor& rest) {
  // Winitzki's approximation has two or three digits, and Newton's steps double them.
  constexpr double kShape = 0.147;
  const Tensor log_rest = log(rest);
  const Tensor depth = log_rest + log1p(y);
  const Tensor u = 2 / (pi * kShape) + depth / 2;
  const Tensor central = y < 0.5;
  Tensor x = where(y < 0.01, y, sqrt(sqrt(u * u - depth / kShape) - u));
  for (int step = by_precision(y, 2, 3); step > 0; --step) {
    const Tensor tail = scaled_tail(x);
    const Tensor error =
        where(central, (y - erf(x)) * exp(x * x), (log(tail) - x * x - log_rest) * tail);
    x += error * (0.5 / inv_sqrtpi);
  }
  return where(rest == 0, INFINITY, x);
}

const Op erfcx_op(unary_formula(
    "erfcx(x) -> out", [](const Tensor& x) { return scaled_tail(x); },
    [](const Tensor& x) { return 2 * (x * special_erfcx(x) - inv_sqrtpi); }));

const Op erfinv_op(unary_formula(
    "erfinv(x) -> out",
    [](const Tensor& y) { return copysign(inverse_erf(abs(y), 1 - abs(y)), y); },
    [](const Tensor& y) { return exp(square(erfinv(y))) * (0.5 / inv_sqrtpi); },
    AutocastClass::float32));

const Op ndtri_op(unary_formula(
    "ndtri(x) -> out",
    [](const Tensor& p) {
      const Tensor y = 2 * p - 1;
      return copysign(inverse_erf(abs(y), 2 * minimum(p, 1 - p)) * sqrt2, y);
    },
    [](const Tensor& p) { return exp(square(special_ndtri(p)) / 2) * (sqrt2 / inv_sqrtpi); }));

const Op log_ndtr_op(unary_formula(
    "log_ndtr(x) -> out",
    [](const Tensor& x) {
      const Tensor t = x / sqrt2;
      return where(x < -1, log(scaled_tail(-t) / 2) - x * 0.5 * x, log1p(erfc(t) * -0.5));
    },
    [](const Tensor& x) {
      // The density over the distribution. On the left both underflow, and on the right erfcx
      // overflows.
      const Tensor is_left = x < 0;
      const Tensor left = where(is_left, x, 0) / -sqrt2;
      const Tensor right = where(is_left, 0, x) / -sqrt2;
      return sqrt2 * inv_sqrtpi *
             where(is_left, 1 / special_erfcx(left), exp(-right * right) / erfc(right));
    }));

}  // namespace

/// The inverse of erf.
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *:unit
Tensor erfinv(const Tensor& self) { return call(erfinv_op, {self}); }

/// exp(self^2) * erfc(self), without underflow.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *:positive
Tensor special_erfcx(const Tensor& self) { return call(erfcx_op, {self}); }

/// The standard normal distribution function.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *
Tensor special_ndtr(const Tensor& self) {
  const Widened wide(real_dtype({self}));
  return wide.narrowed(erfc(wide(self) / -sqrt2) * 0.5);
}

/// The inverse of special_ndtr.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *:unit
Tensor special_ndtri(const Tensor& self) { return call(ndtri_op, {self}); }

/// The logarithm of special_ndtr, without underflow.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *
Tensor special_log_ndtr(const Tensor& self) { return call(log_ndtr_op, {self}); }

}  // namespace tenon
