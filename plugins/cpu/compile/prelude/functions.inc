/* The float32 functions that models spend their time in, mostly by the methods and the polynomials
 * of simd/math-inl.hpp and elementwise/activations.cpp. None has a branch. */
#define K(x) splat_f32(x)

INLINE f32 mad(f32 a, f32 b, f32 c) {
#if LANES == 4
  return a * b + c;
#elif __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif LANES == 8
  return __builtin_ia32_vfmaddps256(a, b, c);
#else
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#endif
}

/* Polynomials with so many coefficients, from the constant term on. */
#define P2(x, a, b) mad(K(b), x, K(a))
#define P3(x, a, ...) mad(P2(x, __VA_ARGS__), x, K(a))
#define P4(x, a, ...) mad(P3(x, __VA_ARGS__), x, K(a))
#define P5(x, a, ...) mad(P4(x, __VA_ARGS__), x, K(a))
#define P6(x, a, ...) mad(P5(x, __VA_ARGS__), x, K(a))
#define P7(x, a, ...) mad(P6(x, __VA_ARGS__), x, K(a))
#define P8(x, a, ...) mad(P7(x, __VA_ARGS__), x, K(a))
#define P9(x, a, ...) mad(P8(x, __VA_ARGS__), x, K(a))

#define LN2_HIGH 0.693145751953125f
#define LN2_LOW 1.42860677e-6f
#define NORMAL_PEAK 0.3989422804014327

INLINE f32 zero_where(i32 condition, f32 x) { return (f32)((i32)x & ~condition); }

/* For |x| <= 104, or NaN. */
INLINE f32 exp_in_range(f32 x) {
  const f32 shifted = mad(x, K(1.44269504f), K(0x1.8p23f));
  const f32 n = shifted - 0x1.8p23f;
  const f32 r = mad(n, K(-LN2_LOW), mad(n, K(-LN2_HIGH), x));
  const f32 tail = P5(r, 0.49999994f, 0.166665211f, 0.0416682661f, 0.0083686756f, 0.00138207432f);
  f32 mantissa = mad(r * r, tail, r) + 1;
#if LANES == 16
  X86_2("scalefps", mantissa, mantissa, n);
  return mantissa;
#else
  const i32 exponent = (i32)shifted - (i32)K(0x1.8p23f);
  const i32 half = exponent >> 1;
  return mantissa * (f32)((u32)(half + 127) << 23) * (f32)((u32)(exponent - half + 127) << 23);
#endif
}

/* For x <= 104. Lanes that vanish are not computed: a subnormal on the way would be slow. */
INLINE f32 exp_or_zero(f32 x) {
  const i32 vanishes = x < -104;
  return zero_where(vanishes, exp_in_range(zero_where(vanishes, x)));
}

INLINE f32 exp_f32(f32 x) { return exp_or_zero(lesser_f32(K(104), x)); }

INLINE f32 log_f32(f32 x) {
  const i32 is_subnormal = x < 0x1p-126f;
  const i32 bits = (i32)where_f32(is_subnormal, x * 0x1p24f, x);
  const i32 exponent = (bits - (i32)K(2.0f / 3)) >> 23;
  const f32 r = (f32)((u32)bits - ((u32)exponent << 23)) - 1;
  const f32 n = i32_to_f32(exponent - (is_subnormal & 24));
  const f32 tail = P9(r, -0.5f, 0.333332151f, -0.249998003f, 0.20010446f, -0.166803762f,
                      0.140053064f, -0.121857136f, 0.139868975f, -0.12885657f);
  const f32 usual = mad(n, K(LN2_HIGH), r + mad(r * r, tail, n * LN2_LOW));
  const f32 infinity = K(__builtin_inff());
  const f32 unusual = where_f32(x == 0, -infinity, (f32)((i32)x | (x < 0)));
  return where_f32((x > 0) & (x < infinity), usual, unusual);
}

INLINE f32 tanh_f32(f32 x) {
  const f32 a = lesser_f32(K(10), abs_f32(x));
  const f32 square = a * a;
  const f32 tail =
      P5(square, -0.333332837f, 0.133314863f, -0.0537431724f, 0.0206497088f, -0.00571620278f);
  const f32 far = 1 - 2 / (exp_in_range(a + a) + 1);
  return with_sign_f32(where_f32(a < 0.625f, mad(tail * square, a, a), far), x);
}

