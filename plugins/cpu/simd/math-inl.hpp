// Elementary functions of vectors, right over the whole range of their arguments.
//
// The float32 functions that models spend their time in are written out, so that they inline into
// their loops; their polynomials are minimax fits. The rest are SLEEF's. Highway's own return
// garbage outside a limited range.
#if defined(TENON_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_MATH_INL
#undef TENON_CPU_MATH_INL
#else
#define TENON_CPU_MATH_INL
#endif

#include <limits>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

using Floats = hn::Vec<Tag<float>>;
using Doubles = hn::Vec<Tag<double>>;

// <sleef.h> hides the functions of an instruction set unless the whole file is compiled for it.
#undef TENON_CPU_SLEEF_FLOATS
#undef TENON_CPU_SLEEF_DOUBLES
#undef TENON_CPU_SLEEF_LANEWISE
#if HWY_TARGET <= HWY_AVX3
#define TENON_CPU_SLEEF_FLOATS(name, ulps) Sleef_##name##f16_##ulps##avx512f
#define TENON_CPU_SLEEF_DOUBLES(name, ulps) Sleef_##name##d8_##ulps##avx512f
#define TENON_CPU_SLEEF_LANEWISE(name) finz_##name
#elif HWY_TARGET == HWY_AVX2
#define TENON_CPU_SLEEF_FLOATS(name, ulps) Sleef_##name##f8_##ulps##avx2
#define TENON_CPU_SLEEF_DOUBLES(name, ulps) Sleef_##name##d4_##ulps##avx2
#define TENON_CPU_SLEEF_LANEWISE(name) finz_##name
#else
#define TENON_CPU_SLEEF_FLOATS(name, ulps) Sleef_##name##f4_##ulps##sse2
#define TENON_CPU_SLEEF_DOUBLES(name, ulps) Sleef_##name##d2_##ulps##sse2
#define TENON_CPU_SLEEF_LANEWISE(name) cinz_##name
#endif

template <class V>
using Raw = decltype(V::raw);

#define TENON_CPU_SLEEF_UNARY(name, V, symbol) \
  extern "C" Raw<V> symbol(Raw<V>);            \
  HWY_INLINE V name(V x) { return {symbol(x.raw)}; }
#define TENON_CPU_SLEEF_BINARY(name, V, symbol) \
  extern "C" Raw<V> symbol(Raw<V>, Raw<V>);     \
  HWY_INLINE V name(V a, V b) { return {symbol(a.raw, b.raw)}; }
#define TENON_CPU_SLEEF(ARITY, name, ulps) TENON_CPU_SLEEF_AS(ARITY, name, name, ulps)
#define TENON_CPU_SLEEF_AS(ARITY, name, theirs, ulps)                         \
  TENON_CPU_SLEEF_##ARITY(name, Floats, TENON_CPU_SLEEF_FLOATS(theirs, ulps)) \
      TENON_CPU_SLEEF_##ARITY(name, Doubles, TENON_CPU_SLEEF_DOUBLES(theirs, ulps))

// u10 is an error of at most 1.0 ulp.
namespace sleef {
TENON_CPU_SLEEF(UNARY, exp, u10)
TENON_CPU_SLEEF(UNARY, expm1, u10)
TENON_CPU_SLEEF(UNARY, log, u10)
TENON_CPU_SLEEF(UNARY, log1p, u10)
// The ordinary versions of these two choose a method for the whole vector.
TENON_CPU_SLEEF_AS(UNARY, sin, TENON_CPU_SLEEF_LANEWISE(sin), u10)
TENON_CPU_SLEEF_AS(UNARY, cos, TENON_CPU_SLEEF_LANEWISE(cos), u10)
TENON_CPU_SLEEF(UNARY, tanh, u10)
TENON_CPU_SLEEF(UNARY, erf, u10)
TENON_CPU_SLEEF(UNARY, erfc, u15)
TENON_CPU_SLEEF(BINARY, pow, u10)
TENON_CPU_SLEEF(BINARY, atan2, u10)
}  // namespace sleef

// The coefficients start with the constant term.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(x, first);
  } else {
    return MulAdd(polynomial(x, rest...), x, splat(x, first));
  }
}

// ln 2 in two parts. The first has few enough bits that its product with any exponent is exact.
constexpr float ln2_high = 0.693145751953125f;
constexpr float ln2_low = 1.42860677e-6f;

