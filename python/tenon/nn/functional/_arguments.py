"""What Python spells differently from C++, in more than one family of functions."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import Tensor

type Ints = int | Sequence[int]
type Floats = float | Sequence[float]


def applied(function: Callable[..., Tensor], input: Tensor, inplace: bool, *args: Any) -> Tensor:
    """The function's result, which with `inplace` is written over its input."""
    if not inplace:
        return function(input, *args)
    # Backward may need the values that are about to be overwritten.
    source = input.clone() if input.requires_grad else input
    result = function(source, *args)
    return input if result is source else input.copy_(result)


def as_list(values: Floats | None) -> Sequence[float] | None:
    return [values] if isinstance(values, int | float) else values


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The old `size_average` and `reduce` override `reduction`."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"
