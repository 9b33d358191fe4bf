"""The values of an ONNX graph that is being built. Only those that an output needs are written."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy
import onnx

from tenon.onnx._sizes import Size, Symbol, lowest

type Shape = tuple[Size, ...]
type Operand = Value | Size | float

ELEMENT_TYPES = {
    "bool": onnx.TensorProto.BOOL,
    "uint8": onnx.TensorProto.UINT8,
    "int8": onnx.TensorProto.INT8,
    "int16": onnx.TensorProto.INT16,
    "int32": onnx.TensorProto.INT32,
    "int64": onnx.TensorProto.INT64,
    "float16": onnx.TensorProto.FLOAT16,
    "bfloat16": onnx.TensorProto.BFLOAT16,
    "float32": onnx.TensorProto.FLOAT,
    "float64": onnx.TensorProto.DOUBLE,
}


class UnsupportedError(Exception):
    """Its message goes on from the op's name, as in "of float64"."""


class Value:
    """Output `index` of a node; or, with a lower-case op, an input, a stored tensor or a literal.

    Its operators are ONNX's, and take numbers and sizes too.
    """

    _serials = itertools.count()

    def __init__(
        self,
        graph: "Graph",
        op: str,
        inputs: Sequence["Value | None"],
        attributes: dict[str, Any],
        dtype: str,
        shape: Sequence[Size],
    ) -> None:
        self.graph, self.op, self.inputs, self.attributes = graph, op, inputs, attributes
        self.dtype, self.shape = dtype, tuple(shape)
        self.serial = next(self._serials)
        self.first, self.index = self, 0

    @property
    def source(self) -> "Value":
        first = self.inputs[0]
        assert first is not None
        return first

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def number(self) -> Any:
        """Of a literal with one element, or else None."""
        array = self.attributes.get("array") if self.op == "literal" else None
        return array.item() if array is not None and array.size == 1 else None

    def sibling(self, index: int, dtype: str, shape: Sequence[Size]) -> "Value":
        """Another output of the same node."""
        other = Value(self.graph, "sibling", [self], {}, dtype, shape)
        other.first, other.index = self, index
        return self.graph.unique(("sibling", self, index), other)

    def like(self, other: Operand) -> "Value":
        return other if isinstance(other, Value) else self.graph.scalar(other, self.dtype)

    def apply(self, op: str, *others: Operand, dtype: str = "", **attributes: Any) -> "Value":
        """An elementwise op."""
        operands = [self, *map(self.like, others)]
        return self.graph.node(op, operands, dtype or self.dtype, broadcast(operands), **attributes)

    def to(self, dtype: str) -> "Value":
        if dtype == self.dtype:
            return self
        if self.op == "literal":
            return self.graph.literal(self.attributes["array"], dtype)
        return self.apply("Cast", dtype=dtype, to=ELEMENT_TYPES[dtype])

    def equals(self, other: Operand) -> "Value":
        return self.apply("Equal", other, dtype="bool")

    def is_nan(self) -> "Value":
        return self.apply("IsNaN", dtype="bool")

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("Less", other, dtype="bool")

    def __gt__(self, other: Operand) -> "Value":
        return self.apply("Greater", other, dtype="bool")

    def __add__(self, other: Operand) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("Div", other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __and__(self, other: "Value") -> "Value":
        return self.apply("And", other)

    def __or__(self, other: "Value") -> "Value":
        return self.apply("Or", other)

    def __invert__(self) -> "Value":
        return self.apply("Not")


def broadcast(operands: Sequence[Value]) -> Shape:
    columns = itertools.zip_longest(*(value.shape[::-1] for value in operands), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)[::-1]


def where(condition: Value, a: Operand, b: Operand) -> Value:
    model = a if isinstance(a, Value) else b
    assert isinstance(model, Value)
    return condition.apply("Where", model.like(a), model.like(b), dtype=model.dtype)


class Graph:
    """Makes each value once."""

    def __init__(self) -> None:
        self._made: dict[Any, Value] = {}
        self.sizes: dict[Size, Value] = {}
        """As int64 [1]. The dims are put here first."""

    def unique(self, key: Any, value: Value) -> Value:
        return self._made.setdefault(key, value)

    def node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        dtype: str,
        shape: Sequence[Size],
        **attributes: Any,
    ) -> Value:
        if any(isinstance(size, Symbol) for a in attributes.values() for size in _listed(a)):
            raise UnsupportedError(f"with an attribute of {op} that depends on a dynamic size")
        key = (op, *inputs, repr(attributes), *shape)
        return self.unique(key, Value(self, op, inputs, attributes, dtype, shape))

    def literal(self, content: Any, dtype: str) -> Value:
        with numpy.errstate(all="ignore"):
            kind = onnx.helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[dtype])
            array = numpy.asarray(content).astype(kind)
        value = Value(self, "literal", [], {"array": array}, dtype, array.shape)
        return self.unique((dtype, array.shape, array.tobytes()), value)

    def size(self, size: Size) -> Value:
        """As int64 [1]."""
        if isinstance(size, int):
            return self.literal([size], "int64")
        if size not in self.sizes:
            a, b = self.size(size.a), self.size(size.b)
            if size.op == "floordiv":
                # ONNX's Div rounds toward zero, and its Mod has the divisor's sign.
                self.sizes[size] = (a if lowest(size.a) >= 0 else a - a.apply("Mod", b)) / b
            else:
                self.sizes[size] = a.apply(size.op.title(), b)
        return self.sizes[size]

    def integers(self, sizes: Sequence[Size]) -> Value:
        parts: list[Value] = []
        for is_fixed, group in itertools.groupby(sizes, lambda size: isinstance(size, int)):
            run = list(group)
            parts += [self.literal(run, "int64")] if is_fixed else map(self.size, run)
        if len(parts) <= 1:
            return parts[0] if parts else self.literal([], "int64")
        return self.node("Concat", parts, "int64", [len(sizes)], axis=0)

    def scalar(self, number: Operand, dtype: str) -> Value:
        if isinstance(number, Symbol):
            number = self.node("Squeeze", [self.size(number)], "int64", [])
        return number.to(dtype) if isinstance(number, Value) else self.literal(number, dtype)

    def iota(self, count: Size) -> Value:
        ends = [self.scalar(end, "int64") for end in (0, count, 1)]
        return self.node("Range", ends, "int64", [count])


def _listed(attribute: Any) -> Sequence[Any]:
    return attribute if isinstance(attribute, list | tuple) else [attribute]