// exp(x) for |x| <= 104, or NaN.
HWY_INLINE Floats exp_in_range(Floats x) {
  const Floats shifter = splat(x, 0x1.8p23f);  // adding it rounds to an integer, in the low bits
  const Floats shifted = MulAdd(x, splat(x, 1.44269504f), shifter);
  const Floats n = Sub(shifted, shifter);
  const Floats r = NegMulAdd(n, splat(x, ln2_low), NegMulAdd(n, splat(x, ln2_high), x));
  const Floats tail =
      polynomial(r, 0.49999994f, 0.166665211f, 0.0416682661f, 0.0083686756f, 0.00138207432f);
  const Floats mantissa = Add(MulAdd(Mul(r, r), tail, r), splat(x, 1));
#if HWY_TARGET <= HWY_AVX3
  return Floats{_mm512_scalef_ps(mantissa.raw, n.raw)};
#else
  // 2^n may not be a float, but its two halves are.
  const Tag<int32_t> ints;
  const auto power = [&](auto e) {
    return BitCast(Tag<float>(), hn::ShiftLeft<23>(Add(e, Set(ints, 127))));
  };
  const auto exponent = Sub(BitCast(ints, shifted), BitCast(ints, shifter));
  const auto half = hn::ShiftRight<1>(exponent);
  return Mul(Mul(mantissa, power(half)), power(Sub(exponent, half)));
#endif
}

// Min and Max keep a NaN in their second operand. Lanes that underflow to zero are not computed,
// because a subnormal on the way is slow on many processors, and masked scores make it common.
HWY_INLINE Floats exp(Floats x) {
  const auto vanishes = Lt(x, splat(x, -104));
  return IfThenZeroElse(vanishes, exp_in_range(IfThenZeroElse(vanishes, Min(splat(x, 104), x))));
}

// `quick` in the lanes that it is good for, and else `general()`. A lane's result never depends on
// its neighbours, which change with the layout and the address.
template <class Mask, class V, class General>
HWY_INLINE V unless_unusual(Mask is_usual, V quick, const General& general) {
  return HWY_LIKELY(AllTrue(hn::DFromV<V>(), is_usual)) ? quick
                                                        : IfThenElse(is_usual, quick, general());
}

// For a positive, finite and normal x.
HWY_INLINE Floats log_in_range(Floats x) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  // x = 2^n (1 + r), with 1 + r in [2/3, 4/3).
  const auto bits = BitCast(ints, x);
  const auto exponent = hn::ShiftRight<23>(Sub(bits, BitCast(ints, Set(d, 2.0f / 3))));
  const Floats r = Sub(BitCast(d, Sub(bits, hn::ShiftLeft<23>(exponent))), Set(d, 1));
  const Floats n = ConvertTo(d, exponent);
  const Floats tail = polynomial(r, -0.5f, 0.333332151f, -0.249998003f, 0.20010446f, -0.166803762f,
                                 0.140053064f, -0.121857136f, 0.139868975f, -0.12885657f);
  const Floats small = MulAdd(Mul(r, r), tail, Mul(n, Set(d, ln2_low)));
  return MulAdd(n, Set(d, ln2_high), Add(r, small));
}

HWY_INLINE Floats log(Floats x) {
  using Limits = std::numeric_limits<float>;
  return unless_unusual(And(Ge(x, splat(x, Limits::min())), Le(x, splat(x, Limits::max()))),
                        log_in_range(x), [&] { return sleef::log(x); });
}

// 1 / x to within an ulp, for a normal x whose reciprocal is normal too.
HWY_INLINE Floats reciprocal(Floats x) {
#if HWY_TARGET <= HWY_AVX3
  const Floats rough = ApproximateReciprocal(x);
  return MulAdd(NegMulAdd(x, rough, splat(x, 1)), rough, rough);
#else
  return Div(splat(x, 1), x);
#endif
}

// sin(a + quarter_turns * pi / 2) for 0 <= a <= 128. It needs fused multiply-add.
HWY_INLINE Floats sine_in_range(Floats a, int32_t quarter_turns) {
  const Tag<float> d;
  const Tag<int32_t> ints;
  const Floats shifter = splat(a, 0x1.8p23f);
  const Floats shifted = MulAdd(a, splat(a, 0.636619772f), shifter);
  const Floats n = Sub(shifted, shifter);
  // pi / 2 in three parts
  Floats r = NegMulAdd(n, splat(a, 0x1.921fb6p0f), a);
  r = NegMulAdd(n, splat(a, -0x1.ee59dap-50f), NegMulAdd(n, splat(a, -0x1.777a5cp-25f), r));
  const Floats z = Mul(r, r);
  const Floats odd = MulAdd(
      Mul(r, z), polynomial(z, -1.0f / 6, 8.33333187e-3f, -1.98400822e-4f, 2.72493327e-6f), r);
  const Floats even = polynomial(z, 1.0f, -0.5f, 4.16666651e-2f, -1.3888333e-3f, 2.45516116e-5f);
  const auto quadrant = Add(BitCast(ints, shifted), Set(ints, quarter_turns));
  const Floats magnitude = IfThenElse(RebindMask(d, TestBit(quadrant, Set(ints, 1))), even, odd);
  return Xor(magnitude, And(BitCast(d, hn::ShiftLeft<30>(quadrant)), SignBit(d)));
}

