/* What every generated file starts with, after a definition of LANES. This is C, with the vector
 * extensions that GCC and Clang share and no header. Where those have no operator, assembly stands
 * in for builtins, whose names change from release to release.
 *
 * Every value is LANES elements. A bool is an i32 of 0 or -1. A function is named for its op and
 * its type, as in add_f32. */

/* Interleaves the vectors of a group. Before GCC 12 it would also undo the command line's flags. */
#if __GNUC__ >= 12 && !defined __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#define INLINE static inline __attribute__((always_inline))
#define VECTOR(bytes) __attribute__((vector_size(bytes)))
#define CONVERT(x, T) __builtin_convertvector(x, T)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

typedef float f32 VECTOR(4 * LANES);
typedef int i32 VECTOR(4 * LANES);
typedef unsigned u32 VECTOR(4 * LANES);
typedef void (*Routine)(void);

/* f(i) for each lane, and for half of them. */
#if LANES == 16
#define HALF(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define EACH(f) HALF(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif LANES == 8
#define HALF(f) f(0), f(1), f(2), f(3)
#define EACH(f) HALF(f), f(4), f(5), f(6), f(7)
#else
#define HALF(f) f(0), f(1)
#define EACH(f) HALF(f), f(2), f(3)
#endif
#define LANE(i) i
#define SAME(i) x

/* Lane i is lane f(i) of a and b, one after the other. */
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector((i32)(a), (i32)(b), EACH(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle((i32)(a), (i32)(b), (i32){EACH(f)})
#endif

#if LANES == 4
#define X86_1(code, r, a) __asm__(code " %1, %0" : "=x"(r) : "x"(a))
#define X86_2(code, r, a, b) __asm__(code " %2, %0" : "=x"(r) : "0"(a), "x"(b))
#define X86_STREAM(p, a) __asm__("movntps %1, %0" : "=m"(*(p)) : "x"(a))
#else
#define X86_1(code, r, a) __asm__("v" code " %1, %0" : "=v"(r) : "v"(a))
#define X86_2(code, r, a, b) __asm__("v" code " %2, %1, %0" : "=v"(r) : "v"(a), "v"(b))
#define X86_STREAM(p, a) __asm__("vmovntps %1, %0" : "=m"(*(p)) : "v"(a))
#endif

/* ---- Arithmetic on a register T of elements S, whose comparisons give an M ---- */

#define NUMBERS(T, S, M, each)                        \
  INLINE T splat_##T(S x) { return (T){each(SAME)}; } \
  INLINE T add_##T(T a, T b) { return a + b; }        \
  INLINE T sub_##T(T a, T b) { return a - b; }        \
  INLINE T mul_##T(T a, T b) { return a * b; }        \
  INLINE T neg_##T(T a) { return -a; }                \
  INLINE M eq_##T(T a, T b) { return a == b; }        \
  INLINE M lt_##T(T a, T b) { return a < b; }         \
  INLINE T where_##T(M m, T a, T b) { return (T)((m & (M)a) | (~m & (M)b)); }

#define INTEGERS(T, Unsigned, bits)                                               \
  INLINE T maximum_##T(T a, T b) { return where_##T(a > b, a, b); }               \
  INLINE T minimum_##T(T a, T b) { return where_##T(a < b, a, b); }               \
  INLINE T relu_##T(T a) { return a & (a > 0); }                                  \
  INLINE T abs_##T(T a) { return where_##T(a < 0, -a, a); }                       \
  INLINE T and_##T(T a, T b) { return a & b; }                                    \
  INLINE T or_##T(T a, T b) { return a | b; }                                     \
  INLINE T xor_##T(T a, T b) { return a ^ b; }                                    \
  INLINE T shift_left_##T(T a, T b) {                                             \
    return (T)((Unsigned)a << (Unsigned)(b & (bits - 1))) & ((Unsigned)b < bits); \
  }                                                                               \
  INLINE T shift_right_##T(T a, T b) { return a >> ((b | ((Unsigned)b >= bits)) & (bits - 1)); }

/* The maximum or the minimum of a and b, or NaN if either is. */
#if LANES == 16
#define EXTREME(T, name, code, suffix)                                              \
  unsigned short is_number;                                                         \
  __asm__("vcmpord" suffix " %1, %1, %0" : "=k"(is_number) : "v"(a));               \
  __asm__("v" code suffix " %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(is_number)); \
  return a
#else
#define EXTREME(T, name, code, suffix) return where_##T(a == a, name##_##T(a, b), a)
#endif

/* `greater` and `lesser` give their second operand if either is NaN. Adding `whole` to a smaller
 * number rounds it to an integer. */
#define FLOATS(T, M, suffix, whole)                                                          \
  INLINE T greater_##T(T a, T b) { X86_2("max" suffix, a, a, b); return a; }                 \
  INLINE T lesser_##T(T a, T b) { X86_2("min" suffix, a, a, b); return a; }                  \
  INLINE T sqrt_##T(T a) { X86_1("sqrt" suffix, a, a); return a; }                           \
  INLINE T div_##T(T a, T b) { return a / b; }                                               \
  INLINE T maximum_##T(T a, T b) { EXTREME(T, greater, "max", suffix); }                     \
  INLINE T minimum_##T(T a, T b) { EXTREME(T, lesser, "min", suffix); }                      \
  INLINE T relu_##T(T a) { return greater_##T(splat_##T(0), a); }                            \
  INLINE T relu_backward_##T(T grad, T result) { return (T)((M)grad & ~(result <= 0)); }     \
  INLINE T abs_##T(T a) { return (T)((M)a & ~(M)splat_##T(-0.0)); }                          \
  INLINE T with_sign_##T(T size, T a) { return (T)((M)size | ((M)a & (M)splat_##T(-0.0))); } \
  INLINE T round_##T(T a) {                                                                  \
    const T size = abs_##T(a);                                                               \
    return where_##T(size < whole, with_sign_##T(size + whole - whole, a), a);               \
  }                                                                                          \
  INLINE T floor_##T(T a) {                                                                  \
    const T nearest = round_##T(a);                                                          \
    return where_##T(nearest > a, nearest - 1, nearest);                                     \
  }                                                                                          \
  /* pow(a, 0.5), which differs from sqrt at -0 and -inf */                                  \
  INLINE T root_##T(T a) {                                                                   \
    return where_##T(a == -__builtin_inff(), -a, abs_##T(sqrt_##T(a)));                      \
  }                                                                                          \
  INLINE T call_##T(Routine routine, T a, T b) { return ((T(*)(T, T))routine)(a, b); }

