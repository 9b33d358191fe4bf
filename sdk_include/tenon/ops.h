/* Provisional: will be generated from the op definitions, with the same names and meanings.
 *
 * T is the dtype of the call. Integers wrap around. 16-bit floats are computed and accumulated in
 * float32 or wider and rounded once, to nearest even. NaN, infinities, signed zero and subnormals
 * follow IEEE 754 and C's <math.h>. `dim` is never negative. "number" = integers and floats.
 * Every elementwise op is "In place" (the output may be any input of the same dtype).
 */
#ifndef TENON_OPS_H
#define TENON_OPS_H
enum { TENON_COMBINE_SUM = 0, TENON_COMBINE_PROD = 1, TENON_COMBINE_MAX = 2, TENON_COMBINE_MIN = 3, TENON_COMBINE_REPLACE = 4 };
enum {
  /* Primitives */
  /* copy(x: any) -> T. All dtypes; T is the output's; the kernel's dtypes must hold both. Elementwise. To bool: x != 0.
   * Float to integer truncates; NaN or out of range gives any value without trapping. Integer to
   * integer wraps. To a float: nearest even (to a 16-bit float may round through float32). Same dtype: the same bits (bool: 0 or 1). */
  TENON_OP_COPY = 1,
  /* fill() -> T. All. attr value: FLOAT if T is a float, else INT; exactly representable in T. */
  TENON_OP_FILL = 2,
  /* iota() -> T [n]. int32, int64. out[i] = i. Rank 1. */
  TENON_OP_IOTA = 3,
  /* random_bits() -> int32, rank 1. attrs seed, offset (both read as uint64). Element i is word i % 4 of
   * Philox4x32-10 with key (seed low, seed high) and counter (c low, c high, 0, 0), c = offset + i / 4 mod 2^64. */
  TENON_OP_RANDOM_BITS = 4,
  TENON_OP_ADD = 5,     /* (a, b) all; bool: or */
  TENON_OP_SUB = 6,     /* number */
  TENON_OP_MUL = 7,     /* all; bool: and */
  TENON_OP_DIV = 8,     /* number. Integers truncate; MIN / -1 wraps to MIN; by zero is TENON_DIVISION_BY_ZERO */
  TENON_OP_FMOD = 9,    /* number. Sign of a, exact; MIN % -1 is 0; integer by zero is TENON_DIVISION_BY_ZERO */
  TENON_OP_POW = 10,    /* number. Integers wrap; negative exponent gives 1 for a == 1, +-1 for a == -1, else 0 */
  TENON_OP_ATAN2 = 11,  /* float */
  TENON_OP_MAXIMUM = 12, /* all. NaN if either is; either zero for zeros of both signs */
  TENON_OP_EQ = 13,     /* (a, b) -> bool; all */
  TENON_OP_LT = 14,     /* (a, b) -> bool; all */
  TENON_OP_WHERE = 15,  /* (condition: bool, a, b); all */
  TENON_OP_BITWISE_AND = 16, /* bool and integers */
  TENON_OP_BITWISE_OR = 17,
  TENON_OP_BITWISE_XOR = 18,
  TENON_OP_SHIFT_LEFT = 19,  /* integers. A count that is negative or >= the width gives 0 */
  TENON_OP_SHIFT_RIGHT = 20, /* integers, arithmetic. Such a count gives 0, or -1 for negative a */
  TENON_OP_FLOOR = 21,  /* (x) float, as are all down to erfc */
  TENON_OP_ROUND = 22,  /* halves to even */
  TENON_OP_SQRT = 23,
  TENON_OP_EXP = 24,
  TENON_OP_EXPM1 = 25,
  TENON_OP_LOG = 26,
  TENON_OP_LOG1P = 27,
  TENON_OP_SIN = 28,
  TENON_OP_COS = 29,
  TENON_OP_TANH = 30,
  TENON_OP_ERF = 31,
  TENON_OP_ERFC = 32,
  /* reduce(x) -> T, x's shape with size 1 at dim. attrs dim, combiner (SUM, PROD, MAX, MIN). All dtypes;
   * bool only with MAX and MIN. MAX and MIN give NaN if any element is. Any order of summation. */
  TENON_OP_REDUCE = 33,
  /* scan(x) -> T, x's shape: inclusive running combination. attrs and dtypes as reduce. Not in place. */
  TENON_OP_SCAN = 34,
  /* scatter(base, index: int64, source) -> T, base's shape. attrs dim, combiner (any; bool only MAX, MIN, REPLACE).
   * index and source have one shape, equal to base's except at dim. out = base, then
   * out[..., index[..., j, ...], ...] is combined with source[..., j, ...]. With REPLACE the last j wins (any j, if the kernel is
   * nondeterministic). An index outside [0, size) is TENON_BAD_INDEX. In place: the output may be base. */
  TENON_OP_SCATTER = 35,
  /* argmax(x) -> int64, x's shape with size 1 at dim. attr dim. All. The first maximum; NaN is greatest. */
  TENON_OP_ARGMAX = 36,
  /* gather(x, index: int64) -> T, index's shape, which equals x's except at dim. attr dim. All. Outside [0, size): TENON_BAD_INDEX. */
  TENON_OP_GATHER = 37,
  /* sort(x) -> (values: T, indices: int64). attrs dim, descending. All. Stable in both directions; NaN is greatest; -0 == +0. */
  TENON_OP_SORT = 38,
  /* matmul(a [..., m, k], b [..., k, n]) -> T [..., m, n]. number. Same rank (2 or more), same batch sizes (broadcast arrives as stride 0). */
  TENON_OP_MATMUL = 39,

