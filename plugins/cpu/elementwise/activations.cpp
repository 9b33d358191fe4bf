// GELU, SiLU and their backward ops. They keep their relative accuracy far into the negative tail.
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/activations.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/vector_op-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// Past 14.4 it is zero in float32.
HWY_INLINE Floats bell(Floats x) {
  const Floats exponent = Mul(Mul(x, splat(x, -0.5f)), x);
  return IfThenZeroElse(Lt(exponent, splat(x, -104)), exp_in_range(exponent));
}

HWY_INLINE Doubles bell(Doubles x) { return exp(Mul(Mul(x, x), splat(x, -0.5))); }

// The tail beyond |x| is the bell times a smooth function, fitted here to 2e-7 in relative error.
HWY_INLINE Floats fitted_tail(Floats x) {
  const Floats one = splat(x, 1);
  const Floats t = reciprocal(MulAdd(Min(splat(x, 16), Abs(x)), splat(x, 0.3f), one));
  // In halves that do not wait for each other.
  const Floats square = Mul(t, t);
  const Floats ratio = MulAdd(
      polynomial(t, -0.0520366617f, 0.204559952f, -0.156160459f, 0.0354242511f),
      Mul(square, square), polynomial(t, 0.119632006f, 0.120712183f, 0.100175612f, 0.127693027f));
  return Mul(ratio, Mul(t, bell(x)));
}

#if HWY_TARGET <= HWY_AVX3
// The tail's Taylor series about each of 32 multiples of 1/8, in eighths. Two registers hold a
// term's coefficients.
constexpr int tail_terms = 6;
alignas(64) float tail_series[tail_terms][32];

void expand_tail() {
  for (int i = 0; i < 32; ++i) {
    const double a = i / 8.0;
    tail_series[0][i] = static_cast<float>(std::erfc(a / std::numbers::sqrt2) / 2);
    // The derivatives are the bell times Hermite's polynomials.
    double factor = normal_peak * std::exp(-a * a / 2);
    double hermite = 1;
    double before = 0;
    for (int n = 1; n < tail_terms; ++n) {
      factor /= -8.0 * n;
      tail_series[n][i] = static_cast<float>(factor * hermite);
      before = std::exchange(hermite, a * hermite - (n - 1) * before);
    }
  }
}

HWY_INLINE Floats normal_tail(Floats x) {
  const Tag<float> d;
  const Floats a = Abs(x);
  const Floats shifter = splat(x, 0x1.8p23f);
  const Floats shifted = MulAdd(a, splat(x, 8), shifter);
  const Floats offset = MulAdd(a, splat(x, 8), Sub(shifter, shifted));
  const auto nearest =
      IndicesFromVec(d, And(BitCast(Tag<int32_t>(), shifted), Set(Tag<int32_t>(), 31)));
  const auto term = [&](int n) {
    return TwoTablesLookupLanes(d, Load(d, tail_series[n]), Load(d, tail_series[n] + 16), nearest);
  };
  Floats sum = term(tail_terms - 1);
#pragma GCC unroll 5
  for (int n = tail_terms - 2; n >= 0; --n) {
    sum = MulAdd(sum, offset, term(n));
  }
  return unless_unusual(Lt(a, splat(x, 31.5f / 8)), sum, [&] { return fitted_tail(x); });
}
#else
void expand_tail() {}
HWY_INLINE Floats normal_tail(Floats x) { return fitted_tail(x); }
#endif

HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats tail = normal_tail(x);
  return IfThenElse(Lt(x, splat(x, 0)), tail, Sub(splat(x, 1), tail));
}

HWY_INLINE Doubles normal_cdf(Doubles x) {
  return Mul(sleef::erfc(Mul(x, splat(x, -1 / std::numbers::sqrt2))), splat(x, 0.5));
}

// The slope of x * sigmoid(u), given x * du/dx. That would magnify the rounding of 1 - sigmoid(u),
// so both it and sigmoid(u) come from the exponential.
template <class V>
HWY_INLINE V gated_slope(V u, V x_times_rate) {
  const V one = splat(u, 1);
  const V e = exp(Neg(Abs(u)));
  const V larger = Div(one, Add(one, e));
  const V smaller = Mul(e, larger);
  return MulAdd(Mul(larger, smaller), x_times_rate,
                IfThenElse(Lt(u, splat(u, 0)), smaller, larger));
}

// gelu_tanh's (1 + tanh(u)) / 2 is sigmoid(2u). This is 2u with its cubic term `times` over.
template <class V>
HWY_INLINE V cubic(V x, double times) {
  constexpr double linear = 4 * normal_peak;
  return Mul(x, MulAdd(Mul(x, x), splat(x, times * 0.044715 * linear), splat(x, linear)));
}

}  // namespace

void add_activation_kernels(KernelList& k) {
  expand_tail();
  add_unary<floats>(k, TENON_OP_GELU, [](auto x) { return Mul(x, normal_cdf(x)); }, 6);
  add_binary<floats>(
      k, TENON_OP_GELU_BACKWARD,
      [](auto grad, auto x) {
        return Mul(grad, MulAdd(Mul(x, bell(x)), splat(x, normal_peak), normal_cdf(x)));
      },
      7);
  add_unary<floats>(k, TENON_OP_GELU_TANH, [](auto x) { return Mul(x, sigmoid(cubic(x, 1))); }, 5);
  add_binary<floats>(
      k, TENON_OP_GELU_TANH_BACKWARD,
      [](auto grad, auto x) { return Mul(grad, gated_slope(cubic(x, 1), cubic(x, 3))); }, 6);
  add_unary<floats>(k, TENON_OP_SILU, [](auto x) { return Mul(x, sigmoid(x)); }, 4);
  add_binary<floats>(
      k, TENON_OP_SILU_BACKWARD, [](auto grad, auto x) { return Mul(grad, gated_slope(x, x)); }, 5);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_activation_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_activation_kernels)(kernels);
}
#endif
