/* The ops that a plugin can have kernels for. Generated from their definitions by describe_ops.
 *
 * A signature lists the inputs; then the attributes; then the outputs, each in the order of a
 * TenonCall's arrays. `name?` may be NULL. TENON_<OP>_<NAME> is an attribute's position. `ints`
 * is a TENON_ATTR_INTS; `float` a TENON_ATTR_FLOAT; `int`, `bool`, `combiner` and `bits`, which
 * uses all 64, a TENON_ATTR_INT; `scalar` either, as its op says. A `combiner` is one of
 * TENON_COMBINE_*. An operand that is `any` has a dtype of its own.
 *
 * T is the dtype of the call, and of every operand that names none; `wide` is float32 if T is a
 * 16-bit float, and otherwise T. Integers wrap around. 16-bit floats are computed and
 * accumulated in float32 or wider, and rounded once, to nearest even. NaN, infinities, signed
 * zeros and subnormals are as in IEEE 754 and <math.h>. `dim` is never negative.
 *
 * An op's number, operands, attributes and meaning never change.
 */
#ifndef TENON_OPS_H
#define TENON_OPS_H

#define TENON_COMBINE_SUM 0
#define TENON_COMBINE_PROD 1
#define TENON_COMBINE_MAX 2
#define TENON_COMBINE_MIN 3
#define TENON_COMBINE_REPLACE 4

/* ---- Primitives: with all of them, only optional ops leave the device ---- */

/* copy(x: any) -> out
 * T: all. Elementwise. In place.
 * x, converted to T. The kernel's dtypes must hold both. Within one dtype the bits stay (but a
 * bool must become 0 or 1). To bool: x != 0. Integers wrap. A float truncates to an integer;
 * NaN, or a value out of range, gives any value and does not trap. To a 16-bit float, a value
 * may round through float32. */
#define TENON_OP_COPY 1

/* fill(; value: scalar) -> out
 * T: all. Elementwise.
 * Every element is `value`: a TENON_ATTR_FLOAT if T is a float, and otherwise a TENON_ATTR_INT.
 * T holds it exactly. */
#define TENON_OP_FILL 2
#define TENON_FILL_VALUE 0

/* iota() -> out
 * T: int32, int64.
 * out[i] = i. The output has one dimension. */
#define TENON_OP_IOTA 3

/* random_bits(; seed: bits, offset: bits) -> out
 * T: int32.
 * The output has one dimension. Element i is word i % 4 of Philox4x32-10 with the key (seed's
 * low word, seed's high word) and the counter (c's low word, c's high word, 0, 0), where c =
 * offset + i / 4 in 64 bits. */
#define TENON_OP_RANDOM_BITS 4
#define TENON_RANDOM_BITS_SEED 0
#define TENON_RANDOM_BITS_OFFSET 1

/* add(a, b) -> out
 * T: all. Elementwise. In place.
 * a + b. For bool, a or b. */
#define TENON_OP_ADD 5

/* sub(a, b) -> out
 * T: integers, floats. Elementwise. In place.
 * a - b. */
#define TENON_OP_SUB 6

/* mul(a, b) -> out
 * T: all. Elementwise. In place.
 * a * b. For bool, a and b. */
#define TENON_OP_MUL 7

/* div(a, b) -> out
 * T: integers, floats. Elementwise. In place.
 * a / b. Integers round toward zero, the lowest divided by -1 is the lowest, and a division by
 * zero is TENON_DIVISION_BY_ZERO. */
#define TENON_OP_DIV 8

/* fmod(a, b) -> out
 * T: integers, floats. Elementwise. In place.
 * The exact remainder of a / b rounded toward zero, which has a's sign. For integers, b = -1
 * gives 0 and b = 0 is TENON_DIVISION_BY_ZERO. */
#define TENON_OP_FMOD 9

/* pow(a, b) -> out
 * T: integers, floats. Elementwise. In place.
 * a to the power b. For integers, a negative b gives 1 if a is 1, 1 or -1 if a is -1, and
 * otherwise 0. */
#define TENON_OP_POW 10

/* atan2(a, b) -> out
 * T: floats. Elementwise. In place.
 * The angle of the point (b, a), from -pi to pi. */
#define TENON_OP_ATAN2 11

/* maximum(a, b) -> out
 * T: all. Elementwise. In place.
 * The greater one: NaN if either is, and either zero for zeros of both signs. */
