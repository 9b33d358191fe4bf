"""Functions whose Python form is no C++ signature."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeGuard, overload

from tenon import _C
from tenon._overriding import overridable
from tenon._tensor import Tensor
from tenon._types import Size

__all__ = [
    "broadcast_shapes",
    "conv1d",
    "conv2d",
    "conv3d",
    "detach",
    "e",
    "inf",
    "is_complex",
    "is_floating_point",
    "is_inference",
    "is_tensor",
    "nan",
    "newaxis",
    "nonzero",
    "numel",
    "pi",
    "tensordot",
    "zero_",
]

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    return isinstance(obj, Tensor)


@overridable
def numel(input: Tensor) -> int:
    return input.numel()


@overridable
def is_floating_point(input: Tensor) -> bool:
    return input.is_floating_point()


@overridable
def is_complex(input: Tensor) -> bool:
    return input.is_complex()


@overridable
def is_inference(input: Tensor) -> bool:
    return input.is_inference()


@overridable
def detach(input: Tensor) -> Tensor:
    return input.detach()


@overridable
def zero_(input: Tensor) -> Tensor:
    return input.zero_()


@overload
def nonzero(
    input: Tensor, *, out: Tensor | None = None, as_tuple: Literal[False] = False
) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@overridable
def nonzero(
    input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """Where the elements are not zero: one row each, or one tensor per dimension."""
    if as_tuple and out is not None:
        raise RuntimeError("nonzero: as_tuple cannot be used with out")
    return _C.nonzero_numpy(input) if as_tuple else _C.nonzero(input, out=out)


@overridable
def tensordot(
    a: Tensor,
    b: Tensor,
    dims: int | Tensor | Sequence[Sequence[int]] = 2,
    out: Tensor | None = None,
) -> Tensor:
    """Contracts a's last `dims` dimensions with b's first, or those in a pair of lists."""
    if isinstance(dims, Tensor):
        dims = int(dims) if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, Sequence):
        of_a, of_b = dims
        return _C.tensordot(a, b, of_a, of_b, out=out)
    count = int(dims)
    if not 0 <= count <= min(a.dim(), b.dim()):
        raise RuntimeError(
            f"tensordot: cannot contract {count} dimensions of {list(a.shape)} and {list(b.shape)}"
        )
    return _C.tensordot(a, b, list(range(-count, 0)), list(range(count)), out=out)


def _convolution(rank: int, with_sizes: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
    ) -> Tensor:
        # A weight of the wrong rank is left for the function of this rank to refuse.
        if isinstance(padding, str) and weight.dim() == rank + 2:
            return _C.convolution_mode(input, weight, bias, stride, padding, dilation, groups)
        sizes = 0 if isinstance(padding, str) else padding
        return with_sizes(input, weight, bias, stride, sizes, dilation, groups)

    convolve.__name__ = convolve.__qualname__ = with_sizes.__name__
    convolve.__doc__ = f'{with_sizes.__doc__}\n\n`padding` may also be "valid" or "same".'
    return overridable(convolve)


conv1d = _convolution(1, _C.conv1d)
conv2d = _convolution(2, _C.conv2d)
conv3d = _convolution(3, _C.conv3d)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that they all broadcast to."""
    lists = [list(shape) if isinstance(shape, Sequence) else [shape] for shape in shapes]
    result = [1] * max(map(len, lists), default=0)
    for sizes in lists:
        for d, size in enumerate(sizes, len(result) - len(sizes)):
            if size < 0 or (size != 1 and result[d] not in (1, size)):
                raise RuntimeError(f"broadcast_shapes: {lists} do not broadcast together")
            result[d] = result[d] if size == 1 else size
    return Size(result)
