"""From the description of a program, which docs/export.md has, to the values of its outputs."""

from typing import Any

from tenon._errors import ExportError
from tenon.onnx import _elementwise, _layers, _lines
from tenon.onnx._memory import Memory
from tenon.onnx._moves import compact, expand
from tenon.onnx._sizes import Symbol, Symbols, lowest
from tenon.onnx._values import ELEMENT_TYPES, Graph, Shape, UnsupportedError, Value
from tenon.onnx._views import View

# As in our kernels, 16-bit floats are computed in float32 and rounded once. Runtimes lack many ops
# for narrow integers, whose results wrap to the same values from int32.
_WIDER = {"float16": "float32", "bfloat16": "float32"} | dict.fromkeys(
    ("uint8", "int8", "int16"), "int32"
)
_KEEP_FLOAT16 = {"matmul", "matmul_bias", "convolution", "convolution_backward_input"}


def _bare(x: Value, shape: Shape) -> Value:
    """For an op that broadcasts: without the Expand, and the Reshape that only adds axes."""
    x = compact(x)
    if x.op == "Reshape" and x.shape != shape:
        added = len(x.shape) - len(x.source.shape)
        return x.source if x.shape == (1,) * added + x.source.shape else x
    return x.graph.literal(x.number, x.dtype) if x.number is not None else x


def _converted(x: Value, dtype: str) -> Value:
    return expand(compact(x).to(dtype), x.shape)


class Translation:
    def __init__(self, description: dict[str, Any]) -> None:
        if op := description["complex_op"]:
            raise ExportError(f"onnx.export: ONNX's ops take no complex tensors, and {op} has one")
        self._graph = graph = Graph()
        dims = Symbols([(low, high) for _, low, high in description["dims"]]).dims
        self._variables: list[Any] = list(dims)
        self.inputs: list[Value] = []
        self._memories: list[Memory] = []
        # Only formulas of real numbers need the values of the dims, so the inputs can come between.
        reals = self._add_formulas(description["expressions"])
        for number, (dtype, terms, key) in enumerate(description["buffers"]):
            is_input = number < len(description["inputs"])
            name = description["inputs"][number] if is_input else key
            self._check(dtype, f'the {"input" if is_input else "tensor"} "{name}"')
            shape = tuple(map(self._term, terms))
            kind = "input" if is_input else "stored"
            content = Value(graph, kind, [], {"name": name}, dtype, shape) if name else None
            self._memories.append(Memory(graph, dtype, shape, content))
            if content and is_input:
                self.inputs.append(content)
        self._read_dims(dims)
        for number, kind, terms in reals:
            a, *others = (graph.scalar(self._term(term), "float64") for term in terms)
            self._variables[number] = a.apply(kind.title(), *others)
        for call in description["calls"]:
            try:
                self._add_call(*call[:5])
            except UnsupportedError as error:
                what = f"{call[0]} {error}".strip()
                raise ExportError(f"onnx.export: ONNX has no form of {what}") from None
        self.outputs = [self._output(name, view) for name, view in description["outputs"]]

    @staticmethod
    def _check(dtype: str, what: str) -> None:
        if dtype not in ELEMENT_TYPES:
            raise ExportError(f"onnx.export: {what} is {dtype}, which ONNX's ops do not take")

    def _term(self, term: Any) -> Any:
        if isinstance(term, list):
            return [self._term(item) for item in term]
        if not isinstance(term, str):
            return term
        return self._variables[int(term[1:])] if term.startswith("$") else float(term)

    def _add_formulas(self, expressions: list[list[Any]]) -> list[tuple[int, str, list[Any]]]:
        """Returns those of real numbers, whose variables stay None."""
        reals = []
        for kind, *terms in expressions:
            a, b = self._term(terms[0]), self._term(terms[1]) if terms[1:] else None
            if kind == "div" or not isinstance(a, int | Symbol) or not isinstance(b, int | Symbol):
                reals.append((len(self._variables), kind, terms))
                self._variables.append(None)
            else:
                self._variables.append(
                    a + b if kind == "add" else a * b if kind == "mul" else a // b
                )
        return reals

    def _read_dims(self, dims: list[Any]) -> None:
        graph = self._graph
        for x in self.inputs:
            for axis, size in enumerate(x.shape):
                if isinstance(size, Symbol) and size not in graph.sizes:
                    graph.sizes[size] = graph.node(
                        "Shape", [x], "int64", [1], start=axis, end=axis + 1
                    )
        for dim in (dim for dim in dims if dim not in graph.sizes):
            for size, value in list(graph.sizes.items()):
                assert isinstance(size, Symbol)
                scale = (size.high - size.low) // (dim.high - dim.low)
                if scale > 0 and isinstance(offset := size - dim * scale, int):
                    graph.sizes[dim] = (value - offset) / scale

    def _view(self, described: list[Any]) -> tuple[Memory, View]:
        buffer, dtype, sizes, strides, offset = described
        memory = self._memories[buffer]
        view = View(tuple(self._term(sizes)), tuple(self._term(strides)), self._term(offset))
        if dtype != memory.dtype:
            raise UnsupportedError(f"on {memory.dtype} that is viewed as {dtype}")
        if any(lowest(size) < 1 for size in view.sizes):
            raise UnsupportedError("on a tensor that can be empty. Raise the min of its dim.")
        return memory, view

    def _read(self, described: list[Any]) -> Value:
        memory, view = self._view(described)
        return memory.read(view)

    def _output(self, name: str, described: list[Any]) -> Value:
        self._check(described[1], f'the output "{name}"')
        if 0 in (shape := self._term(described[2])):
            return expand(self._graph.literal(0, described[1]), shape)
        try:
            return self._read(described)
        except UnsupportedError as error:
            raise ExportError(
                f'onnx.export: ONNX has no form of "{name}", a view {error}'
            ) from None

    def _add_call(
        self, op: str, dtype: str, inputs: list[Any], attributes: list[Any], outputs: list[Any]
    ) -> None:
        graph, targets, settings = (
            self._graph,
            list(map(self._view, outputs)),
            self._term(attributes),
        )
        shape = targets[0][1].sizes
        operands: list[Any] = []
        for given in inputs:
            if given is None or isinstance(given, list):
                operands.append(given and self._read(given))
            else:
                is_condition = op == "where" and not operands
                operands.append(graph.scalar(self._term(given), "bool" if is_condition else dtype))
        if op not in ("copy", "gather") and not (op in _KEEP_FLOAT16 and dtype == "float16"):
            operands = [x and _converted(x, _WIDER.get(x.dtype, x.dtype)) for x in operands]
        if op == "copy":
            results = operands[0]
        elif op == "fill":
            results = graph.scalar(settings[0], dtype)
        elif op == "iota":
            results = graph.iota(shape[0])
        elif op in _elementwise.RULES:
            results = _elementwise.RULES[op](*(_bare(x, shape) for x in operands))
        elif op in _lines.RULES:
            results = _lines.RULES[op](*operands, *settings)
        elif op in _layers.RULES:
            results = _layers.RULES[op](shape, *operands, *settings)
        else:
            raise UnsupportedError
        results = results if isinstance(results, tuple) else (results,)
        for (memory, view), result in zip(targets, results, strict=True):
            memory.write(view, expand(compact(result).to(memory.dtype), view.sizes))