#define TENON_OP_MAXIMUM 12

/* eq(a, b) -> out: bool
 * T: all. Elementwise. In place.
 * a == b. */
#define TENON_OP_EQ 13

/* lt(a, b) -> out: bool
 * T: all. Elementwise. In place.
 * a < b. */
#define TENON_OP_LT 14

/* where(condition: bool, a, b) -> out
 * T: all. Elementwise. In place.
 * condition ? a : b. The other one may hold anything. */
#define TENON_OP_WHERE 15

/* bitwise_and(a, b) -> out
 * T: bool, integers. Elementwise. In place.
 * a & b. */
#define TENON_OP_BITWISE_AND 16

/* bitwise_or(a, b) -> out
 * T: bool, integers. Elementwise. In place.
 * a | b. */
#define TENON_OP_BITWISE_OR 17

/* bitwise_xor(a, b) -> out
 * T: bool, integers. Elementwise. In place.
 * a ^ b. */
#define TENON_OP_BITWISE_XOR 18

/* shift_left(a, b) -> out
 * T: integers. Elementwise. In place.
 * a << b. A b that is negative, or T's width or more, gives 0. */
#define TENON_OP_SHIFT_LEFT 19

/* shift_right(a, b) -> out
 * T: integers. Elementwise. In place.
 * a >> b, keeping the sign. A b that is negative, or T's width or more, gives 0, or -1 for a
 * negative a. */
#define TENON_OP_SHIFT_RIGHT 20

/* floor(x) -> out
 * T: floats. Elementwise. In place.
 * The greatest whole number that is not above x. */
#define TENON_OP_FLOOR 21

/* round(x) -> out
 * T: floats. Elementwise. In place.
 * The nearest whole number. Halves go to the even one. */
#define TENON_OP_ROUND 22

/* sqrt(x) -> out
 * T: floats. Elementwise. In place.
 * The square root. */
#define TENON_OP_SQRT 23

/* exp(x) -> out
 * T: floats. Elementwise. In place.
 * e to the power x. */
#define TENON_OP_EXP 24

/* expm1(x) -> out
 * T: floats. Elementwise. In place.
 * exp(x) - 1, accurate near 0. */
#define TENON_OP_EXPM1 25

/* log(x) -> out
 * T: floats. Elementwise. In place.
 * The natural logarithm. */
#define TENON_OP_LOG 26

/* log1p(x) -> out
 * T: floats. Elementwise. In place.
 * log(1 + x), accurate near 0. */
#define TENON_OP_LOG1P 27

/* sin(x) -> out
 * T: floats. Elementwise. In place.
 * The sine, of any finite x however large. */
#define TENON_OP_SIN 28

/* cos(x) -> out
 * T: floats. Elementwise. In place.
 * The cosine, of any finite x however large. */
#define TENON_OP_COS 29

/* tanh(x) -> out
 * T: floats. Elementwise. In place.
 * The hyperbolic tangent. */
#define TENON_OP_TANH 30

/* erf(x) -> out
 * T: floats. Elementwise. In place.
 * The error function. */
#define TENON_OP_ERF 31

/* erfc(x) -> out
 * T: floats. Elementwise. In place.
 * 1 - erf(x), accurate for large x. */
#define TENON_OP_ERFC 32

/* reduce(x; dim: int, combiner: combiner) -> out
 * T: all.
 * Combines each line along `dim`, in any order. The output has x's shape, with size 1 at `dim`.
 * The combiner is SUM, PROD, MAX or MIN, and for bool only MAX or MIN. These two give NaN if any
 * element is. A result of zero may have either sign. */
#define TENON_OP_REDUCE 33
#define TENON_REDUCE_DIM 0
#define TENON_REDUCE_COMBINER 1

/* scan(x; dim: int, combiner: combiner) -> out
 * T: all.
 * Element i of each line along `dim` combines elements 0 to i, as in reduce. The output has x's
 * shape. */
#define TENON_OP_SCAN 34
#define TENON_SCAN_DIM 0
#define TENON_SCAN_COMBINER 1

/* scatter(base, index: int64, source; dim: int, combiner: combiner) -> out
 * T: all. In place, on `base`.
 * out = base; then out[..., index[..., j, ...], ...] is combined with source[..., j, ...], with
 * j at `dim`. The index and the source have one shape, which is the base's except at `dim`.
 * Combiners are as in reduce. With REPLACE the last j wins, or any j if the kernel is
 * nondeterministic. An index below 0 or past the end is TENON_BAD_INDEX. */