HWY_INLINE auto is_small_angle(Floats x) { return Le(Abs(x), splat(x, HWY_NATIVE_FMA ? 128 : -1)); }

HWY_INLINE Floats sin(Floats x) {
  return unless_unusual(is_small_angle(x),
                        Xor(sine_in_range(Abs(x), 0), And(x, SignBit(Tag<float>()))),
                        [&] { return sleef::sin(x); });
}

HWY_INLINE Floats cos(Floats x) {
  return unless_unusual(is_small_angle(x), sine_in_range(Abs(x), 1), [&] { return sleef::cos(x); });
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats a = Min(splat(x, 10), Abs(x));
  const Floats square = Mul(a, a);
  const Floats tail = polynomial(square, -0.333332837f, 0.133314863f, -0.0537431724f, 0.0206497088f,
                                 -0.00571620278f);
  const Floats near_zero = MulAdd(Mul(tail, square), a, a);
  const Floats one = splat(x, 1);
  const Floats far = Sub(one, Div(splat(x, 2), Add(exp_in_range(Add(a, a)), one)));
  return CopySignToAbs(IfThenElse(Lt(a, splat(x, 0.625f)), near_zero, far), x);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats a = Min(splat(x, 4), Abs(x));
  const Floats one = splat(x, 1);
  const Floats tail = polynomial(Mul(a, a), 0.128379166f, -0.376126289f, 0.112836182f,
                                 -0.026855126f, 0.00519073382f, -0.000803076138f, 7.92036808e-05f);
  const Floats log_erfc =
      polynomial(Sub(a, one), -1.84960556f, -2.63896298f, -0.843168676f, -0.0412792936f,
                 0.0094845295f, -0.00150612753f, 9.6969874e-05f);
  return CopySign(IfThenElse(Lt(a, one), MulAdd(tail, a, a), Sub(one, exp_in_range(log_erfc))), x);
}

HWY_INLINE Doubles exp(Doubles x) { return sleef::exp(x); }
HWY_INLINE Doubles log(Doubles x) { return sleef::log(x); }
HWY_INLINE Doubles sin(Doubles x) { return sleef::sin(x); }
HWY_INLINE Doubles cos(Doubles x) { return sleef::cos(x); }
HWY_INLINE Doubles tanh(Doubles x) { return sleef::tanh(x); }
HWY_INLINE Doubles erf(Doubles x) { return sleef::erf(x); }

// SLEEF's overflows for the largest arguments, where adding 1 changes nothing, and loses the last
// bit of the smallest, which are their own result.
template <class V>
HWY_INLINE V general_log1p(V x) {
  const V result = IfThenElse(Lt(Abs(x), splat(x, 1e-30f)), x, sleef::log1p(x));
  return unless_unusual(Not(Gt(x, splat(x, 1e30f))), result, [&] { return sleef::log(x); });
}

HWY_INLINE Doubles log1p(Doubles x) { return general_log1p(x); }

HWY_INLINE Floats log1p(Floats x) {
  const Floats one = splat(x, 1);
  const Floats sum = Add(x, one);
  // The product puts back what rounding the sum has lost.
  const Floats quick = MulAdd(Sub(x, Sub(sum, one)), reciprocal(sum), log_in_range(sum));
  return unless_unusual(And(Gt(sum, splat(x, 0)), Lt(sum, splat(x, 0x1p24f))),
                        IfThenElse(Eq(sum, one), x, quick), [&] { return general_log1p(x); });
}

// Never exponentiates a positive number, so nothing overflows and tiny results keep their digits.
template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat(x, 1);
  const V e = exp(Neg(Abs(x)));
  return Div(IfThenElse(Lt(x, splat(x, 0)), e, one), Add(one, e));
}

template <class V>
HWY_INLINE V pow(V base, V exponent) {
  return unless_unusual(Eq(exponent, splat(base, 2)), Mul(base, base),
                        [&] { return sleef::pow(base, exponent); });
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