NUMBERS(f32, float, i32, EACH)
NUMBERS(i32, int, i32, EACH)
INTEGERS(i32, u32, 32)
FLOATS(f32, i32, "ps", 0x1p23f)

INLINE i32 first_lanes(int count) { return (i32){EACH(LANE)} < count; }
INLINE i32 ramp_i32(long start, long step) { return (i32){EACH(LANE)} * (int)step + (int)start; }
INLINE i32 f32_to_i32(f32 x) { return CONVERT(x, i32); }
INLINE f32 i32_to_f32(i32 x) { return CONVERT(x, f32); }

/* ---- Combining the lanes of x. Each gets the result. ---- */

#define ACROSS_1(i) (i ^ 1)
#define ACROSS_2(i) (i ^ 2)
#define ACROSS_4(i) (i ^ 4) % LANES
#define ACROSS_8(i) (i ^ 8) % LANES
#define FOLD_REGISTER(combine, T, x)                         \
  if (LANES > 8) x = combine(x, (T)SHUFFLE(x, x, ACROSS_8)); \
  if (LANES > 4) x = combine(x, (T)SHUFFLE(x, x, ACROSS_4)); \
  x = combine(x, (T)SHUFFLE(x, x, ACROSS_2));                \
  if (sizeof x[0] == 4) x = combine(x, (T)SHUFFLE(x, x, ACROSS_1));
#define FOLD_32(op, T, value) \
  ({ T x = value; FOLD_REGISTER(op##_##T, T, x) splat_##T(x[0]); })
#define fold_f32(op, value) FOLD_32(op, f32, value)
#define fold_i32(op, value) FOLD_32(op, i32, value)

/* ---- Memory. Only the first n lanes count, and nothing else is touched. ---- */

#if LANES == 16
#define HAS_MASKS(S) 1
#define MASK(S) (-1ul >> (64 - n * sizeof(S)))
#define LOAD_MASKED(T, S) \
  __asm__("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(*(const T##_at*)p), "Yk"(MASK(S)))
#define STORE_MASKED(T, S) \
  __asm__("vmovdqu8 %1, %0%{%2%}" : "+m"(*(T##_at*)p) : "v"(x), "Yk"(MASK(S)))
#elif LANES == 8
#define HAS_MASKS(S) (sizeof(S) >= 4)
#define MASK(S) first_lanes(n * sizeof(S) / 4)
#define LOAD_MASKED(T, S)                                                               \
  i32 bits;                                                                             \
  __asm__("vmaskmovps %1, %2, %0" : "=x"(bits) : "m"(*(const T##_at*)p), "x"(MASK(S))); \
  __builtin_memcpy(&x, &bits, sizeof x)
#define STORE_MASKED(T, S)               \
  i32 bits;                              \
  __builtin_memcpy(&bits, &x, sizeof x); \
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(T##_at*)p) : "x"(bits), "x"(MASK(S)))
#else
#define HAS_MASKS(S) 0
#define LOAD_MASKED(T, S) x = (T){0}
#define STORE_MASKED(T, S)
#endif

#define GATHERED(i) p[i < n ? i * stride : 0]
#define SCATTERED(i) (i < n ? (void)(p[i * stride] = x[i]) : (void)0)
#define MEMORY(T, S, each)                                                            \
  typedef T T##_at __attribute__((aligned(1)));                                       \
  INLINE T load_##T(const S* p) { return *(const T##_at*)p; }                         \
  INLINE void store_##T(S* p, T x) { *(T##_at*)p = x; }                               \
  INLINE T gather_##T(const S* p, long stride, int n) { return (T){each(GATHERED)}; } \
  INLINE void scatter_##T(S* p, T x, long stride, int n) { each(SCATTERED); }         \
  INLINE T load_first_##T(const S* p, int n) {                                        \
    if (!HAS_MASKS(S)) return gather_##T(p, 1, n);                                    \
    T x;                                                                              \
    LOAD_MASKED(T, S);                                                                \
    return x;                                                                         \
  }                                                                                   \
  INLINE void store_first_##T(S* p, T x, int n) {                                     \
    if (HAS_MASKS(S)) { STORE_MASKED(T, S); } else scatter_##T(p, x, 1, n);           \
  }

/* Past the caches, to an aligned address. Other threads see it only after end_streams. */
#define STREAM(T, S) INLINE void stream_##T(S* p, T x) { X86_STREAM((T*)p, x); }
INLINE void end_streams(void) { __asm__ volatile("sfence" ::: "memory"); }

typedef struct { long row, column; } Strides;
typedef void (*MoveTile)(void*, Strides, const void*, Strides, long rows, long columns, long size);

MEMORY(f32, float, EACH)
MEMORY(i32, int, EACH)
STREAM(f32, float)
STREAM(i32, int)
