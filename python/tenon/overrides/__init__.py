"""Types that intercept Tenon's functions with `__tenon_function__`, and what they can intercept."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from tenon import _C
from tenon._overriding import DisableTenonFunction
from tenon.overrides._catalogue import (
    get_ignored_functions,
    get_overridable_functions,
    is_tensor_method_or_property,
    resolve_name,
)
from tenon.overrides._dummies import get_testing_overrides

__all__ = [
    "DisableTenonFunction",
    "get_ignored_functions",
    "get_overridable_functions",
    "get_testing_overrides",
    "handle_tenon_function",
    "has_tenon_function",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_tenon_function",
]


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or of any other type that has `__tenon_function__`."""
    return hasattr(type(inp), "__tenon_function__")


def has_tenon_function(relevant_args: Iterable[object]) -> bool:
    """Whether any of them would intercept a call. A plain Tensor or a Parameter would not."""
    return _C._has_overrider(relevant_args)


def handle_tenon_function(
    public_api: Callable[..., Any], relevant_args: Iterable[object], /, *args: Any, **kwargs: Any
) -> Any:
    """Offers the call `public_api(*args, **kwargs)` to the overriders in `relevant_args`.

    Returns the first answer, and raises TypeError if there is none.
    """
    return _C._call_overriders(public_api, relevant_args, args, kwargs)


def wrap_tenon_function[**P, R](
    dispatcher: Callable[..., Iterable[object]],
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A decorator that makes a function overridable.

    `dispatcher` takes the function's arguments, and returns those that may override it.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def wrapped(*args: P.args, **kwargs: P.kwargs) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_tenon_function(relevant):
                return handle_tenon_function(wrapped, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return wrapped

    return decorate


def _declined(function: Callable[..., Any], types: tuple[type, ...]) -> str:
    """What the extension says when no overrider answers."""
    name = resolve_name(function) or getattr(function, "__qualname__", repr(function))
    if not types:
        return f"{name}: no argument overrides it. Ask has_tenon_function first."
    return (
        f"{name}: no implementation found for the types {', '.join(t.__name__ for t in types)}: "
        "each __tenon_function__ returned NotImplemented. Handle the function in one of them, or "
        "pass plain tensors."
    )
