// The logarithm of the gamma function, its derivatives, and the zeta function behind them.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

using std::numbers::pi;

/// The Bernoulli numbers B2, B4, ..., B16.
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// From this argument on, the asymptotic series in kBernoulli reach float64's precision.
constexpr int kFar = 10;

/// The sum of (q + k)^-s over k >= 0, for q >= 0, by Euler and Maclaurin's formula.
template <class S, class T>
T hurwitz_sum(const S& s, const T& q) {
  using std::pow;
  const T far = q + kFar;
  const T power = pow(far, -s);
  T total = pow(far, 1 - s) / (s - 1) + power * 0.5;
  T term = power * s / far * 0.5;
  for (size_t j = 0; j < kBernoulli.size(); ++j) {
    total = total + term * kBernoulli[j];
    const auto k = static_cast<double>(2 * j + 1);
    term = term * ((s + k) / far) * ((s + k + 1) / far) / ((k + 2) * (k + 3));
  }
  for (int k = kFar; k-- > 0;) {
    total = total + pow(q + k, -s);
  }
  return total;
}

/// The same for any q, if s is whole: the terms below 0 are a difference of two more such sums.
template <class S>
Tensor hurwitz_sum_anywhere(const S& s, const Tensor& q) {
  const Tensor negative = q < 0;
  const Tensor below = where(negative, q, -0.5);
  const Tensor fraction = below - floor(below.detach());
  const Tensor first = hurwitz_sum(s, 1 - fraction) - hurwitz_sum(s, 1 - below);
  using std::fmod;
  return hurwitz_sum(s, where(negative, fraction, q)) +
         where(negative, (1 - 2 * fmod(s, 2)) * first, 0);
}

/// lgamma(2 + t) for |t| <= 1/2, by Taylor's series.
Tensor lgamma_near_two(const Tensor& t) {
  static const auto series = [] {
    std::array<double, 27> c{1 - std::numbers::egamma};
    for (size_t i = 1; i < c.size(); ++i) {
      const auto k = static_cast<double>(i + 1);
      c[i] = hurwitz_sum(k, 2.0) / (i % 2 == 1 ? k : -k);
    }
    return c;
  }();
  return t * polynomial(t, std::span(series).first(by_precision(t, 13, 27)));
}

Tensor lgamma_of_positive(const Tensor& x) {
  const Tensor whole = round(x);
  const Tensor t = x - whole;
  Tensor product = ones_like(x);
  for (int k = 2; k < kFar; ++k) {
    product = where(whole > k, product * (t + k), product);
  }
  const Tensor near =
      lgamma_near_two(t) + where(whole < 2, -log1p(t), log(product)) - where(whole == 0, log(t), 0);

  auto stirling = kBernoulli;
  for (size_t j = 0; j < stirling.size(); ++j) {
    stirling[j] /= static_cast<double>((2 * j + 2) * (2 * j + 1));
  }
  const Tensor far =
      (x - 0.5) * (log(x) - 1) + (std::log(2 * pi) - 1) / 2 + polynomial(1 / (x * x), stirling) / x;
  return where(x < kFar, near, far);
}

Tensor digamma_of_positive(const Tensor& x) {
  auto series = kBernoulli;
  for (size_t j = 0; j < series.size(); ++j) {
    series[j] /= static_cast<double>(2 * j + 2);
  }
  const Tensor far = x + kFar;
  const Tensor small = 1 / (far * far);
  Tensor steps = 0.5 / far + small * polynomial(small, series);
  for (int k = kFar - 1; k > 0; --k) {
    steps += 1 / (x + k);
  }
  return log(far) - steps - 1 / x;
}

// Negative arguments are reflected.
const Op lgamma_op(unary_formula(
    "lgamma(x) -> out",
    [](const Tensor& x) {
      const Tensor mirror = lgamma_of_positive(abs(x));
      const Tensor reflected = -log(abs(sin_pi(x)) / pi) - log(-x) - mirror;
      const Tensor pole = isinf(x) | ((x <= 0) & (x == floor(x)));
      return where(pole, INFINITY, where(x < 0, reflected, mirror));
    },
    [](const Tensor& x) { return digamma(x); }));

const Op digamma_op(unary_formula(
    "digamma(x) -> out",
    [](const Tensor& x) {
      const Tensor negative = x < 0;
      const Tensor mirror = digamma_of_positive(where(negative, 1 - x, x));
      const Tensor reflected = where(x == floor(x), NAN, mirror - pi * cos_pi(x) / sin_pi(x));
      return where(negative, reflected, mirror);
    },
    [](const Tensor& x) { return polygamma(1, x); }));

}  // namespace

/// The logarithm of the gamma function's magnitude.
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample *:positive
Tensor lgamma(const Tensor& self) { return call(lgamma_op, {self}); }

/// The derivative of lgamma.
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample *:positive
Tensor digamma(const Tensor& self) { return call(digamma_op, {self}); }

/// The n-th derivative of digamma.
/// @op out family=elementwise accuracy=normwise
/// @sample *:positive n=1
Tensor polygamma(int64_t n, const Tensor& self) {
  if (n < 0) {
    fail("polygamma: n is {}; expected 0 or more", n);
  }
  if (n == 0) {
    return digamma(self);
  }
  const Widened wide(real_dtype({self}));
  const WithoutLayers as_given(kAutocastLayer);
  const double s = static_cast<double>(n) + 1;
  const double factor = n % 2 == 1 ? std::tgamma(s) : -std::tgamma(s);
  return wide.narrowed(hurwitz_sum_anywhere(s, wide(self)) * factor);
}

/// @op method_only in_place
Tensor polygamma(const Tensor& self, int64_t n) { return polygamma(n, self); }

/// The logarithm of the gamma function of dimension p, for self > (p - 1) / 2.
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample *:positive p=1
Tensor mvlgamma(const Tensor& self, int64_t p) {
  refuse_bool("mvlgamma", self.dtype());
  if (p < 1) {
    fail("mvlgamma: p is {}; expected 1 or more", p);
  }
  const Widened wide(real_dtype({self}));
  const Tensor x = wide(self);
  const auto dimensions = static_cast<double>(p);
  Tensor total = lgamma(x) + dimensions * (dimensions - 1) / 4 * std::log(pi);
  for (int64_t k = 1; k < p; ++k) {
    total = total + lgamma(x - static_cast<double>(k) / 2);
  }
  return wide.narrowed(total);
}

/// Hurwitz's zeta function: the sum of (other + k)^-self over k >= 0.
/// @op functional out family=elementwise accuracy=normwise
/// @sample *:small *:positive
Tensor special_zeta(const Operand& self, const Operand& other) {
  const DType dtype = real_dtype({self, other});
  const auto [s, q] = both_as("zeta", widened(dtype), *self, *other);
  const Tensor diverges = (s == 1) | ((s > 1) & (q <= 0) & (q == floor(q)));
  const Tensor undefined = (s < 1) | ((q < 0) & (s != floor(s)));
  const Tensor special = diverges | undefined;
  const Tensor total =
      hurwitz_sum_anywhere(where(special, 2, clamp_max(s, 1e30)), where(special, 1, q));
  return where(diverges, INFINITY, where(undefined, NAN, total)).to(dtype);
}

}  // namespace tenon