#define TENON_OP_SCATTER 35
#define TENON_SCATTER_DIM 0
#define TENON_SCATTER_COMBINER 1

/* argmax(x; dim: int) -> out: int64
 * T: all.
 * The position of the first greatest element of each line along `dim`. NaN is greatest. The
 * output has x's shape, with size 1 at `dim`. */
#define TENON_OP_ARGMAX 36
#define TENON_ARGMAX_DIM 0

/* gather(x, index: int64; dim: int) -> out
 * T: all.
 * out[..., j, ...] = x[..., index[..., j, ...], ...], with j at `dim`. The output has the
 * index's shape, which is x's except at `dim`. An index below 0 or past the end is
 * TENON_BAD_INDEX. */
#define TENON_OP_GATHER 37
#define TENON_GATHER_DIM 0

/* sort(x; dim: int, descending: bool) -> values, indices: int64
 * T: all.
 * Sorts each line along `dim`, and gives the position that each value came from. Equal values
 * keep their order in both directions. NaN is greatest, and -0 equals 0. */
#define TENON_OP_SORT 38
#define TENON_SORT_DIM 0
#define TENON_SORT_DESCENDING 1

/* matmul(a, b) -> out
 * T: integers, floats.
 * [..., m, k] times [..., k, n] gives [..., m, n], summed in any order. All three have the same
 * rank and the same batch sizes: a broadcast batch arrives as stride 0. */
#define TENON_OP_MATMUL 39

/* ---- Fused ops: without a kernel, they are decomposed on the device ---- */

/* neg(x) -> out
 * T: integers, floats. Elementwise. In place.
 * -x. */
#define TENON_OP_NEG 64

/* abs(x) -> out
 * T: integers, floats. Elementwise. In place.
 * |x|. The lowest integer stays as it is. */
#define TENON_OP_ABS 65

/* minimum(a, b) -> out
 * T: all. Elementwise. In place.
 * The lesser one: NaN if either is, and either zero for zeros of both signs. */
#define TENON_OP_MINIMUM 66

/* relu(x) -> out
 * T: integers, floats. Elementwise. In place.
 * maximum(x, 0): NaN stays, and -0 gives either zero. */
#define TENON_OP_RELU 67

/* relu_backward(grad, result) -> out
 * T: floats. Elementwise. In place.
 * result <= 0 ? 0 : grad. */
#define TENON_OP_RELU_BACKWARD 68

/* sigmoid(x) -> out
 * T: floats. Elementwise. In place.
 * 1 / (1 + exp(-x)). */
#define TENON_OP_SIGMOID 69

/* softmax(x; dim: int) -> out
 * T: floats.
 * exp(x) / sum(exp(x)), summed along `dim`, without overflow. A line that holds NaN or +inf, or
 * only -inf, gives NaN throughout. */
#define TENON_OP_SOFTMAX 70
#define TENON_SOFTMAX_DIM 0

/* log_softmax(x; dim: int) -> out
 * T: floats.
 * x - log(sum(exp(x))), summed along `dim`, without overflow. NaN as in softmax. */
#define TENON_OP_LOG_SOFTMAX 71
#define TENON_LOG_SOFTMAX_DIM 0

/* softmax_backward(grad, result; dim: int) -> out
 * T: floats.
 * result * (grad - sum(grad * result)), summed along `dim`. */
#define TENON_OP_SOFTMAX_BACKWARD 72
#define TENON_SOFTMAX_BACKWARD_DIM 0

/* log_softmax_backward(grad, result; dim: int) -> out
 * T: floats.
 * grad - exp(result) * sum(grad), summed along `dim`. */
#define TENON_OP_LOG_SOFTMAX_BACKWARD 73
#define TENON_LOG_SOFTMAX_BACKWARD_DIM 0

/* matmul_bias(a, b, bias) -> out
 * T: floats.
 * [m, k] times [k, n], plus a bias [n] on every row, rounded once. */
#define TENON_OP_MATMUL_BIAS 74

