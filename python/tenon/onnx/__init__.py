"""Export to ONNX. It needs the package `onnx`, which Tenon does not install."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tenon import export as _programs
from tenon._errors import ExportError

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["export"]


def _names(given: Sequence[str] | None, own: list[str], what: str) -> list[str]:
    if given is None:
        return own
    if isinstance(given, str) or len(given) != len(own):
        raise ValueError(f"onnx.export: {what} must have a name for each of {own}, not {given!r}")
    if not all(isinstance(name, str) and name for name in given):
        raise ValueError(f"onnx.export: {what} must be strings that are not empty, not {given!r}")
    return list(given)


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: str | os.PathLike[str] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
    external_data: bool | None = None,
) -> "ModelProto":
    """Returns the model for an ExportedProgram, or for what `tenon.export.export` takes.

    With `f` it also writes it there. With `external_data`, the default over 2 GB, the weights go to
    a second file, `f` + ".data". Raises ExportError, with its name, for what ONNX cannot hold.
    """
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError("tenon.onnx.export needs the package onnx: pip install onnx") from error
    from tenon.onnx import _translation, _writing

    args = args if isinstance(args, tuple) else (args,)
    if not isinstance(model, _programs.ExportedProgram):
        model = _programs.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    elif args or kwargs or dynamic_shapes is not None:
        raise ValueError("onnx.export: an ExportedProgram takes no args, kwargs or dynamic_shapes")
    inputs = _names(input_names, [x.name for x in model.inputs], "input_names")
    outputs = _names(output_names, [x.name for x in model.outputs], "output_names")
    if not outputs or len({*inputs, *outputs}) != len(inputs) + len(outputs):
        raise ValueError(
            f"onnx.export: needs an output, and names that all differ: {inputs} and {outputs}"
        )
    made = _translation.Translation(json.loads(model._program.description()))
    proto, keys = _writing.model_of(
        list(zip(inputs, made.inputs, (x.shape for x in model.inputs), strict=True)),
        list(zip(outputs, made.outputs, (x.shape for x in model.outputs), strict=True)),
    )
    for dim in model.dims:
        proto.metadata_props.add(key=f"tenon.dim.{dim.name}", value=f"{dim.min} to {dim.max}")

    stored = model._program.tensors()
    tensors = [stored[key] for key in keys]
    total = proto.ByteSize() + sum(tensor.nbytes + 16 for tensor in tensors)
    if external_data or total > _writing.LARGEST_MESSAGE:
        if f is None or external_data is False:
            raise ExportError(
                f"onnx.export: the model has {total} bytes. External data, which one over 2 GB "
                "needs, takes a path as f and no external_data=False."
            )
        _writing.save_apart(proto, tensors, Path(f))
        return proto
    for initializer, tensor in zip(proto.graph.initializer, tensors, strict=False):
        initializer.raw_data = _writing.bytes_of(tensor)
    if f is not None:
        with _writing.replacing(Path(f)) as stream:
            stream.write(proto.SerializeToString())
    return proto
