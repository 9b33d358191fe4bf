// Powers and logarithms beyond the primitives. Integers give float32.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

using std::numbers::ln10;
using std::numbers::ln2;

/// A whole power of the base gives a whole number, which callers round down or compare.
Tensor logarithm(const Tensor& x, double base) {
  const Tensor result = log(x) / std::log(base);
  const Tensor whole = round(result);
  return where((abs(result - whole) < 1e-4) & (pow(base, whole) == x), whole, result);
}

/// A device's `pow` need not be exact, so Veltkamp's splitting rounds it to 8 bits.
Tensor power_of_two(const Tensor& exponent) {
  const Tensor near = pow(2, exponent);
  const Tensor spread = near * std::ldexp(1, by_precision(exponent, 16, 45)) + near;
  return spread - (spread - near);
}

/// x * 2^exponent in three steps, as the power alone may be out of range when the product is not.
Tensor scaled_by_power_of_two(const Tensor& x, const Tensor& exponent) {
  const int limit = by_precision(x, 300, 2200);
  const Tensor total = clamp(exponent, -limit, limit).to(x.dtype());
  const Tensor third = trunc(total / 3);
  const Tensor factor = power_of_two(third);
  return x * factor * factor * power_of_two(total - 2 * third);
}

const Op log2_op(unary_formula(
    "log2(x) -> out", [](const Tensor& x) { return logarithm(x, 2); },
    [](const Tensor& x) { return 1 / (x * ln2); }, AutocastClass::float32));

const Op log10_op(unary_formula(
    "log10(x) -> out", [](const Tensor& x) { return logarithm(x, 10); },
    [](const Tensor& x) { return 1 / (x * ln10); }, AutocastClass::float32));

const Op logit_op(unary_formula(
    "logit(x) -> out",
    [](const Tensor& x) { return where(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x))); },
    [](const Tensor& x) { return where((x < 0) | (x > 1), NAN, 1 / (x * (1 - x))); }));

/// The logarithm of a sum of two powers, to the base whose natural logarithm is `unit`.
Tensor log_of_sum(const Tensor& a, const Tensor& b, double unit) {
  // Equal infinities have no difference.
  const Tensor gap = where(a == b, 0, abs(a - b));
  return maximum(a, b) + log1p(exp(gap * -unit)) / unit;
}

const Op logaddexp_op(binary_formula(
    "logaddexp(a, b) -> out", [](const Tensor& a, const Tensor& b) { return log_of_sum(a, b, 1); },
    slope([](const Tensor& a, const Tensor& b) { return sigmoid(a - b); }),
    slope([](const Tensor& a, const Tensor& b) { return sigmoid(b - a); })));

const Op logaddexp2_op(binary_formula(
    "logaddexp2(a, b) -> out",
    [](const Tensor& a, const Tensor& b) { return log_of_sum(a, b, ln2); },
    slope([](const Tensor& a, const Tensor& b) { return sigmoid((a - b) * ln2); }),
    slope([](const Tensor& a, const Tensor& b) { return sigmoid((b - a) * ln2); })));

const Op xlogy_op(binary_formula(
    "xlogy(a, b) -> out",
    [](const Tensor& a, const Tensor& b) { return where((a == 0) & ~isnan(b), 0, a * log(b)); },
    slope([](const Tensor& a, const Tensor& b) { return log(where((a == 0) & (b <= 0), 1, b)); }),
    slope([](const Tensor& a, const Tensor& b) { return a / b; })));

const Op xlog1py_op(binary_formula(
    "xlog1py(a, b) -> out",
    [](const Tensor& a, const Tensor& b) { return where((a == 0) & ~isnan(b), 0, a * log1p(b)); },
    slope([](const Tensor& a, const Tensor& b) {
      return log1p(where((a == 0) & (b <= -1), 0, b));
    }),
    slope([](const Tensor& a, const Tensor& b) { return a / (1 + b); })));

const Op entr_op(unary_formula(
    "entr(x) -> out",
    [](const Tensor& x) { return where(x < 0, -INFINITY, where(x == 0, 0, -x * log(x))); },
    [](const Tensor& x) { return -1 - log(x); }));

}  // namespace