/* convolution(x, weight, bias?; stride: ints, padding: ints, dilation: ints, groups: int) -> out
 * T: floats.
 * PyTorch's convolution, a cross-correlation, in 1 to 3 spatial dimensions: x is [n, c, ...],
 * the weight [o, c / groups, ...], the bias [o] and the output [n, o, ...]. The lists have one
 * entry per spatial dimension. Padding is zeros on both sides; times a weight that is not
 * finite, it may or may not give NaN. */
#define TENON_OP_CONVOLUTION 75
#define TENON_CONVOLUTION_STRIDE 0
#define TENON_CONVOLUTION_PADDING 1
#define TENON_CONVOLUTION_DILATION 2
#define TENON_CONVOLUTION_GROUPS 3

/* convolution_backward_input(grad, weight; stride: ints, padding: ints, dilation: ints, groups:
 *     int) -> out
 * T: floats.
 * The gradient of a convolution by its x, whose shape the output has: a transposed convolution.
 * An element that no window meets is 0. */
#define TENON_OP_CONVOLUTION_BACKWARD_INPUT 76
#define TENON_CONVOLUTION_BACKWARD_INPUT_STRIDE 0
#define TENON_CONVOLUTION_BACKWARD_INPUT_PADDING 1
#define TENON_CONVOLUTION_BACKWARD_INPUT_DILATION 2
#define TENON_CONVOLUTION_BACKWARD_INPUT_GROUPS 3

/* convolution_backward_weight(grad, x; stride: ints, padding: ints, dilation: ints, groups: int)
 *     -> out
 * T: floats.
 * The gradient of a convolution by its weight, whose shape the output has. */
#define TENON_OP_CONVOLUTION_BACKWARD_WEIGHT 77
#define TENON_CONVOLUTION_BACKWARD_WEIGHT_STRIDE 0
#define TENON_CONVOLUTION_BACKWARD_WEIGHT_PADDING 1
#define TENON_CONVOLUTION_BACKWARD_WEIGHT_DILATION 2
#define TENON_CONVOLUTION_BACKWARD_WEIGHT_GROUPS 3

/* max_pool(x; kernel: ints, stride: ints, padding: ints, dilation: ints, ceil_mode: bool) ->
 *     values, indices: int64
 * T: floats.
 * The first greatest element of each window over x [n, c, ...], in 1 to 3 spatial dimensions,
 * and its row-major position in them. NaN is greatest, and padding is never chosen: every window
 * holds an element of x. With `ceil_mode` the last window may run past the padding; the outputs'
 * shape says how many there are. */
#define TENON_OP_MAX_POOL 78
#define TENON_MAX_POOL_KERNEL 0
#define TENON_MAX_POOL_STRIDE 1
#define TENON_MAX_POOL_PADDING 2
#define TENON_MAX_POOL_DILATION 3
#define TENON_MAX_POOL_CEIL_MODE 4

/* sgd_step(param, grad; lr: float, weight_decay: float, maximize: bool) -> new_param
 * T: floats. Elementwise. In place.
 * param - lr * g, where g is grad, negated if `maximize`, plus weight_decay * param unless
 * weight_decay is 0. */
#define TENON_OP_SGD_STEP 79
#define TENON_SGD_STEP_LR 0
#define TENON_SGD_STEP_WEIGHT_DECAY 1
#define TENON_SGD_STEP_MAXIMIZE 2

/* sgd_momentum_step(param, grad, buffer; lr: float, weight_decay: float, maximize: bool,
 *     momentum: float, dampening: float, nesterov: bool) -> new_param, new_buffer
 * T: floats. Elementwise. In place.
 * With g as in sgd_step: new_buffer = momentum * buffer + (1 - dampening) * g, and new_param =
 * param - lr * (nesterov ? g + momentum * new_buffer : new_buffer). */
#define TENON_OP_SGD_MOMENTUM_STEP 80
#define TENON_SGD_MOMENTUM_STEP_LR 0
#define TENON_SGD_MOMENTUM_STEP_WEIGHT_DECAY 1
#define TENON_SGD_MOMENTUM_STEP_MAXIMIZE 2
#define TENON_SGD_MOMENTUM_STEP_MOMENTUM 3
#define TENON_SGD_MOMENTUM_STEP_DAMPENING 4
#define TENON_SGD_MOMENTUM_STEP_NESTEROV 5

