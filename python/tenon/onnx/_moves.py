"""Ops that only move elements. Each does nothing if it can, and looks through its own kind."""

from collections.abc import Mapping, Sequence

from tenon.onnx._sizes import Size, lowest, product
from tenon.onnx._values import Value


def compact(x: Value) -> Value:
    """With the size 1 wherever it only repeats itself."""
    return x.source if x.op == "Expand" else x


def expand(x: Value, shape: Sequence[Size]) -> Value:
    x = compact(x)
    x = reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
    if x.shape == tuple(shape):
        return x
    if x.dtype == "bfloat16":  # Runtimes seldom have this op for it.
        wide = x.graph.node("Expand", [x.to("float32"), x.graph.integers(shape)], "float32", shape)
        return wide.to(x.dtype)
    return x.graph.node("Expand", [x, x.graph.integers(shape)], x.dtype, shape)


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    shape = tuple(shape)
    x = x.source if x.op == "Reshape" and x.shape != shape else x
    if x.shape == shape:
        return x
    if x.op == "literal":
        return x.graph.literal(x.attributes["array"].reshape(shape), x.dtype)
    if x.op == "Expand":
        kept = [own for own, size in zip(x.source.shape, x.shape, strict=True) if size != 1]
        if product(kept) == 1:
            return expand(reshape(x.source, []), shape)
        if [size for size in x.shape if size != 1] == [size for size in shape if size != 1]:
            own = iter(kept)
            return expand(reshape(x.source, [1 if n == 1 else next(own) for n in shape]), shape)
    open_sizes = [size for size in shape if not isinstance(size, int)]
    spelled = [-1 if open_sizes == [size] else size for size in shape]
    zeros = {"allowzero": 1} if any(size != -1 and lowest(size) == 0 for size in spelled) else {}
    return x.graph.node("Reshape", [x, x.graph.integers(spelled)], x.dtype, shape, **zeros)


def transpose(x: Value, order: Sequence[int]) -> Value:
    shape = [x.shape[axis] for axis in order]
    if x.op == "Expand":
        return expand(transpose(x.source, order), shape)
    if x.op == "Transpose":
        return transpose(x.source, [x.attributes["perm"][axis] for axis in order])
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, shape)
    return x.graph.node("Transpose", [x], x.dtype, shape, perm=list(order))


def sliced(x: Value, parts: Mapping[int, tuple[Size, Size, Size]]) -> Value:
    """`parts` has a start, a count and a positive step for some axes."""
    parts = {axis: part for axis, part in parts.items() if part[:2] != (0, x.shape[axis])}
    shape = [parts[axis][1] if axis in parts else size for axis, size in enumerate(x.shape)]
    if x.op == "Expand":
        own = {axis: part for axis, part in parts.items() if x.source.shape[axis] != 1}
        return expand(sliced(x.source, own), shape)
    if not parts:
        return x
    starts, _, steps = zip(*parts.values(), strict=True)
    ends = [start + (count - 1) * step + 1 for start, count, step in parts.values()]
    lists = [starts, ends, list(parts)] + [steps] * any(step != 1 for step in steps)
    return x.graph.node("Slice", [x, *map(x.graph.integers, lists)], x.dtype, shape)


def flipped(x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    lists = [[-1] * len(axes), [-(2**63)] * len(axes), axes, [-1] * len(axes)]
    return x.graph.node("Slice", [x, *map(x.graph.integers, lists)], x.dtype, x.shape)


def concat(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    shape = list(first.shape)
    for part in parts[1:]:
        shape[axis] += part.shape[axis]
    return first.graph.node("Concat", parts, first.dtype, shape, axis=axis) if parts[1:] else first


def along(line: Value, axis: int, rank: int) -> Value:
    """A vector, to broadcast along that axis of a tensor of that rank."""
    return reshape(line, [*line.shape] + [1] * (rank - 1 - axis))


def gather(x: Value, positions: Value, axis: int) -> Value:
    shape = (*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :])
    return x.graph.node("Gather", [x, positions], x.dtype, shape, axis=axis)
