"""Strided views, as reshapes, slices and transposes of the dense array that they lie in."""

from collections.abc import Sequence
from typing import NamedTuple

from tenon.onnx._moves import along, expand, flipped, gather, reshape, sliced, transpose
from tenon.onnx._sizes import Size, at_most, common_unit, highest, lowest, product, typical
from tenon.onnx._values import Graph, Shape, Value


class Axis(NamedTuple):
    size: Size
    stride: Size


class View(NamedTuple):
    sizes: Shape
    strides: Shape
    offset: Size


class Layout(NamedTuple):
    """The elements of a view in the order of their addresses: strides are positive, and fall."""

    axes: tuple[Axis, ...]
    offset: Size

    @property
    def numel(self) -> Size:
        return product(axis.size for axis in self.axes)

    @property
    def last(self) -> Size:
        end = self.offset
        for size, stride in self.axes:
            end += (size - 1) * stride
        return end

    def merged(self) -> "Layout":
        """With as few axes as possible."""
        axes: list[Axis] = []
        for size, stride in self.axes:
            if axes and axes[-1].stride == size * stride:
                axes[-1] = Axis(axes[-1].size * size, stride)
            elif size != 1:
                axes.append(Axis(size, stride))
        return Layout(tuple(axes), self.offset)


def dense_strides(shape: Sequence[Size]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


class Arrangement:
    """How a view orders, flips and repeats the elements of its layout."""

    def __init__(self, view: View) -> None:
        self.view = view
        moving = [d for d, size in enumerate(view.sizes) if size != 1 and view.strides[d] != 0]
        self.flips = [d for d in moving if highest(view.strides[d]) < 0]
        steps = {d: -view.strides[d] if d in self.flips else view.strides[d] for d in moving}
        self.order = sorted(moving, key=lambda d: -typical(steps[d]))
        offset = view.offset
        for d in self.flips:
            offset += (view.sizes[d] - 1) * view.strides[d]
        self.layout = Layout(tuple(Axis(view.sizes[d], steps[d]) for d in self.order), offset)
        self.is_regular = all(lowest(step) > 0 for step in steps.values())
        """False if a stride is 0 or changes its sign at some sizes. The layout then says little."""

    def shown(self, elements: Value) -> Value:
        """The view, from the elements of its layout in any shape."""
        rank = len(self.view.sizes)
        rest = iter(self.order)
        # The axes that do not move stay in their places, which saves a reshape.
        places = [next(rest) if d in self.order else d for d in range(rank)]
        x = reshape(elements, [self.view.sizes[d] if d in self.order else 1 for d in places])
        x = transpose(x, [places.index(d) for d in range(rank)])
        return expand(flipped(x, self.flips), self.view.sizes)

    def in_memory_order(self, x: Value) -> Value:
        """The inverse, for a view that repeats nothing."""
        rest = iter(self.order)
        places = [next(rest) if d in self.order else d for d in range(len(self.view.sizes))]
        return transpose(flipped(x, self.flips), places)


def digits(position: Size, strides: Sequence[Size]) -> tuple[list[Size], Size]:
    """How many of each stride a position has, and what is left."""
    found = []
    for stride in strides:
        found.append(position // stride)
        position = position % stride
    return found, position


def within(inner: Layout, outer: Layout) -> Layout | None:
    """`inner` as a layout over `outer` without its gaps, if it always lies there."""
    frame = outer.merged().axes or (Axis(1, 1),)
    packed = dense_strides([axis.size for axis in frame])
    starts, rest = digits(inner.offset - outer.offset, [axis.stride for axis in frame])
    ends = list(starts)
    axes = []
    for size, stride in inner.axes:
        j = next((j for j, axis in enumerate(frame) if at_most(axis.stride, stride)), None)
        if j is None or stride % frame[j].stride != 0:
            return None
        step = stride // frame[j].stride
        ends[j] += (size - 1) * step
        axes.append(Axis(size, step * packed[j]))
    fits = all(at_most(end + 1, axis.size) for end, axis in zip(ends, frame, strict=True))
    if rest != 0 or lowest(starts[0]) < 0 or not fits:
        return None
    offset: Size = 0
    for start, unit in zip(starts, packed, strict=True):
        offset += start * unit
    return Layout(tuple(axes), offset)


def _as_slice(array: Value, layout: Layout) -> Value | None:
    """If each of the layout's axes runs along another of the array's."""
    units = dense_strides(array.shape)
    parts: dict[int, tuple[Size, Size, Size]] = {
        d: (start, 1, 1) for d, start in enumerate(digits(layout.offset, units)[0])
    }
    free = iter([d for d, size in enumerate(array.shape) if size != 1])
    for size, stride in layout.axes:
        d = next((d for d in free if at_most(units[d], stride)), None)
        if d is None or stride % units[d] != 0:
            return None
        start, step = parts[d][0], stride // units[d]
        if not at_most(start + (size - 1) * step + 1, array.shape[d]):
            return None
        parts[d] = (start, size, step)
    return sliced(array, parts)


def _by_slicing(array: Value, layout: Layout) -> Value | None:
    """Splits the array into one axis for each of the layout's, if that gives each its own."""
    shape: list[Size] = []
    parts = {}
    outer = product(array.shape)
    for size, stride in (*layout.axes, Axis(1, 1)):
        unit = common_unit(stride, outer)
        start, step = layout.offset % outer // unit, stride // unit
        if not at_most(start + (size - 1) * step + 1, outer // unit):
            return None
        if outer != unit:
            parts[len(shape)] = (start, size, step)
            shape.append(outer // unit)
        outer = unit
    return sliced(reshape(array, shape), parts)


def positions(graph: Graph, layout: Layout) -> Value:
    total = graph.scalar(layout.offset, "int64")
    for d, (size, stride) in enumerate(layout.axes):
        total += along(graph.iota(size) * stride, d, len(layout.axes))
    return total


def by_gathering(array: Value, layout: Layout) -> Value:
    return gather(reshape(array, [product(array.shape)]), positions(array.graph, layout), 0)


def elements(array: Value, layout: Layout) -> Value:
    """Those of a regular layout, in its order and in some shape."""
    merged, length = layout.merged(), product(array.shape)
    if merged.axes == (Axis(length, 1),):
        return array
    found = _as_slice(array, layout) or _by_slicing(array, layout) or _by_slicing(array, merged)
    span = product(merged.axes[0]) if merged.axes else 1
    if found is None and at_most(merged.offset + span, length):
        rows = sliced(reshape(array, [length]), {0: (merged.offset, span, 1)})
        found = _by_slicing(rows, merged._replace(offset=0))
    return found or by_gathering(array, layout)