#if LANES == 16
/* Two registers hold a term's coefficients for all 32 pieces of `erf_series`. */
INLINE f32 erf_term(int n, f32 piece) {
  f32 low = load_f32(erf_series[n]);
  __asm__("vpermt2ps %2, %1, %0" : "+v"(low) : "v"(piece), "v"(load_f32(erf_series[n] + 16)));
  return low;
}

INLINE f32 erf_f32(f32 x) {
  const f32 a = lesser_f32(K(31.0f / 8), abs_f32(x));
  const f32 piece = mad(a, K(8), K(0x1.8p23f));
  const f32 offset = mad(piece - 0x1.8p23f, K(-0.125f), a);
  f32 sum = erf_term(5, piece);
#pragma GCC unroll 4
  for (int n = 4; n > 0; --n) sum = mad(sum, offset, erf_term(n, piece));
  return with_sign_f32(mad(sum, offset, where_f32(a <= 0.0625f, a, erf_term(0, piece))), x);
}
#else
INLINE f32 erf_f32(f32 x) {
  const f32 a = lesser_f32(K(4), abs_f32(x));
  const f32 square = a * a;
  const f32 excess = a - 1;
  const f32 tail = P7(square, 0.128379166f, -0.376126289f, 0.112836182f, -0.026855126f,
                      0.00519073382f, -0.000803076138f, 7.92036808e-05f);
  const f32 log_erfc = P7(excess, -1.84960556f, -2.63896298f, -0.843168676f, -0.0412792936f,
                          0.0094845295f, -0.00150612753f, 9.6969874e-05f);
  return with_sign_f32(where_f32(a < 1, mad(tail, a, a), 1 - exp_in_range(log_erfc)), x);
}
#endif

INLINE f32 sigmoid_f32(f32 x) {
  const f32 e = exp_or_zero(-abs_f32(x));
  return where_f32(x < 0, e, K(1)) / (1 + e);
}

/* The slope of x * sigmoid(u), given x * du/dx. */
INLINE f32 gated_slope(f32 u, f32 x_times_rate) {
  const f32 e = exp_or_zero(-abs_f32(u));
  const f32 larger = 1 / (1 + e);
  const f32 smaller = e * larger;
  return mad(larger * smaller, x_times_rate, where_f32(u < 0, smaller, larger));
}

/* gelu_tanh's (1 + tanh(u)) / 2 is sigmoid(2u). This is 2u with its cubic term `times` over. */
INLINE f32 cubic(f32 x, double times) {
  return x * mad(x * x, K(times * 0.044715 * 4 * NORMAL_PEAK), K(4 * NORMAL_PEAK));
}

INLINE f32 bell(f32 x) { return exp_or_zero(x * -0.5f * x); }

INLINE f32 normal_cdf(f32 x, f32 bell_of_x) {
  const f32 t = 1 / mad(lesser_f32(K(16), abs_f32(x)), K(0.3f), K(1));
  const f32 square = t * t;
  const f32 high = P4(t, -0.0520366617f, 0.204559952f, -0.156160459f, 0.0354242511f);
  const f32 low = P4(t, 0.119632006f, 0.120712183f, 0.100175612f, 0.127693027f);
  const f32 tail = mad(high, square * square, low) * (t * bell_of_x);
  return where_f32(x < 0, tail, 1 - tail);
}

INLINE f32 silu_f32(f32 x) { return x * sigmoid_f32(x); }
INLINE f32 silu_backward_f32(f32 grad, f32 x) { return grad * gated_slope(x, x); }
INLINE f32 gelu_f32(f32 x) { return x * normal_cdf(x, bell(x)); }
INLINE f32 gelu_tanh_f32(f32 x) { return x * sigmoid_f32(cubic(x, 1)); }

INLINE f32 gelu_backward_f32(f32 grad, f32 x) {
  const f32 height = bell(x);
  return grad * mad(x * height, K(NORMAL_PEAK), normal_cdf(x, height));
}

INLINE f32 gelu_tanh_backward_f32(f32 grad, f32 x) {
  return grad * gated_slope(cubic(x, 1), cubic(x, 3));
}
