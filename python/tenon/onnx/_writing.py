"""Values as an ONNX model, and that as files."""

import collections
import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import helper, numpy_helper

from tenon import _types
from tenon._tensor import Tensor
from tenon.onnx._values import ELEMENT_TYPES, Value

OPSET = 20
LARGEST_MESSAGE = 2**31 - 1
"""What protobuf can hold."""
_ALIGNMENT = 4096

type Port = tuple[str, Value, Sequence[int | str]]


def _needed(outputs: Sequence[Value]) -> list[Value]:
    found, waiting = set(outputs), list(outputs)
    while waiting:
        for operand in waiting.pop().inputs:
            if operand and operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda value: value.serial)


def model_of(inputs: Sequence[Port], outputs: Sequence[Port]) -> tuple[onnx.ModelProto, list[str]]:
    """Its first initializers have no data yet. They are the stored tensors of the keys returned."""
    values = _needed([value for _, value, _ in outputs])
    names = {value: name for name, value, _ in inputs}
    for name, value, _ in outputs:
        if value.op not in ("input", "stored", "literal"):
            names.setdefault(value, name)
    taken = {name for name, _, _ in (*inputs, *outputs)}
    counts: collections.Counter[str] = collections.Counter()

    def fresh(stem: str, as_it_is: bool = False) -> str:
        name = stem
        while name in taken or not as_it_is:
            name, as_it_is = f"{stem}_{counts[stem]}", True
            counts[stem] += 1
        taken.add(name)
        return name

    stored: dict[str, onnx.TensorProto] = {}
    for value in (value for value in values if value.op == "stored"):
        if (key := value.attributes["name"]) not in stored:
            stored[key] = onnx.TensorProto(
                name=fresh(key, as_it_is=True),
                data_type=ELEMENT_TYPES[value.dtype],
                dims=[size for size in value.shape if isinstance(size, int)],
            )
        names[value] = stored[key].name
    results: dict[Value, dict[int, str]] = collections.defaultdict(dict)
    for value in values:
        names[value] = names.get(value) or fresh(value.first.op.lower())
        results[value.first][value.index] = names[value]
    literals = [
        numpy_helper.from_array(value.attributes["array"], names[value])
        for value in values
        if value.op == "literal"
    ]
    nodes = []
    for value in (value for value in values if value.op[0].isupper()):
        operands = [names[operand] if operand else "" for operand in value.inputs]
        while not operands[-1]:
            operands.pop()
        made = [results[value].get(i, "") for i in range(max(results[value]) + 1)]
        nodes.append(
            helper.make_node(value.op, operands, made, fresh(value.op), **value.attributes)
        )
    for name, value, _ in outputs:
        if names[value] != name:
            nodes.append(helper.make_node("Identity", [names[value]], [name], fresh("Identity")))
    declared = [
        [helper.make_tensor_value_info(n, ELEMENT_TYPES[v.dtype], shape) for n, v, shape in ports]
        for ports in (inputs, outputs)
    ]
    graph = helper.make_graph(
        nodes, "main", declared[0], declared[1], [*stored.values(), *literals]
    )
    opsets = [helper.make_opsetid("", OPSET)]
    version = helper.find_min_ir_version_for(opsets)
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=version, producer_name="tenon"
    )
    return model, list(stored)


def bytes_of(tensor: Tensor) -> bytes:
    flat = tensor.cpu().reshape(-1)
    flat = flat.to(_types.uint8) if flat.dtype == _types.bool else flat.view(_types.uint8)
    return flat.numpy().tobytes()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the path's place if the block ends well, and is removed if not."""
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        stream = temporary.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def save_apart(model: onnx.ModelProto, tensors: Sequence[Tensor], path: Path) -> None:
    """With the data of its first initializers in a second file, whose name ends in `.data`."""
    beside = path.with_name(path.name + ".data")
    with replacing(path) as stream, replacing(beside) as data:
        for initializer, tensor in zip(model.graph.initializer, tensors, strict=False):
            data.write(bytes(-data.tell() % _ALIGNMENT))
            place = {"location": beside.name, "offset": data.tell(), "length": tensor.nbytes}
            data.write(bytes_of(tensor))
            initializer.data_location = onnx.TensorProto.EXTERNAL
            for key, value in place.items():
                initializer.external_data.add(key=key, value=str(value))
        stream.write(model.SerializeToString())
        stream.flush()
