"""Statistics whose Python form is no C++ signature."""

from typing import Any

from tenon import _C
from tenon._overriding import overridable
from tenon._tensor import Tensor

__all__ = ["std", "std_mean", "unique", "unique_consecutive", "var", "var_mean"]


def _with_dim(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """A bool in the place of `dim` is `unbiased`. In C++ that overload would capture var(x, 1)."""
    return (None, *given) if given and isinstance(given[0], bool) else given


@overridable
def var(input: Tensor, *given: Any, **named: Any) -> Tensor:
    """var(input, dim=None, unbiased=None, keepdim=False, correction=None)

    The squared distances from the mean over `dim`, or over all dimensions, divided by their count
    less `correction`. That is 1 by default, and 0 if not `unbiased`.
    """
    return _C.var(input, *_with_dim(given), **named)


@overridable
def std(input: Tensor, *given: Any, **named: Any) -> Tensor:
    """The square root of var, with the same arguments."""
    return _C.std(input, *_with_dim(given), **named)


@overridable
def var_mean(input: Tensor, *given: Any, **named: Any) -> tuple[Tensor, Tensor]:
    """var and mean, with the arguments of var."""
    return _C.var_mean(input, *_with_dim(given), **named)


@overridable
def std_mean(input: Tensor, *given: Any, **named: Any) -> tuple[Tensor, Tensor]:
    """std and mean, with the arguments of var."""
    return _C.std_mean(input, *_with_dim(given), **named)


@overridable
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in ascending order.

    If more is asked for, a tuple: those, the position in them of each of the input's, and how often
    each occurs.
    """
    results = _C.unique(input, sorted, return_inverse, return_counts, dim)
    return results if len(results) > 1 else results[0]


@overridable
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As unique, but only neighbours are compared, and the order stays."""
    results = _C.unique_consecutive(input, return_inverse, return_counts, dim)
    return results if len(results) > 1 else results[0]