/// 2 to the power self.
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *
Tensor exp2(const Tensor& self) {
  const Widened wide(real_dtype({self}));
  return wide.narrowed(pow(2, wide(self)));
}

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *:positive
Tensor log2(const Tensor& self) { return call(log2_op, {self}); }

/// @op method in_place out family=elementwise accuracy=approximated
/// @sample *:positive
Tensor log10(const Tensor& self) { return call(log10_op, {self}); }

/// log(self / (1 - self)), after self is clamped to [eps, 1 - eps] if `eps` is given.
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample *:unit eps=0.125
Tensor logit(const Tensor& self, std::optional<double> eps /*= {}*/) {
  if (!eps || *eps < 0) {
    return call(logit_op, {self});
  }
  const Widened wide(real_dtype({self}));
  const Tensor x = wide(self);
  const Tensor inside = where(x < *eps, *eps, where(x > 1 - *eps, 1 - *eps, x));
  return wide.narrowed(call(logit_op, {inside}));
}

/// log(exp(self) + exp(other)), without overflow.
/// @op method out family=elementwise accuracy=normwise
/// @sample * *
Tensor logaddexp(const Tensor& self, const Tensor& other) {
  require_floating("logaddexp", result_type({self, other}));
  return call(logaddexp_op, {self, other});
}

/// log2(2^self + 2^other), without overflow.
/// @op method out family=elementwise accuracy=normwise
/// @sample * *
Tensor logaddexp2(const Tensor& self, const Tensor& other) {
  require_floating("logaddexp2", result_type({self, other}));
  return call(logaddexp2_op, {self, other});
}

/// self * log(other), but 0 where self is 0 and other is not NaN.
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample * *:positive
Tensor xlogy(const Operand& self, const Operand& other) { return call(xlogy_op, {self, other}); }

/// self * log1p(other), but 0 where self is 0 and other is not NaN.
/// @op functional out family=elementwise accuracy=approximated
/// @sample * *:positive
Tensor special_xlog1py(const Operand& self, const Operand& other) {
  return call(xlog1py_op, {self, other});
}

/// -self * log(self): 0 at 0, and -infinity below.
/// @op functional out family=elementwise accuracy=approximated
/// @sample *:positive
Tensor special_entr(const Tensor& self) { return call(entr_op, {self}); }

/// self * 2^other
/// @op method in_place out family=elementwise accuracy=approximated
/// @sample * *:small
Tensor ldexp(const Tensor& self, const Tensor& other) {
  broadcast_shapes("ldexp", self.sizes(), other.sizes());
  const Widened wide(real_dtype({self, other}));
  refuse_complex("ldexp", wide.dtype());
  return wide.narrowed(other.is_floating_point()
                           ? wide(self) * pow(2, wide(other))
                           : scaled_by_power_of_two(wide(self), other.to(kInt64)));
}

/// A mantissa of magnitude in [0.5, 1) and an int32 exponent, of which ldexp gives self back.
/// Zeros, infinities and NaN have the exponent 0.
/// @op method out returns=mantissa,exponent family=elementwise
/// @sample *:nonzero
std::tuple<Tensor, Tensor> frexp(const Tensor& self) {
  require_floating("frexp", self.dtype());
  const Widened wide(self.dtype());
  const Tensor x = wide(self);
  const Tensor size = where(isfinite(x) & (x != 0), abs(x.detach()), 0.5);
  // The logarithm may have rounded across a power of two.
  const Tensor guess = floor(log(size) / ln2).to(kInt32) + 1;
  const Tensor rough = scaled_by_power_of_two(size, -guess);
  const Tensor exponent = guess + (rough >= 1).to(kInt32) - (rough < 0.5).to(kInt32);
  return {wide.narrowed(scaled_by_power_of_two(x, -exponent)), exponent};
}

/// pow in float64.
/// @op method in_place out
Tensor float_power(const Operand& self, const Operand& exponent) {
  const DType dtype = is_complex(result_type({self, exponent})) ? kComplexDouble : kFloat64;
  const auto [base, power] = both_as("float_power", dtype, *self, *exponent);
  return pow(base, power);
}

}  // namespace tenon
