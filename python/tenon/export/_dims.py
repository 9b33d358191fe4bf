"""Dynamic dimensions, and the `dynamic_shapes` that say where they stand."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from tenon._tensor import Tensor
from tenon.export._nesting import children_of, tensors_in

type _Dynamic = tuple[int, int, str, int, int, int, int]


class _Size:
    """`scale * dim + offset`, as in `2 * n + 1`."""

    def _parts(self) -> tuple["Dim", int, int]:
        raise NotImplementedError

    def __add__(self, other: int) -> "_Size":
        dim, scale, offset = self._parts()
        return _Derived(dim, scale, offset + other) if type(other) is int else NotImplemented

    def __sub__(self, other: int) -> "_Size":
        return self + -other if type(other) is int else NotImplemented

    def __mul__(self, other: int) -> "_Size":
        dim, scale, offset = self._parts()
        return (
            _Derived(dim, scale * other, offset * other) if type(other) is int else NotImplemented
        )

    __radd__ = __add__
    __rmul__ = __mul__


@dataclasses.dataclass(frozen=True, init=False)
class Dim(_Size):
    """A size that may be anything from `min` to `max`. Export runs the function at both ends."""

    __module__ = "tenon.export"
    name: str
    min: int
    max: int

    def __init__(self, name: str, *, min: int = 1, max: int | None = None) -> None:
        if max is None:
            raise TypeError(
                f"Dim({name!r}) needs a max, as export confirms a program by running it there"
            )
        if not isinstance(name, str) or type(min) is not int or type(max) is not int:
            raise TypeError(f"Dim needs a name and two ints, not {name!r}, {min!r} and {max!r}")
        if abs(min) >= 2**63 or abs(max) >= 2**63:
            raise ValueError(f"Dim({name!r}) cannot go from {min} to {max}")
        vars(self).update(name=name, min=min, max=max)

    def _parts(self) -> tuple["Dim", int, int]:
        return self, 1, 0


@dataclasses.dataclass(frozen=True)
class _Derived(_Size):
    dim: Dim
    scale: int
    offset: int

    def _parts(self) -> tuple[Dim, int, int]:
        return self.dim, self.scale, self.offset


def _paired(value: Any, spec: Any, name: str) -> Iterator[tuple[str, Tensor, Any]]:
    """Each tensor in `value`, with its name and its part of `spec`."""
    if spec is None or isinstance(value, Tensor):
        yield from ((path, tensor, spec) for path, tensor in tensors_in(value, name))
        return
    children, parts = children_of(value), children_of(spec)
    if isinstance(value, dict) and isinstance(spec, list | tuple) and len(spec) == len(value):
        parts = dict(zip(value, spec, strict=True))
    if children is None or parts is None or parts.keys() - children.keys():
        has = "no tensor" if children is None else f"the entries {list(children)}"
        raise ValueError(
            f"export: dynamic_shapes has {spec!r} for {name or 'the arguments'}, with {has}"
        )
    for key, child in children.items():
        yield from _paired(child, parts.get(key), f"{name}.{key}" if name else key)


def dynamic_sizes(arguments: dict[str, Any], dynamic_shapes: Any) -> list[_Dynamic]:
    found: list[_Dynamic] = []
    spec = {} if dynamic_shapes is None else dynamic_shapes
    for number, (name, tensor, axes) in enumerate(_paired(arguments, spec, "")):
        sizes = {} if axes is None else children_of(axes)
        if sizes is None or (isinstance(axes, list | tuple) and len(axes) != tensor.dim()):
            raise ValueError(
                f"export: dynamic_shapes has {axes!r} for {name}, which needs {{axis: Dim}} or "
                f"{tensor.dim()} entries"
            )
        for axis, size in sizes.items():
            if type(axis) is not int or not -tensor.dim() <= axis < tensor.dim():
                raise ValueError(f"export: {name} is {list(tensor.shape)}, with no axis {axis!r}")
            if isinstance(size, _Size):
                dim, scale, offset = size._parts()
                found.append((number, axis, dim.name, dim.min, dim.max, scale, offset))
            elif size is not None and size != tensor.size(axis):
                raise ValueError(
                    f"export: dynamic_shapes has {size!r} for axis {axis} of {name}, which is no "
                    f"Dim, None or {tensor.size(axis)}"
                )
    return found
