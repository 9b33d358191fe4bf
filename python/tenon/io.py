"""Tensors, state dicts and checkpoints in safetensors files. Nothing is ever unpickled.

A file is replaced atomically. One that is damaged, or of another format, raises RuntimeError with
the cause, and a failure of the file system raises OSError.
"""

import json
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tenon import _C, _types
from tenon._tensor import Tensor

__all__ = ["load", "load_checkpoint", "load_file", "save", "save_checkpoint", "save_file"]

type _Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
type _Flat = tuple[dict[str, Tensor], dict[str, float]]

_STRUCTURE = "tenon.structure"
_MAX_DEPTH = 64


def save_file(
    tensors: Mapping[str, Tensor], filename: _Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Takes any strides and devices, and writes tensors that share memory once for each name."""
    for name, value in tensors.items():
        if not isinstance(name, str) or not isinstance(value, Tensor):
            raise TypeError(f"save_file: needs tensors by name, and {name!r} is {type(value)}")
    _C._save_file(dict(tensors), os.fsencode(filename), dict(metadata or {}))


def _read(path: _Path, device: _types.DeviceLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    return _C._load_file(os.fsencode(path), _types.resolved(device))


def load_file(filename: _Path, device: _types.DeviceLike = None) -> dict[str, Tensor]:
    """The tensors of any safetensors file, on `device` or the default one."""
    return _read(filename, device)[0]


def _encode(value: object, path: tuple[str, ...], tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON, in which all but plain values are {kind: contents}. Adds to `tensors`."""
    name = ".".join(path) or "tensor"
    if len(path) > _MAX_DEPTH:
        raise ValueError(f"save: {name[:100]} contains itself, or has over {_MAX_DEPTH} levels")
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Tensor():
            while name in tensors or name == "__metadata__":
                name += "_"
            tensors[name] = value
            return {"tensor": name}
        case Mapping():
            for key in value:
                if not isinstance(key, str | int | float):
                    raise TypeError(f"save: the key {key!r} is neither a string nor a number")
            pairs = [[k, _encode(v, (*path, str(k)), tensors)] for k, v in value.items()]
            return {"counter" if isinstance(value, Counter) else "dict": pairs}
        case list() | tuple():
            items = [_encode(item, (*path, str(i)), tensors) for i, item in enumerate(value)]
            return {"list" if isinstance(value, list) else "tuple": items}
    hint = " Save its state_dict()." if hasattr(value, "state_dict") else ""
    raise TypeError(
        f"save: {'.'.join(path) or 'the object'} is of the type {type(value).__name__}, and a file "
        f"holds only tensors, numbers, strings, None, lists, tuples and dicts.{hint}"
    )


def _decode(node: Any, unused: dict[str, Tensor], depth: int = 0) -> Any:
    """The reverse of _encode. Takes its tensors out of `unused`."""
    if depth > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"tensor": str(name)} if name in unused:
            return unused.pop(name)
        case {"dict": list(pairs)} | {"counter": list(pairs)}:
            entries = {key: _decode(item, unused, depth + 1) for key, item in pairs}
            return Counter(entries) if "counter" in node else entries
        case {"list": list(items)} | {"tuple": list(items)}:
            values = [_decode(item, unused, depth + 1) for item in items]
            return values if "list" in node else tuple(values)
    raise ValueError(f"{str(node)[:100]} stands for nothing in the file")


def save(obj: object, f: _Path) -> None:
    """Writes tensors, numbers, strings and None, in any nesting of dicts, lists and tuples.

    To other readers of safetensors, a tensor's name is the path to it, joined by dots.
    """
    tensors: dict[str, Tensor] = {}
    structure = json.dumps(_encode(obj, (), tensors), separators=(",", ":"))
    save_file(tensors, f, {_STRUCTURE: structure})


def load(
    f: _Path, map_location: _types.DeviceLike = None, *, weights_only: bool | None = None
) -> Any:
    """What save() wrote, or the tensors of any other safetensors file by name.

    Tensors go to `map_location`, or the default device. `weights_only` makes no difference.
    """
    tensors, metadata = _read(f, map_location)
    if _STRUCTURE not in metadata:
        return tensors
    try:
        result = _decode(json.loads(metadata[_STRUCTURE]), tensors)
        if tensors:
            raise ValueError(f"it has no place for {next(iter(tensors))[:100]}")
    except (ValueError, TypeError, RecursionError) as error:
        cause = f"its {_STRUCTURE} is damaged: {error}"
        raise RuntimeError(f"cannot load {os.fsdecode(f)}: {cause}") from None
    return result


def _flat_state(name: str, part: Any) -> _Flat:
    from tenon.nn import Module

    if hasattr(part, "flat_state_dict"):
        state: _Flat = part.flat_state_dict()
        return state
    values = part.state_dict() if isinstance(part, Module) else part
    if not isinstance(values, dict):
        raise TypeError(f"{name} is no module, optimizer, scaler or dict. Use tenon.save for it.")
    tensors = {key: value for key, value in values.items() if isinstance(value, Tensor)}
    numbers = {key: value for key, value in values.items() if key not in tensors}
    for key, value in numbers.items():
        if not isinstance(value, int | float) or (isinstance(value, int) and float(value) != value):
            raise TypeError(
                f"{name}.{key} is neither a tensor nor a number that a float holds. "
                "Use tenon.save for it."
            )
    return tensors, {key: float(value) for key, value in numbers.items()}


def save_checkpoint(path: _Path, /, **parts: Any) -> None:
    """Writes modules, optimizers, scalers and dicts of tensors and numbers, as C++ does.

    For example, `save_checkpoint(path, model=model, optimizer=adam, progress={"step": 7})`.
    """
    states = {name: _flat_state(name, part) for name, part in parts.items()}
    _C._save_checkpoint(states, os.fsencode(path))


def _restore(part: Any, state: _Flat) -> None:
    tensors, numbers = state
    if hasattr(part, "load_flat_state_dict"):
        part.load_flat_state_dict(tensors, numbers)
    elif isinstance(part, dict):
        for key, number in numbers.items():
            like = part.get(key)
            whole = isinstance(like, int) and number.is_integer()
            part[key] = type(like)(number) if whole and like is not None else number
        part.update(tensors)
    else:
        part.load_state_dict(tensors)


def load_checkpoint(path: _Path, /, **parts: Any) -> None:
    """Restores the given parts in place: all of them, or if one does not fit, none.

    A dict is updated with tensors on the host and with floats, but an int in it stays an int.
    """
    from tenon.nn import Module, _state_dict

    saved = _C._load_checkpoint(os.fsencode(path))
    if missing := [name for name in parts if name not in saved]:
        raise RuntimeError(f"{os.fsdecode(path)} has the parts {list(saved)}, and not {missing}")
    before = {name: _flat_state(name, part) for name, part in parts.items()}
    for name, part in parts.items():
        if isinstance(part, Module):
            _state_dict.check(part, saved[name][0], strict=True)
    # Only these can still refuse. They replace their tensors, so `before` stays as it is.
    undoable = [name for name, part in parts.items() if hasattr(part, "flat_state_dict")]
    for done, name in enumerate(undoable):
        try:
            _restore(parts[name], saved[name])
        except Exception:
            for earlier in undoable[:done]:
                _restore(parts[earlier], before[earlier])
            raise
    for name, part in parts.items():
        if name not in undoable:
            _restore(part, saved[name])
