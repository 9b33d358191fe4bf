"""A tensor as text, laid out as PyTorch's users expect it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tenon import _C, _quantized, _types

if TYPE_CHECKING:
    from tenon._tensor import Tensor

__all__ = ["set_printoptions"]

_DEFAULT = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}
_PROFILES: dict[str, dict[str, Any]] = {
    "default": _DEFAULT,
    "short": _DEFAULT | {"precision": 2, "edgeitems": 2},
    "full": {**_DEFAULT, "threshold": math.inf},
}
_options = dict(_PROFILES["default"])


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Of a tensor with more than `threshold` elements, `edgeitems` are shown at each end.

    `profile` is "default", "short" or "full", and the other arguments go on top of it.
    """
    if profile is not None:
        if profile not in _PROFILES:
            raise ValueError(f"set_printoptions: the profiles are {', '.join(_PROFILES)}")
        _options.update(_PROFILES[profile])
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    _options.update({name: value for name, value in given.items() if value is not None})
    _options["sci_mode"] = sci_mode


def _edges(tensor: "Tensor") -> Any:
    """Nested lists, with ... in place of the middle of each long dimension."""
    count, size = _options["edgeitems"], len(tensor)
    if size > 2 * count:
        first, last = tensor.narrow(0, 0, count), tensor.narrow(0, size - count, count)
        return [*_edges(first), ..., *_edges(last)]
    return tensor.tolist() if tensor.dim() == 1 else [_edges(part) for part in tensor]


def _numbers(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for part in nested:
            yield from _numbers(part)
    elif nested is not ...:
        yield nested


class _Style:
    """One notation and one width for all of a tensor's numbers."""

    def __init__(self, numbers: list[Any], is_float: bool) -> None:
        self.spec = ""
        if is_float:
            # Zeros, infinities and NaN have no say.
            numbers = [x for x in numbers if x != 0 and math.isfinite(x)]
            low, high = min(map(abs, numbers), default=1), max(map(abs, numbers), default=1)
            scientific = _options["sci_mode"]
            if scientific is None:
                scientific = high / low > 1000 or high > 1e8 or low < 1e-4
            if scientific:
                self.spec = f".{_options['precision']}e"
            elif all(x.is_integer() for x in numbers):
                self.spec = "#.0f"
            else:
                self.spec = f".{_options['precision']}f"
        self.width = max((len(format(x, self.spec)) for x in numbers), default=1)

    def number(self, value: Any) -> str:
        return format(value, self.spec).rjust(self.width)

    def text(self, nested: Any, rank: int, indent: int) -> str:
        if nested is ...:
            return " ..." if rank == 0 else "..."
        if rank == 0:
            return self.number(nested)
        parts = [self.text(part, rank - 1, indent + 1) for part in nested]
        if rank == 1:
            count = max(1, (_options["linewidth"] - indent) // (self.width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(1, rank - 1) + " " * (indent + 1)).join(parts) + "]"


class _ComplexStyle(_Style):
    """Each part has a notation of its own."""

    def __init__(self, numbers: list[complex]) -> None:
        self.real = _Style([z.real for z in numbers], True)
        self.imag = _Style([z.imag for z in numbers], True)
        self.width = self.real.width + self.imag.width + 1

    def number(self, value: complex) -> str:
        imag = self.imag.number(value.imag).lstrip()
        return f"{self.real.number(value.real)}{'' if imag.startswith('-') else '+'}{imag}j"


def _remarks(tensor: "Tensor") -> Iterator[str]:
    if tensor.device is not _C.get_default_device() or not tensor.is_cpu:
        yield f"device='{tensor.device}'"
    is_sparse = tensor.layout is not _types.strided
    empty = tensor.numel() == 0
    if is_sparse or tensor.is_quantized or (empty and tensor.dim() != 1):
        yield f"size={tuple(tensor.shape)}"
    if is_sparse:
        yield f"nnz={tensor._nnz()}"
    implied = [_C.get_default_dtype(), *(() if empty else (_types.int64, _types.bool))]
    if not empty:
        implied.append(_C.promote_types(implied[0], _types.complex64))
    if tensor.dtype not in implied:
        yield f"dtype={tensor.dtype}"
    if is_sparse:
        yield f"layout={tensor.layout}"
    if tensor.is_quantized:
        yield from _quantized.remarks(tensor)
    if tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def _elements(tensor: "Tensor", indent: int) -> str:
    if tensor.numel() == 0:
        return "[]"
    if tensor.is_quantized and not _quantized.has_scales(tensor):
        return "..."
    abridged = tensor.dim() > 0 and tensor.numel() > _options["threshold"]
    nested = _edges(tensor.detach()) if abridged else tensor.tolist()
    numbers = list(_numbers(nested))
    is_float = tensor.is_floating_point() or tensor.is_quantized
    style = _ComplexStyle(numbers) if tensor.is_complex() else _Style(numbers, is_float)
    return style.text(nested, tensor.dim(), indent)


def _parts(sparse: "Tensor", indent: int) -> Iterator[str]:
    names = ["_indices"] if sparse.is_sparse else ["crow_indices", "col_indices"]
    for name in [*names, "_values"]:
        part = getattr(sparse, name)()
        opening = f"{name.removeprefix('_')}=tensor("
        if _C._all_examples(part) is not None:
            yield opening.removesuffix("tensor(") + text_of(part, "tensor")
        else:
            size = f", size={tuple(part.shape)}" if part.numel() == 0 else ""
            yield f"{opening}{_elements(part, indent + len(opening))}{size})"


def text_of(tensor: "Tensor", name: str) -> str:
    if (examples := _C._all_examples(tensor)) is not None:
        return f"BatchedTensor(shape={tuple(tensor.shape)}, examples=\n{text_of(examples, name)})"
    text = f"{name}("
    indent = len(text)
    if tensor.layout is _types.strided:
        text += _elements(tensor, indent)
    else:
        text += (",\n" + " " * indent).join(_parts(tensor, indent))
    column = _options["linewidth"] if tensor.is_sparse else len(text.rpartition("\n")[2]) + 2
    for remark in _remarks(tensor):
        fits = column + len(remark) + 2 <= _options["linewidth"]
        text += (", " if fits else ",\n" + " " * indent) + remark
        column = (column + 2 if fits else indent) + len(remark)
    return text + ")"