/* adam_step(param, grad, m, v; lr: float, weight_decay: float, maximize: bool, beta1: float,
 *     beta2: float, eps: float, step: float, decoupled: bool) -> new_param, new_m, new_v
 * T: floats. Elementwise. In place.
 * With g as in sgd_step: new_m = beta1 * m + (1 - beta1) * g, new_v = beta2 * v + (1 - beta2) *
 * g * g, and new_param = param - lr / (1 - pow(beta1, step)) * new_m / (sqrt(new_v / (1 -
 * pow(beta2, step))) + eps). If `decoupled` (AdamW), g has no weight decay, and param is
 * multiplied by 1 - lr * weight_decay first. `step` counts from 1. Work the coefficients out in
 * double: 1 - beta2 loses most of its digits in float32. */
#define TENON_OP_ADAM_STEP 81
#define TENON_ADAM_STEP_LR 0
#define TENON_ADAM_STEP_WEIGHT_DECAY 1
#define TENON_ADAM_STEP_MAXIMIZE 2
#define TENON_ADAM_STEP_BETA1 3
#define TENON_ADAM_STEP_BETA2 4
#define TENON_ADAM_STEP_EPS 5
#define TENON_ADAM_STEP_STEP 6
#define TENON_ADAM_STEP_DECOUPLED 7

/* amsgrad_step(param, grad, m, v, max_v; lr: float, weight_decay: float, maximize: bool, beta1:
 *     float, beta2: float, eps: float, step: float, decoupled: bool) -> new_param, new_m, new_v,
 *     new_max_v
 * T: floats. Elementwise. In place.
 * As adam_step, with new_max_v = maximum(max_v, new_v) in place of new_v in the formula of
 * new_param. */
#define TENON_OP_AMSGRAD_STEP 82
#define TENON_AMSGRAD_STEP_LR 0
#define TENON_AMSGRAD_STEP_WEIGHT_DECAY 1
#define TENON_AMSGRAD_STEP_MAXIMIZE 2
#define TENON_AMSGRAD_STEP_BETA1 3
#define TENON_AMSGRAD_STEP_BETA2 4
#define TENON_AMSGRAD_STEP_EPS 5
#define TENON_AMSGRAD_STEP_STEP 6
#define TENON_AMSGRAD_STEP_DECOUPLED 7

/* gelu(x) -> out
 * T: floats. Elementwise. In place.
 * x * cdf(x), where cdf(x) = (1 + erf(x / sqrt(2))) / 2. Like the formula, -inf gives NaN. */
#define TENON_OP_GELU 83

/* gelu_backward(grad, x) -> out
 * T: floats. Elementwise. In place.
 * grad * (cdf(x) + x * exp(-x^2 / 2) / sqrt(2 * pi)). */
#define TENON_OP_GELU_BACKWARD 84

/* gelu_tanh(x) -> out
 * T: floats. Elementwise. In place.
 * x * s, where s = (1 + tanh(u)) / 2 and u = sqrt(2 / pi) * (x + 0.044715 * x^3). */
#define TENON_OP_GELU_TANH 85

/* gelu_tanh_backward(grad, x) -> out
 * T: floats. Elementwise. In place.
 * grad * (s + 2 * x * s * (1 - s) * du/dx), with s and u as in gelu_tanh. */
#define TENON_OP_GELU_TANH_BACKWARD 86

/* silu(x) -> out
 * T: floats. Elementwise. In place.
 * x * sigmoid(x). */
#define TENON_OP_SILU 87

/* silu_backward(grad, x) -> out
 * T: floats. Elementwise. In place.
 * grad * s * (1 + x * (1 - s)), where s = sigmoid(x). */
#define TENON_OP_SILU_BACKWARD 88

/* layer_norm(x, weight?, bias?; eps: float) -> out, mean: wide, rstd: wide
 * T: floats.
 * (x - mean) * rstd * weight + bias for each line along the last dimension of x, whose length
 * the weight and the bias have. rstd = 1 / sqrt(variance + eps), and the variance is the mean of
 * (x - mean)^2: E[x^2] - E[x]^2 is not accurate enough. mean and rstd have x's shape with a last
 * size of 1. In every norm and its backward op, an absent weight is 1, an absent bias 0, and a
 * result that is not finite may be NaN or either infinity. */
#define TENON_OP_LAYER_NORM 89
#define TENON_LAYER_NORM_EPS 0

