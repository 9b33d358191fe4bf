"""The ops that work along one dimension. A rule gets the inputs, and then the attributes."""

import math
from collections.abc import Callable
from typing import Any

from tenon.onnx import _elementwise
from tenon.onnx._moves import along, compact, expand, gather, reshape
from tenon.onnx._sizes import highest
from tenon.onnx._values import Value, where

SUM, PROD, MAX, MIN, REPLACE = range(5)


def reduced(op: str, x: Value, *axes: int) -> Value:
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return x.graph.node(op, [x, x.graph.integers(axes)], x.dtype, shape)


def _numeric(x: Value) -> Value:
    return x.to("int32") if x.dtype == "bool" else x


def _has_nan(x: Value, dim: int) -> Value:
    return reduced("ReduceMax", x.is_nan().to("int32"), dim) > 0


def _first_greatest(x: Value, dim: int, op: str = "ArgMax") -> Value:
    shape = [1 if axis == dim else size for axis, size in enumerate(x.shape)]
    return x.graph.node(op, [x], "int64", shape, axis=dim)


def _scan(x: Value, dim: int, combiner: int) -> Value:
    x = _numeric(x)
    if combiner == SUM:
        return x.graph.node("CumSum", [x, x.graph.scalar(dim, "int64")], x.dtype, x.shape)
    # Each step doubles how far back an element has looked.
    combine = _elementwise.RULES[("add", "mul", "maximum", "minimum")[combiner]]
    places = x.graph.iota(x.shape[dim])
    for step in range((highest(x.shape[dim]) - 1).bit_length()):
        is_early = places < 1 << step
        earlier = gather(x, where(is_early, 0, places - (1 << step)), dim)
        x = where(along(is_early, dim, len(x.shape)), x, combine(earlier, x))
    return x


def _reduce(x: Value, dim: int, combiner: int) -> Value:
    x = _numeric(x)
    if not x.is_float and combiner in (SUM, PROD):
        # ONNX Runtime's reductions take integers through float64, and do not wrap.
        return gather(_scan(x, dim, combiner), x.graph.integers([-1]), dim)
    if x.dtype == "int64":
        return _gather(x, _first_greatest(x, dim, "ArgMax" if combiner == MAX else "ArgMin"), dim)
    result = reduced(("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin")[combiner], x, dim)
    # ONNX leaves open what these make of NaN.
    return where(_has_nan(x, dim), math.nan, result) if x.is_float and combiner > PROD else result


def _argmax(x: Value, dim: int) -> Value:
    found = _first_greatest(_numeric(x), dim)
    if not x.is_float:
        return found
    return where(_has_nan(x, dim), _first_greatest(x.is_nan().to("int32"), dim), found)


def _gather(x: Value, index: Value, dim: int) -> Value:
    line = compact(index)
    if all(size == 1 for axis, size in enumerate(line.shape) if axis != dim):
        return expand(gather(x, reshape(line, [line.shape[dim]]), dim), index.shape)
    return x.graph.node("GatherElements", [x, index], x.dtype, index.shape, axis=dim)


def _scatter(base: Value, index: Value, source: Value, dim: int, combiner: int) -> Value:
    base, source = _numeric(base), _numeric(source)

    def combined(a: Value, b: Value, reduction: str) -> Value:
        return a.graph.node(
            "ScatterElements", [a, index, b], a.dtype, a.shape, axis=dim, reduction=reduction
        )

    result = combined(base, source, ("add", "mul", "max", "min", "none")[combiner])
    if not base.is_float or combiner not in (MAX, MIN):
        return result
    nans = combined(base.is_nan().to("int32"), source.is_nan().to("int32"), "max")
    return where(nans > 0, math.nan, result)


def _sort(x: Value, dim: int, descending: int) -> tuple[Value, Value]:
    def order_of(keys: Value) -> Value:
        operands = [keys, x.graph.integers([x.shape[dim]])]
        top = x.graph.node("TopK", operands, keys.dtype, x.shape, axis=dim, largest=descending)
        return top.sibling(1, "int64", x.shape)

    if not x.is_float:
        order = order_of(_numeric(x))
    else:
        # TopK keeps the order of equal keys, so a second pass can put the NaNs at their end.
        order = order_of(where(x.is_nan(), 0, x))
        order = _gather(order, order_of(_gather(x.is_nan().to("int32"), order, dim)), dim)
    return _gather(x, order, dim), order


def _cross_entropy(x: Value, target: Value, ignore_index: int) -> tuple[Value, ...]:
    top = reduced("ReduceMax", x, 1)
    log_sum = reduced("ReduceSum", (x - top).apply("Exp"), 1).apply("Log")
    column = reshape(target, top.shape)
    is_ignored = column.equals(ignore_index)
    loss = where(is_ignored, 0, log_sum - (_gather(x, where(is_ignored, 0, column), 1) - top))
    return tuple(reshape(part, target.shape) for part in (loss, top, log_sum))


RULES: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "scan": _scan,
    "argmax": _argmax,
    "gather": _gather,
    "scatter": _scatter,
    "sort": _sort,
    "softmax": lambda x, dim: x.apply("Softmax", axis=dim),
    "log_softmax": lambda x, dim: x.apply("LogSoftmax", axis=dim),
    "softmax_backward": lambda grad, y, dim: y * (grad - reduced("ReduceSum", grad * y, dim)),
    "log_softmax_backward": lambda grad, y, dim: (
        grad - y.apply("Exp") * reduced("ReduceSum", grad, dim)
    ),
    "cross_entropy": _cross_entropy,
}
