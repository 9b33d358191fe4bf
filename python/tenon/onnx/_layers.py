"""Products, convolutions, pooling, norms and attention.

A rule gets the shape of its first output, then the inputs, and then the attributes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tenon.onnx._lines import reduced
from tenon.onnx._moves import along, compact, expand, reshape, sliced, transpose
from tenon.onnx._sizes import Size, at_most, highest, product
from tenon.onnx._values import Operand, Shape, Value, where

type Sizes = list[Size]


def _matmul(shape: Shape, a: Value, b: Value) -> Value:
    a, b = (expand(compact(x), compact(x).shape[:-2] + x.shape[-2:]) for x in (a, b))
    batch = [p if q == 1 else q for p, q in zip(a.shape[:-2], b.shape[:-2], strict=True)]
    return expand(a.graph.node("MatMul", [a, b], a.dtype, (*batch, *shape[-2:])), shape)


def _matmul_bias(shape: Shape, a: Value, b: Value, bias: Value) -> Value:
    factors = {"transA": a, "transB": b}
    flags = {name: 1 for name, x in factors.items() if x.op == "Transpose"}
    operands = [x.source if name in flags else x for name, x in factors.items()]
    return a.graph.node("Gemm", [*operands, bias], a.dtype, shape, **flags)


def _convolution(
    shape: Shape, x: Value, weight: Value, bias: Value | None, *attributes: Any, **more: Any
) -> Value:
    stride, padding, dilation, groups = attributes
    window = {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}
    op = "ConvTranspose" if more else "Conv"
    return x.graph.node(op, [x, weight, bias], x.dtype, shape, **window, **more)


def _convolution_backward_input(
    shape: Shape, grad: Value, weight: Value, *attributes: Any
) -> Value:
    columns = zip(shape[2:], grad.shape[2:], weight.shape[2:], *attributes[:3], strict=True)
    unmet = [
        size - (count - 1) * stride + 2 * padding - dilation * (kernel - 1) - 1
        for size, count, kernel, stride, padding, dilation in columns
    ]
    return _convolution(shape, grad, weight, None, *attributes, output_padding=unmet)


def _overhang(
    shape: Shape, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Sizes:
    """How far the last window runs past the padding. It is negative if it stops short."""
    columns = zip(shape[2:], x.shape[2:], kernel, stride, padding, dilation, strict=True)
    return [(count - 1) * s + d * (k - 1) + 1 - size - 2 * p for count, size, k, s, p, d in columns]


def _padded(x: Value, padding: Sizes, overhang: Sizes, filler: float) -> Value:
    """With room for every window, and perhaps for one more."""
    after = [p + max(highest(more), 0) for p, more in zip(padding, overhang, strict=True)]
    amounts = x.graph.integers([0, 0, *padding, 0, 0, *after])
    sizes = [n + p + q for n, p, q in zip(x.shape[2:], padding, after, strict=True)]
    return x.graph.node("Pad", [x, amounts, x.like(filler)], x.dtype, (*x.shape[:2], *sizes))


def _pooled(op: str, x: Value, kernel: Sizes, stride: Sizes, **more: Any) -> Value:
    spans = zip(kernel, more.get("dilations", [1] * len(kernel)), strict=True)
    pads = more.get("pads", [0] * 2 * len(kernel))
    counts = [
        (x.shape[2 + d] + pads[d] + pads[len(kernel) + d] - step * (k - 1) - 1) // stride[d] + 1
        for d, (k, step) in enumerate(spans)
    ]
    shape = (*x.shape[:2], *counts)
    return x.graph.node(op, [x], x.dtype, shape, kernel_shape=kernel, strides=stride, **more)


def _cut_to(x: Value, shape: Shape) -> Value:
    return sliced(x, {axis: (0, size, 1) for axis, size in enumerate(shape)})


def _max_pool(
    shape: Shape, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, _: int
) -> tuple[Value, Value]:
    # Runtimes disagree on ceil_mode, so it becomes more padding at the end.
    overhang = _overhang(shape, x, kernel, stride, padding, dilation)
    pads = padding + [p + max(highest(more), 0) for p, more in zip(padding, overhang, strict=True)]
    canvas = x
    if not all(at_most(p + 1, k) for p, k in zip(pads, kernel * 2, strict=True)):
        canvas, pads = _padded(x, padding, overhang, -math.inf), [0] * len(pads)
    values = _pooled("MaxPool", canvas, kernel, stride, pads=pads, dilations=dilation)
    # ONNX counts positions through the batch and the channels.
    flat = _cut_to(values.sibling(1, "int64", values.shape), shape)
    indices = flat.apply("Mod", product(x.shape[2:]))
    if canvas is not x:
        indices = flat.like(0)
        for d, size in enumerate(x.shape[2:]):
            place = (flat / product(canvas.shape[3 + d :])).apply("Mod", canvas.shape[2 + d])
            indices = indices * size + (place - padding[d])
    return _cut_to(values, shape), indices


def _avg_pool(
    shape: Shape, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, *attributes: Any
) -> Value:
    count_padding, divisor = attributes[1:]
    is_whole = tuple(kernel) == x.shape[2:] and all(p == 0 for p in padding)
    if divisor == 0 and is_whole:
        return reduced("ReduceMean", x, *range(2, len(shape)))
    overhang = _overhang(shape, x, kernel, stride, padding, [1] * len(kernel))
    if divisor == 0 and all(at_most(more, 0) for more in overhang):
        counting = {"pads": padding * 2, "count_include_pad": count_padding}
        return _pooled("AveragePool", x, kernel, stride, **counting)

    def means(source: Value) -> Value:
        return _cut_to(_pooled("AveragePool", source, kernel, stride), source.shape[:2] + shape[2:])

    total = means(_padded(x, padding, overhang, 0))
    if divisor != 0:
        return total * product(kernel) / total.like(divisor)
    ones = expand(x.like(1), (1, 1, *x.shape[2:]))
    none: Sizes = [0] * len(kernel)
    if count_padding:
        return total / means(_padded(_padded(ones, padding, none, 1), none, overhang, 0))
    return total / means(_padded(ones, padding, overhang, 0))


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x * weight if weight else x
    return x + bias if bias else x


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = reduced("ReduceMean", x, *axes)
    return mean, reduced("ReduceMean", (x - mean) * (x - mean), *axes)


def _layer_norm(
    shape: Shape, x: Value, weight: Value | None, bias: Value | None, eps: Operand
) -> tuple[Value, ...]:
    if x.dtype == "float64" or not isinstance(eps, float):  # ONNX keeps both in float32.
        mean, variance = _moments(x, [len(shape) - 1])
        rstd = 1 / (variance + eps).apply("Sqrt")
        return _affine((x - mean) * rstd, weight, bias), mean, rstd
    operands = [x, weight or expand(x.like(1), shape[-1:]), bias]
    out = x.graph.node("LayerNormalization", operands, x.dtype, shape, epsilon=eps)
    return out, *(out.sibling(i, x.dtype, (*shape[:-1], 1)) for i in (1, 2))


def _rms_norm(shape: Shape, x: Value, weight: Value | None, eps: Operand) -> tuple[Value, Value]:
    rstd = 1 / (reduced("ReduceMean", x * x, len(shape) - 1) + eps).apply("Sqrt")
    return _affine(x * rstd, weight, None), rstd


def _batch_norm_inference(shape: Shape, x: Value, *rest: Any) -> Value:
    weight, bias, mean, variance, eps = rest
    if x.dtype == "float64" or not isinstance(eps, float):
        weight, bias, mean, variance = (v and along(v, 1, len(shape)) for v in rest[:4])
        return _affine((x - mean) / (variance + eps).apply("Sqrt"), weight, bias)
    weight, bias = weight or expand(x.like(1), mean.shape), bias or expand(x.like(0), mean.shape)
    operands = [x, weight, bias, mean, variance]
    return x.graph.node("BatchNormalization", operands, x.dtype, shape, epsilon=eps)


def _batch_norm(
    shape: Shape, x: Value, weight: Value | None, bias: Value | None, eps: Operand
) -> tuple[Value, ...]:
    moments = [reshape(m, shape[1:2]) for m in _moments(x, [0, *range(2, len(shape))])]
    return _batch_norm_inference(shape, x, weight, bias, *moments, eps), *moments


def _attention(
    shape: Shape, q: Value, k: Value, v: Value, mask: Value | None, scale: Operand, causal: int
) -> tuple[Value, Value]:
    def for_each_head(x: Value) -> Value:
        batch, groups, *rest = x.shape
        shared = expand(reshape(x, [batch, groups, 1, *rest]), [batch, groups, repeats, *rest])
        return reshape(shared, [batch, shape[1], *rest])

    repeats, rows, keys = shape[1] // k.shape[1], shape[2], k.shape[2]
    scores = _matmul((*shape[:3], keys), q, transpose(for_each_head(k), [0, 1, 3, 2])) * scale
    if mask:
        scores += compact(mask)
    if causal:
        scores = where(q.graph.iota(keys) > along(q.graph.iota(rows), 0, 2), -math.inf, scores)
    out = _matmul(shape, scores.apply("Softmax", axis=3), for_each_head(v))
    top = reduced("ReduceMax", scores, 3)
    lse = top + reduced("ReduceSum", (scores - top).apply("Exp"), 3).apply("Log")
    is_blind = top.equals(-math.inf)
    return where(is_blind, 0, out) if mask else out, where(is_blind, top, lse)


RULES: dict[str, Callable[..., Any]] = {
    "matmul": _matmul,
    "int8_matmul": _matmul,
    "matmul_bias": _matmul_bias,
    "convolution": _convolution,
    "convolution_backward_input": _convolution_backward_input,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "batch_norm_inference": _batch_norm_inference,
    "attention": _attention,
}