/* layer_norm_backward(grad, x, weight?, mean: wide, rstd: wide) -> grad_x, grad_weight,
 *     grad_bias
 * T: floats.
 * With h = (x - mean) * rstd and g = grad * weight: grad_x = rstd * (g - avg(g) - h * avg(g *
 * h)), averaged over the last dimension. grad_weight is the sum of grad * h over all lines and
 * grad_bias that of grad; both are written even without a weight. */
#define TENON_OP_LAYER_NORM_BACKWARD 90

/* rms_norm(x, weight?; eps: float) -> out, rstd: wide
 * T: floats.
 * x * rstd * weight, where rstd = 1 / sqrt(avg(x^2) + eps) over the last dimension. Shapes are
 * as in layer_norm. */
#define TENON_OP_RMS_NORM 91
#define TENON_RMS_NORM_EPS 0

/* rms_norm_backward(grad, x, weight?, rstd: wide) -> grad_x, grad_weight
 * T: floats.
 * As layer_norm_backward, with a mean of 0 and without the term avg(g). */
#define TENON_OP_RMS_NORM_BACKWARD 92

/* batch_norm(x, weight?: wide, bias?: wide; eps: float) -> out, mean: wide, variance: wide
 * T: floats.
 * batch_norm_inference with the mean and the biased variance of each channel of x itself, which
 * it also gives, as [c]. They are as accurate as layer_norm's. The host updates the running
 * statistics. */
#define TENON_OP_BATCH_NORM 93
#define TENON_BATCH_NORM_EPS 0

/* batch_norm_backward(grad, x, weight?: wide, mean: wide, variance: wide; eps: float) -> grad_x,
 *     grad_weight: wide, grad_bias: wide
 * T: floats.
 * With rstd = 1 / sqrt(variance + eps) and h = (x - mean) * rstd: grad_bias is the sum of grad
 * over the m elements of each channel, grad_weight that of grad * h, and grad_x = weight * rstd
 * * (grad - grad_bias / m - h * grad_weight / m). All three are written even without a weight. */
#define TENON_OP_BATCH_NORM_BACKWARD 94
#define TENON_BATCH_NORM_BACKWARD_EPS 0

/* batch_norm_inference(x, weight?: wide, bias?: wide, mean: wide, variance: wide; eps: float) ->
 *     out
 * T: floats.
 * (x - mean) / sqrt(variance + eps) * weight + bias, for an x [n, c, ...] of two or more
 * dimensions. The other inputs are [c]. */
#define TENON_OP_BATCH_NORM_INFERENCE 95
#define TENON_BATCH_NORM_INFERENCE_EPS 0

/* attention(q, k, v, mask?; scale: float, causal: bool) -> out, lse: wide
 * T: floats.
 * out = softmax(s) @ v and lse = log(sum(exp(s))) over each row of s = scale * q @ k^T + mask. q
 * is [b, h, rows, e], k [b, g, keys, e], v [b, g, keys, w], the mask [b, h, rows, keys], often
 * with strides of 0, out [b, h, rows, w] and lse [b, h, rows, 1]. g divides h, and head i of q
 * uses head i / (h / g) of k and v. If `causal`, s is -inf where the key's position is greater
 * than the row's. A row of only -inf gives zeros and an lse of -inf. A key that is masked and
 * not finite may or may not give NaN. The probabilities may be rounded to a 16-bit T. */
#define TENON_OP_ATTENTION 96
#define TENON_ATTENTION_SCALE 0
#define TENON_ATTENTION_CAUSAL 1

/* attention_backward(grad, q, k, v, mask?, out, lse: wide; scale: float, causal: bool) ->
 *     grad_q, grad_k, grad_v
 * T: floats.
 * With s as in attention, let p = exp(s - lse), or 0 in a row whose lse is -inf, and d = p *
 * (grad @ v^T - delta), where delta is the sum of each row of grad * out. grad_q = scale * d @
 * k, grad_k = scale * d^T @ q and grad_v = p^T @ grad, the last two summed over the heads of a
 * group. p and d may be rounded to a 16-bit T. */
#define TENON_OP_ATTENTION_BACKWARD 97
#define TENON_ATTENTION_BACKWARD_SCALE 0
#define TENON_ATTENTION_BACKWARD_CAUSAL 1

