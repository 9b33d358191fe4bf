// The modified Bessel functions of the first kind, of orders 0 and 1. Integers give float32.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

/// The function of `order` at x; if `scaled`, times exp(-|x|).
Tensor modified_bessel(int order, const Tensor& x, bool scaled) {
  const Tensor a = abs(x);
  const Tensor quarter_square = a * a * 0.25;
  Tensor near = ones_like(a);
  for (int k = by_precision(x, 19, 38); k > 0; --k) {
    near = 1 + near * quarter_square / (k * (k + order));
  }
  if (order == 1) {
    near *= a * 0.5;
  }

  const Tensor inverse = 1 / a;
  Tensor far = ones_like(a);
  for (int k = by_precision(x, 12, 28); k > 0; --k) {
    far = 1 + far * inverse * (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k));
  }
  far /= sqrt(a) * std::sqrt(2 * std::numbers::pi);

  const Tensor is_near = a < by_precision(x, 9, 19);
  // exp(|x|) overflows before the function does, so it is multiplied by the root twice.
  const Tensor root = scaled ? Tensor() : exp(a * 0.5);
  const Tensor result = scaled ? where(is_near, near * exp(-a), far)
                               : where(is_near, near, where(isinf(a), a, far * root * root));
  return order == 1 ? copysign(result, x) : result;
}

/// `of_order_one` / x, which tends to 1/2 at 0.
Tensor over_x(const Tensor& of_order_one, const Tensor& x) {
  const Tensor zero = x == 0;
  return where(zero, 0.5, of_order_one / where(zero, 1, x));
}

const Op i0_op(unary_formula(
    "i0(x) -> out", [](const Tensor& x) { return modified_bessel(0, x, false); },
    [](const Tensor& x) { return special_i1(x); }));

const Op i1_op(unary_formula(
    "i1(x) -> out", [](const Tensor& x) { return modified_bessel(1, x, false); },
    [](const Tensor& x) { return i0(x) - over_x(special_i1(x), x); }));

const Op i0e_op(unary_formula(
    "i0e(x) -> out", [](const Tensor& x) { return modified_bessel(0, x, true); },
    [](const Tensor& x) { return special_i1e(x) - sign(x) * special_i0e(x); }));

const Op i1e_op(unary_formula(
    "i1e(x) -> out", [](const Tensor& x) { return modified_bessel(1, x, true); },
    [](const Tensor& x) {
      const Tensor value = special_i1e(x);
      return special_i0e(x) - sign(x) * value - over_x(value, x);
    }));

}  // namespace

/// The modified Bessel function of the first kind and order 0.
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample *
Tensor i0(const Tensor& self) { return call(i0_op, {self}); }

/// The modified Bessel function of the first kind and order 1.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *
Tensor special_i1(const Tensor& self) { return call(i1_op, {self}); }

/// exp(-|self|) * i0(self), without overflow.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *:nonzero
Tensor special_i0e(const Tensor& self) { return call(i0e_op, {self}); }

/// exp(-|self|) * special_i1(self), without overflow.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *:nonzero
Tensor special_i1e(const Tensor& self) { return call(i1e_op, {self}); }

}  // namespace tenon
