/* Elements of 64 bits. A value takes two registers, so that it has as many lanes as any other. */
typedef double f64_half VECTOR(4 * LANES);
typedef long i64_half VECTOR(4 * LANES);
typedef unsigned long u64_half VECTOR(4 * LANES);
typedef struct { f64_half low, high; } f64;
typedef struct { i64_half low, high; } i64;

NUMBERS(f64_half, double, i64_half, HALF)
NUMBERS(i64_half, long, i64_half, HALF)
INTEGERS(i64_half, u64_half, 64)
FLOATS(f64_half, i64_half, "pd", 0x1p52)
MEMORY(f64_half, double, HALF)
MEMORY(i64_half, long, HALF)
STREAM(f64_half, double)
STREAM(i64_half, long)

#define EVEN(i) 2 * i
#define ZIP_LOW(i) i / 2 + i % 2 * LANES
#define ZIP_HIGH(i) ZIP_LOW(i) + LANES / 2
INLINE i64 zip(i32 low, i32 high) {
  return (i64){(i64_half)SHUFFLE(low, high, ZIP_LOW), (i64_half)SHUFFLE(low, high, ZIP_HIGH)};
}
INLINE i64 i32_to_i64(i32 x) { return zip(x, x >> 31); }
INLINE i32 i64_to_i32(i64 x) { return SHUFFLE(x.low, x.high, EVEN); }

#define UNARY(op, T) \
  INLINE T op##_##T(T a) { return (T){op##_##T##_half(a.low), op##_##T##_half(a.high)}; }
#define BINARY(op, T)                                                           \
  INLINE T op##_##T(T a, T b) {                                                 \
    return (T){op##_##T##_half(a.low, b.low), op##_##T##_half(a.high, b.high)}; \
  }
#define COMPARISON(op, T)                                                                     \
  INLINE i32 op##_##T(T a, T b) {                                                             \
    return i64_to_i32((i64){op##_##T##_half(a.low, b.low), op##_##T##_half(a.high, b.high)}); \
  }

#define PAIRS(T, S, H)                                                                           \
  UNARY(neg, T) UNARY(abs, T) UNARY(relu, T)                                                     \
  BINARY(add, T) BINARY(sub, T) BINARY(mul, T) BINARY(maximum, T) BINARY(minimum, T)             \
  COMPARISON(eq, T) COMPARISON(lt, T)                                                            \
  INLINE T splat_##T(S x) { return (T){splat_##H(x), splat_##H(x)}; }                            \
  INLINE T where_##T(i32 condition, T a, T b) {                                                  \
    const i64 m = zip(condition, condition);                                                     \
    return (T){where_##H(m.low, a.low, b.low), where_##H(m.high, a.high, b.high)};               \
  }                                                                                              \
  INLINE T load_##T(const S* p) { return (T){load_##H(p), load_##H(p + LANES / 2)}; }            \
  INLINE void store_##T(S* p, T x) { store_##H(p, x.low); store_##H(p + LANES / 2, x.high); }    \
  INLINE void stream_##T(S* p, T x) { stream_##H(p, x.low); stream_##H(p + LANES / 2, x.high); } \
  INLINE T gather_##T(const S* p, long stride, int n) {                                          \
    const H low = gather_##H(p, stride, n);                                                      \
    if (n <= LANES / 2) return (T){low, low};                                                    \
    return (T){low, gather_##H(p + LANES / 2 * stride, stride, n - LANES / 2)};                  \
  }                                                                                              \
  INLINE void scatter_##T(S* p, T x, long stride, int n) {                                       \
    scatter_##H(p, x.low, stride, n);                                                            \
    if (n > LANES / 2) scatter_##H(p + LANES / 2 * stride, x.high, stride, n - LANES / 2);       \
  }                                                                                              \
  INLINE T load_first_##T(const S* p, int n) {                                                   \
    if (n > LANES / 2) return (T){load_##H(p), load_first_##H(p + LANES / 2, n - LANES / 2)};    \
    const H low = load_first_##H(p, n);                                                          \
    return (T){low, low};                                                                        \
  }                                                                                              \
  INLINE void store_first_##T(S* p, T x, int n) {                                                \
    if (n <= LANES / 2) return store_first_##H(p, x.low, n);                                     \
    store_##H(p, x.low);                                                                         \
    store_first_##H(p + LANES / 2, x.high, n - LANES / 2);                                       \
  }

PAIRS(f64, double, f64_half)
PAIRS(i64, long, i64_half)
UNARY(sqrt, f64) UNARY(root, f64) UNARY(floor, f64) UNARY(round, f64)
BINARY(div, f64) BINARY(relu_backward, f64)
BINARY(and, i64) BINARY(or, i64) BINARY(xor, i64) BINARY(shift_left, i64) BINARY(shift_right, i64)

INLINE f64 call_f64(Routine routine, f64 a, f64 b) {
  return (f64){call_f64_half(routine, a.low, b.low), call_f64_half(routine, a.high, b.high)};
}

INLINE i64 ramp_i64(long start, long step) {
  const i64_half low = (i64_half){HALF(LANE)} * step + start;
  return (i64){low, low + LANES / 2 * step};
}

#define FOLD_64(op, T, H, value)          \
  ({ const T both = value;                \
     H x = op##_##H(both.low, both.high); \
     FOLD_REGISTER(op##_##H, H, x) splat_##T(x[0]); })
#define fold_f64(op, value) FOLD_64(op, f64, f64_half, value)
#define fold_i64(op, value) FOLD_64(op, i64, i64_half, value)

/* A conversion takes one vector, however long. */
typedef double f64_whole VECTOR(8 * LANES);
typedef long i64_whole VECTOR(8 * LANES);
typedef f32 f32_whole;
typedef i32 i32_whole;
#define CONVERSION(From, To)                                  \
  INLINE To From##_to_##To(From x) {                          \
    const union { From parts; From##_whole whole; } in = {x}; \
    union { To##_whole whole; To parts; } out;                \
    out.whole = CONVERT(in.whole, To##_whole);                \
    return out.parts;                                         \
  }
CONVERSION(f32, f64) CONVERSION(f64, f32) CONVERSION(i32, f64) CONVERSION(f64, i32)
CONVERSION(f32, i64) CONVERSION(i64, f32)
INLINE i64 f64_to_i64(f64 x) { return (i64){CONVERT(x.low, i64_half), CONVERT(x.high, i64_half)}; }
INLINE f64 i64_to_f64(i64 x) { return (f64){CONVERT(x.low, f64_half), CONVERT(x.high, f64_half)}; }