/* avg_pool(x; kernel: ints, stride: ints, padding: ints, ceil_mode: bool, count_padding: bool,
 *     divisor: int) -> out
 * T: floats.
 * The sum of each window over x [n, c, ...], in 1 to 3 spatial dimensions, divided by `divisor`.
 * If that is 0, by the number of the window's elements that lie in x, or with `count_padding` in
 * x or its padding. Windows are as in max_pool, and what one of them has past the padding is
 * never counted. */
#define TENON_OP_AVG_POOL 98
#define TENON_AVG_POOL_KERNEL 0
#define TENON_AVG_POOL_STRIDE 1
#define TENON_AVG_POOL_PADDING 2
#define TENON_AVG_POOL_CEIL_MODE 3
#define TENON_AVG_POOL_COUNT_PADDING 4
#define TENON_AVG_POOL_DIVISOR 5

/* avg_pool_backward(grad; kernel: ints, stride: ints, padding: ints, ceil_mode: bool,
 *     count_padding: bool, divisor: int) -> out
 * T: floats.
 * The gradient of an avg_pool by its x, whose shape the output has: each element is the sum,
 * over the windows that hold it, of grad divided as in avg_pool. */
#define TENON_OP_AVG_POOL_BACKWARD 99
#define TENON_AVG_POOL_BACKWARD_KERNEL 0
#define TENON_AVG_POOL_BACKWARD_STRIDE 1
#define TENON_AVG_POOL_BACKWARD_PADDING 2
#define TENON_AVG_POOL_BACKWARD_CEIL_MODE 3
#define TENON_AVG_POOL_BACKWARD_COUNT_PADDING 4
#define TENON_AVG_POOL_BACKWARD_DIVISOR 5

/* max_pool_backward(grad, indices: int64; kernel: ints, stride: ints, padding: ints, dilation:
 *     ints, ceil_mode: bool) -> out
 * T: floats.
 * The gradient of a max_pool by its x, whose shape the output has: each element is the sum of
 * grad over the windows that hold it and whose index names it. An index that names no element of
 * its own window adds nothing, and is no error. */
#define TENON_OP_MAX_POOL_BACKWARD 100
#define TENON_MAX_POOL_BACKWARD_KERNEL 0
#define TENON_MAX_POOL_BACKWARD_STRIDE 1
#define TENON_MAX_POOL_BACKWARD_PADDING 2
#define TENON_MAX_POOL_BACKWARD_DILATION 3
#define TENON_MAX_POOL_BACKWARD_CEIL_MODE 4

/* cross_entropy(x, target: int64; ignore_index: int) -> loss: wide, top: wide, log_sum: wide
 * T: floats.
 * For logits x [rows, classes], and the others [rows]: top is the maximum of each row, or NaN if
 * it holds one, log_sum = log(sum(exp(x - top))), and loss = log_sum - (x[target] - top). The
 * two stay apart because their sum would round log_sum away under large logits. A target equal
 * to `ignore_index` gives a loss of 0; any other outside the classes is a bad index. */
#define TENON_OP_CROSS_ENTROPY 101
#define TENON_CROSS_ENTROPY_IGNORE_INDEX 0

/* cross_entropy_backward(grad: wide, x, target: int64, top: wide, log_sum: wide; ignore_index:
 *     int) -> out
 * T: floats.
 * grad[i] * exp((x[i, j] - top[i]) - log_sum[i]), less grad[i] where j is target[i]. A row whose
 * target is `ignore_index` is all 0; other targets are checked as in cross_entropy. A result
 * that is not finite may be NaN or either infinity. */
#define TENON_OP_CROSS_ENTROPY_BACKWARD 102
#define TENON_CROSS_ENTROPY_BACKWARD_IGNORE_INDEX 0

/* csr_matmul(offsets: int64, columns: int64, values, dense) -> out
 * T: integers, floats.
 * A sparse matrix times dense [k, n]: out[i] is the sum, in any order, of values[e] *
 * dense[columns[e]] for e from offsets[i] up to offsets[i + 1]. Offsets are [m + 1], columns and
 * values [entries], and the output [m, n]. Columns may come in any order, and repeat. One
 * outside 0 to k - 1 is TENON_BAD_INDEX, and so are offsets that do not start at 0, fall, or do
 * not end at `entries`. */
#define TENON_OP_CSR_MATMUL 103

