// GELU, SiLU and their backward ops. They keep their relative accuracy far into the negative tail.
#include <numbers>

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
HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats one = splat(x, 1);
  const Floats t = reciprocal(MulAdd(Min(splat(x, 16), Abs(x)), splat(x, 0.3f), one));
  // In halves that do not wait for each other.
  const Floats square = Mul(t, t);
  const Floats ratio = MulAdd(
      polynomial(t, -0.0520366617f, 0.204559952f, -0.156160459f, 0.0354242511f),
      Mul(square, square), polynomial(t, 0.119632006f, 0.120712183f, 0.100175612f, 0.127693027f));
  const Floats tail = Mul(ratio, Mul(t, bell(x)));
  return IfThenElse(Lt(x, splat(x, 0)), tail, Sub(one, tail));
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
