"""A buffer that is written in parts, in a language whose values never change."""

import itertools
from typing import NamedTuple

from tenon.onnx._moves import concat, expand, reshape, sliced
from tenon.onnx._sizes import Size, at_most, lowest, product, typical
from tenon.onnx._values import Graph, Shape, UnsupportedError, Value
from tenon.onnx._views import (
    Arrangement,
    Axis,
    Layout,
    View,
    by_gathering,
    dense_strides,
    digits,
    elements,
    positions,
    within,
)

type Box = tuple[tuple[Size, Size], ...]
"""Where a part starts and ends along each axis of its buffer."""


class _Write(NamedTuple):
    layout: Layout
    value: Value
    """In the order of the layout, and in any shape."""
    is_regular: bool = True


def _apart(a: Box, b: Box) -> bool:
    return any(at_most(p[1], q[0]) or at_most(q[1], p[0]) for p, q in zip(a, b, strict=True))


def _covers(a: tuple[Size, Size], b: tuple[Size, Size]) -> bool:
    return at_most(a[0], b[0]) and at_most(b[1], a[1])


class Memory:
    def __init__(self, graph: Graph, dtype: str, shape: Shape, content: Value | None) -> None:
        self.dtype = dtype
        self._graph, self._shape, self._strides = graph, shape, dense_strides(shape)
        self._whole = Layout(tuple(map(Axis, shape, self._strides)), 0).merged()
        self._writes = [] if content is None else [_Write(self._whole, content)]
        self._latest: tuple[View, Value] | None = None

    def write(self, view: View, value: Value) -> None:
        arranged = Arrangement(view)
        if arranged.layout.merged() == self._whole:
            self._writes.clear()
        ordered = arranged.in_memory_order(value)
        self._writes.append(_Write(arranged.layout, ordered, arranged.is_regular))
        self._latest = view, value

    def read(self, view: View) -> Value:
        if self._latest and self._latest[0] == view:
            return self._latest[1]
        arranged = Arrangement(view)
        if not arranged.is_regular:
            return arranged.shown(by_gathering(self._joined(), arranged.layout))
        for layout, value, is_regular in reversed(self._writes):
            if is_regular and (inside := within(arranged.layout, layout)):
                return arranged.shown(elements(value, inside))
            if not is_regular or not self._are_apart(arranged.layout, layout):
                break
        return arranged.shown(elements(self._joined(), arranged.layout))

    def _box_of(self, layout: Layout) -> Box | None:
        starts, lasts = (digits(end, self._strides)[0] for end in (layout.offset, layout.last))
        counts = [last - start + 1 for start, last in zip(starts, lasts, strict=True)]
        own = Layout(tuple(map(Axis, counts, self._strides)), layout.offset)
        if any(lowest(count) < 1 for count in counts) or own.merged() != layout.merged():
            return None
        return tuple((start, last + 1) for start, last in zip(starts, lasts, strict=True))

    def _are_apart(self, a: Layout, b: Layout) -> bool:
        if at_most(a.last + 1, b.offset) or at_most(b.last + 1, a.offset):
            return True
        first, second = self._box_of(a), self._box_of(b)
        return first is not None and second is not None and _apart(first, second)

    def _zeros(self, shape: Shape) -> Value:
        return expand(self._graph.literal(0, self.dtype), shape)

    def _pasted(self, region: Box, parts: list[tuple[Box, Value]]) -> Value | None:
        """The region after these writes, by Concat. None if their edges cross at some sizes."""
        parts = [part for part in parts if not _apart(part[0], region)]
        if not parts:
            return self._zeros(tuple(end - start for start, end in region))
        box, value = parts[-1]
        axis = next((d for d, span in enumerate(region) if not _covers(box[d], span)), None)
        if axis is None:
            spans = {d: (low - box[d][0], high - low, 1) for d, (low, high) in enumerate(region)}
            return sliced(reshape(value, [end - start for start, end in box]), spans)
        low, high = region[axis]
        edges = dict.fromkeys(edge for other, _ in parts for edge in other[axis])
        inner = [e for e in edges if not at_most(e, low) and not at_most(high, e)]
        pieces = []
        for span in itertools.pairwise([low, *sorted(inner, key=typical), high]):
            if not inner or not at_most(*span):
                return None
            piece = self._pasted((*region[:axis], span, *region[axis + 1 :]), parts)
            if piece is None:
                return None
            pieces.append(piece)
        return concat(pieces, axis)

    def _scattered(self, base: Value, write: _Write) -> Value:
        count, length = write.layout.numel, product(self._shape)
        index = reshape(positions(self._graph, write.layout), [count, 1])
        operands = [reshape(base, [length]), index, reshape(write.value, [count])]
        return self._graph.node("ScatterND", operands, self.dtype, [length])

    def _joined(self) -> Value:
        """All of the buffer. What nothing has written is 0."""
        if lowest(product(self._shape)) < 1:
            raise UnsupportedError("on a tensor that can be empty")
        everything: Box = tuple((0, size) for size in self._shape)
        boxes = [(self._box_of(w.layout) if w.is_regular else None, w) for w in self._writes]
        total: Value | None = None
        for are_boxes, group in itertools.groupby(boxes, lambda pair: pair[0] is not None):
            run = list(group)
            parts = [(everything, total)] if total else []
            parts += [(box, write.value) for box, write in run if box is not None]
            if are_boxes and (pasted := self._pasted(everything, parts)):
                total = pasted
                continue
            for _, write in run:
                total = self._scattered(total or self._zeros(self._shape), write)
        total = total or self._zeros(self._shape)
        self._writes = [_Write(self._whole, total)]
        return total