/* coo_matmul(rows: int64, columns: int64, values, dense; height: int) -> out
 * T: integers, floats.
 * A sparse matrix times dense [k, n]: out[i] is the sum, in any order, of values[e] *
 * dense[columns[e]] for each e whose rows[e] is i. The first three are [entries], and the output
 * is [height, n]. Entries may come in any order, and repeat. A row or a column that does not
 * exist is TENON_BAD_INDEX. */
#define TENON_OP_COO_MATMUL 104
#define TENON_COO_MATMUL_HEIGHT 0

/* int8_matmul(a, b) -> out: int32
 * T: int8.
 * matmul, with every product and sum in int32. Nothing saturates, and a sum wraps. */
#define TENON_OP_INT8_MATMUL 106

/* ---- Optional ops: without a kernel, they run on the host ---- */

/* qr(a; vectors: bool, full: bool) -> q, r
 * T: float32, float64.
 * a = q r for each finite [m, n] matrix of a batch, of any rank (geqrf, orgqr). `q` is [..., m,
 * k] with orthonormal columns, and `r` is [..., k, n] with zeros below its diagonal, whose signs
 * are free. k is m if `full`, or else min(m, n). Without `vectors`, `q` is [..., 1, 1], may hold
 * anything, and need not be written. */
#define TENON_OP_QR 110
#define TENON_QR_VECTORS 0
#define TENON_QR_FULL 1

/* cholesky(a) -> l, info: int32
 * T: float32, float64.
 * a = l l^T for each symmetric [n, n] matrix, of which only the lower triangle counts (potrf).
 * `l` has a positive diagonal, and zeros above it. `info` is [..., 1, 1]: 0, or the order of the
 * first leading minor that is not positive definite or holds a NaN, and then that matrix's `l`
 * may be given any values. */
#define TENON_OP_CHOLESKY 111

/* solve(a, b) -> x, info: int32
 * T: float32, float64.
 * a x = b, for `a` [..., n, n] and `b` [..., n, k], with pivoting (gesv). A broadcast batch
 * arrives as stride 0. `info` is [..., 1, 1]: positive if a pivot is exactly zero, and then that
 * matrix's `x` may be given any values; otherwise 0. */
#define TENON_OP_SOLVE 112

/* solve_triangular(a, b; upper: bool, unit: bool) -> x
 * T: float32, float64.
 * As solve, where only the upper or the lower triangle of `a` counts (trsm). With `unit` its
 * diagonal counts as ones. A zero on the diagonal leaves that matrix's `x` open. */
#define TENON_OP_SOLVE_TRIANGULAR 113
#define TENON_SOLVE_TRIANGULAR_UPPER 0
#define TENON_SOLVE_TRIANGULAR_UNIT 1

/* eigh(a; vectors: bool) -> w, v, info: int32
 * T: float32, float64.
 * a = v diag(w) v^T for each symmetric [n, n] matrix, of which only the lower triangle counts,
 * and is finite (syevd). `w` is [..., 1, n] and ascends. The columns of `v` are orthonormal;
 * their signs, and the basis for a repeated value, are free. Without `vectors`, `v` is [..., 1,
 * 1], may hold anything, and need not be written. `info` is [..., 1, 1]: 0, or positive if the
 * iteration did not converge. */
#define TENON_OP_EIGH 114
#define TENON_EIGH_VECTORS 0

/* svd(a; vectors: bool, full: bool) -> u, s, vh, info: int32
 * T: float32, float64.
 * a = u diag(s) vh for each finite [m, n] matrix (gesdd). With k = min(m, n), `s` is [..., 1,
 * k], descends and is not negative. `u` is [..., m, k] and `vh` [..., k, n], or if `full` both
 * are square. The columns of `u` and the rows of `vh` are orthonormal, and as free as eigh's.
 * Without `vectors`, both are [..., 1, 1], may hold anything, and need not be written. `info` is
 * as eigh's. */
#define TENON_OP_SVD 115
#define TENON_SVD_VECTORS 0
#define TENON_SVD_FULL 1

/* fft(x; inverse: bool) -> out
 * T: float32, float64.
 * x and the output are [lines, n, 2]: complex numbers, with the real part first. out[l, k] is
 * the sum over j of x[l, j] * exp(-2 pi i j k / n), with a plus in the exponent if `inverse`.
 * Nothing is divided by n. A line that holds a value which is not finite may give any values. */
#define TENON_OP_FFT 120
#define TENON_FFT_INVERSE 0

#endif /* TENON_OPS_H */
