"""Pooling and unpooling."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.nn.functional._arguments import Floats, Ints, as_list

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

type _OutputSize = int | Sequence[int | None]
type _Finder = Callable[..., tuple[Tensor, Tensor]]

adaptive_avg_pool1d = _C.adaptive_avg_pool1d
avg_pool1d = _C.avg_pool1d
avg_pool2d = _C.avg_pool2d
avg_pool3d = _C.avg_pool3d
lp_pool1d = _C.lp_pool1d
lp_pool2d = _C.lp_pool2d
lp_pool3d = _C.lp_pool3d
max_unpool1d = _C.max_unpool1d
max_unpool2d = _C.max_unpool2d
max_unpool3d = _C.max_unpool3d


def _output_size(input: Tensor, size: _OutputSize) -> Ints:
    """None keeps the input's size in that dimension."""
    if not isinstance(size, Sequence):
        return size
    return [input.size(d - len(size)) if n is None else n for d, n in enumerate(size)]


@overridable
def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """Average pooling to a given size."""
    return _C.adaptive_avg_pool2d(input, _output_size(input, output_size))


@overridable
def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """Average pooling to a given size."""
    return _C.adaptive_avg_pool3d(input, _output_size(input, output_size))


def _published[F: Callable[..., Any]](function: F, name: str) -> F:
    function.__name__ = function.__qualname__ = name
    return overridable(function)


def _max_pool(name: str, find: _Finder) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The greatest element of each window; with indices, also its position."""
        found = find(input, kernel_size, stride, padding, dilation, ceil_mode)
        return found if return_indices or name.endswith("_with_indices") else found[0]

    return _published(pool, name)


def _adaptive_max_pool(name: str, find: _Finder) -> Callable[..., Any]:
    def pool(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
        """Max pooling to a given size; with indices, also the positions."""
        found = find(input, _output_size(input, output_size))
        return found if return_indices or name.endswith("_with_indices") else found[0]

    return _published(pool, name)


def _fractional_max_pool(name: str, find: _Finder) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Floats | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Max pooling at random, uneven steps; with `return_indices`, also the positions."""
        found = find(input, kernel_size, output_size, as_list(output_ratio), _random_samples)
        return found if return_indices else found[0]

    return _published(pool, name)


max_pool1d = _max_pool("max_pool1d", _C.max_pool1d_with_indices)
max_pool2d = _max_pool("max_pool2d", _C.max_pool2d_with_indices)
max_pool3d = _max_pool("max_pool3d", _C.max_pool3d_with_indices)
max_pool1d_with_indices = _max_pool("max_pool1d_with_indices", _C.max_pool1d_with_indices)
max_pool2d_with_indices = _max_pool("max_pool2d_with_indices", _C.max_pool2d_with_indices)
max_pool3d_with_indices = _max_pool("max_pool3d_with_indices", _C.max_pool3d_with_indices)
adaptive_max_pool1d = _adaptive_max_pool("adaptive_max_pool1d", _C.adaptive_max_pool1d)
adaptive_max_pool2d = _adaptive_max_pool("adaptive_max_pool2d", _C.adaptive_max_pool2d)
adaptive_max_pool3d = _adaptive_max_pool("adaptive_max_pool3d", _C.adaptive_max_pool3d)
adaptive_max_pool1d_with_indices = _adaptive_max_pool(
    "adaptive_max_pool1d_with_indices", _C.adaptive_max_pool1d
)
adaptive_max_pool2d_with_indices = _adaptive_max_pool(
    "adaptive_max_pool2d_with_indices", _C.adaptive_max_pool2d
)
adaptive_max_pool3d_with_indices = _adaptive_max_pool(
    "adaptive_max_pool3d_with_indices", _C.adaptive_max_pool3d
)
fractional_max_pool2d = _fractional_max_pool("fractional_max_pool2d", _C.fractional_max_pool2d)
fractional_max_pool3d = _fractional_max_pool("fractional_max_pool3d", _C.fractional_max_pool3d)
