"""What stands for a value on the interpreter's stack, which a tracer cannot look at.

A shadow is the object itself where that is known, and otherwise one of these.
"""

from collections.abc import Iterable
from typing import Any


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


# A tensor, a scalar, or anything that has escaped: see Contents.escape.
UNKNOWN = Marker("UNKNOWN")
# What the first Python function to return during this instruction gives.
RETURNED = Marker("RETURNED")
# The slot beside a callable. With METHOD it may hold a `self` that is not known.
NULL = Marker("NULL")
METHOD = Marker("METHOD")


class AnyOf:
    """One of several shadows. The list may grow."""

    __slots__ = ("has_escaped", "options")

    def __init__(self, options: list[Any]) -> None:
        self.options = options
        self.has_escaped = False


class Holder:
    """A container or an iterator that the function made, and the shadow of any of its entries."""

    __slots__ = ("entry",)

    def __init__(self, entry: Any) -> None:
        self.entry = entry


class ReturnedBy:
    """What the function with this code gives, which the instruction calls."""

    def __init__(self, code: object) -> None:
        self.code = code


def is_known(shadow: object) -> bool:
    return type(shadow) not in (Marker, AnyOf, Holder)


def holding(entries: Iterable[Any]) -> Holder:
    return Holder(AnyOf(list(entries)))


def any_of(shadows: Iterable[Any]) -> Any:
    """RETURNED becomes UNKNOWN, as a returned value that nothing claims escapes."""
    given = list(shadows)
    found = [shadow for shadow in given if type(shadow) is not Marker]
    return AnyOf([UNKNOWN, *found] if len(found) < len(given) else found) if found else UNKNOWN


def options(shadow: Any) -> list[Any]:
    """All that it may be, each once. None of them is an AnyOf."""
    if type(shadow) is not AnyOf:
        return [shadow]
    seen: dict[int, Any] = {}
    pending = [shadow]
    while pending:
        option = pending.pop()
        if id(option) not in seen:
            seen[id(option)] = option
            if type(option) is AnyOf:
                pending += reversed(option.options)
    return [option for option in seen.values() if type(option) is not AnyOf]