  /* Fused */
  TENON_OP_NEG = 64,      /* (x) number */
  TENON_OP_ABS = 65,      /* (x) number; abs(MIN) is MIN */
  TENON_OP_MINIMUM = 66,  /* (a, b) as maximum */
  TENON_OP_RELU = 67,     /* (x) number; maximum(x, 0): NaN stays */
  TENON_OP_RELU_BACKWARD = 68, /* (grad, result) float; elementwise; result <= 0 ? 0 : grad */
  TENON_OP_SIGMOID = 69,  /* (x) float */
  /* (x) float; attr dim. A line that holds NaN or +inf, or only -inf, gives NaN throughout. Not in place. */
  TENON_OP_SOFTMAX = 70,
  TENON_OP_LOG_SOFTMAX = 71,
  TENON_OP_SOFTMAX_BACKWARD = 72,     /* (grad, result) attr dim: result * (grad - sum(grad * result)) */
  TENON_OP_LOG_SOFTMAX_BACKWARD = 73, /* (grad, result) attr dim: grad - exp(result) * sum(grad) */
  /* addmm(a [m, k], b [k, n], bias [n]) -> T [m, n] = a @ b + bias; float. Named "matmul_bias". */
  TENON_OP_MATMUL_BIAS = 74,
  /* convolution(x [n, c, ...], weight [o, c / groups, ...], optional bias [o]) -> [n, o, ...]; float; 1 to 3 spatial dims.
   * attrs stride, padding (zeros, both sides), dilation: INTS, one per spatial dim; groups: INT. PyTorch's cross-correlation.
   * Whether padding times an infinite or NaN weight contributes NaN is unspecified. */
  TENON_OP_CONVOLUTION = 75,
  /* (grad [n, o, ...], weight) -> x's shape; same attrs. */
  TENON_OP_CONVOLUTION_BACKWARD_INPUT = 76,
  /* (grad [n, o, ...], x) -> weight's shape; same attrs. */
  TENON_OP_CONVOLUTION_BACKWARD_WEIGHT = 77,
  /* max_pool(x [n, c, ...]) -> (values: T, indices: int64); float; 1 to 3 spatial dims. attrs kernel, stride, padding, dilation: INTS.
   * The output's shape says how many windows there are; the last may run past the padding. Padding is never chosen, and every
   * window holds at least one element of x. An index is the row-major position in x's spatial dims. The first maximum in row-major order wins; NaN is greatest. */
  TENON_OP_MAX_POOL = 78
};
/* Attribute positions are named TENON_<OP>_<ATTR>. */
enum { TENON_FILL_VALUE = 0 };
enum { TENON_RANDOM_BITS_SEED = 0, TENON_RANDOM_BITS_OFFSET = 1 };
enum { TENON_REDUCE_DIM = 0, TENON_REDUCE_COMBINER = 1 };
enum { TENON_SCAN_DIM = 0, TENON_SCAN_COMBINER = 1 };
enum { TENON_SCATTER_DIM = 0, TENON_SCATTER_COMBINER = 1 };
enum { TENON_ARGMAX_DIM = 0 };
enum { TENON_GATHER_DIM = 0 };
enum { TENON_SORT_DIM = 0, TENON_SORT_DESCENDING = 1 };
enum { TENON_SOFTMAX_DIM = 0 };
enum { TENON_LOG_SOFTMAX_DIM = 0 };
enum { TENON_SOFTMAX_BACKWARD_DIM = 0 };
enum { TENON_LOG_SOFTMAX_BACKWARD_DIM = 0 };
enum { TENON_CONVOLUTION_STRIDE = 0, TENON_CONVOLUTION_PADDING = 1, TENON_CONVOLUTION_DILATION = 2, TENON_CONVOLUTION_GROUPS = 3 };
enum { TENON_CONVOLUTION_BACKWARD_INPUT_STRIDE = 0, TENON_CONVOLUTION_BACKWARD_INPUT_PADDING = 1, TENON_CONVOLUTION_BACKWARD_INPUT_DILATION = 2, TENON_CONVOLUTION_BACKWARD_INPUT_GROUPS = 3 };
enum { TENON_CONVOLUTION_BACKWARD_WEIGHT_STRIDE = 0, TENON_CONVOLUTION_BACKWARD_WEIGHT_PADDING = 1, TENON_CONVOLUTION_BACKWARD_WEIGHT_DILATION = 2, TENON_CONVOLUTION_BACKWARD_WEIGHT_GROUPS = 3 };
enum { TENON_MAX_POOL_KERNEL = 0, TENON_MAX_POOL_STRIDE = 1, TENON_MAX_POOL_PADDING = 2, TENON_MAX_POOL_DILATION = 3 };
#endif
