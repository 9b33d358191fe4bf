"""Integers that depend on a program's dims.

Each is known by its values at many sizes: at all, if the ranges have few enough together. Two with
the same values are one object, and one with a single value is an int. So `==` is "always equal".
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

type Size = int | Symbol

_MOST_SAMPLES = 4096
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": numpy.add,
    "sub": numpy.subtract,
    "mul": numpy.multiply,
    "floordiv": numpy.floor_divide,
    "mod": numpy.mod,
}


def _samples(ranges: Sequence[tuple[int, int]]) -> list[tuple[int, ...]]:
    if math.prod(high - low + 1 for low, high in ranges) <= _MOST_SAMPLES:
        return list(itertools.product(*(range(low, high + 1) for low, high in ranges)))
    source = random.Random(0)

    def drawn(low: int, high: int) -> int:
        distance = source.randrange(min(2 ** source.randrange(42), high - low + 1))
        return low + distance if source.random() < 0.7 else high - distance

    corners = [tuple(ends) for ends in zip(*ranges, strict=True)]
    return corners + [tuple(drawn(*ends) for ends in ranges) for _ in range(_MOST_SAMPLES)]


class Symbols:
    def __init__(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._known: dict[bytes, Symbol] = {}
        self._results: dict[tuple[str, Size, Size], Size] = {}
        columns = numpy.array(_samples(ranges), numpy.int64).T
        self.dims = [self._made(column, "dim", i, 0) for i, column in enumerate(columns)]

    def _made(self, values: NDArray[numpy.int64], op: str, a: Size, b: Size) -> Size:
        if (values == values[0]).all():
            return int(values[0])
        return self._known.setdefault(values.tobytes(), Symbol(self, values, op, a, b))

    def result(self, op: str, a: Size, b: Size) -> Size:
        if (op, a, b) not in self._results:
            values = _ARITHMETIC[op](values_of(a), values_of(b))
            self._results[op, a, b] = self._made(values, op, a, b)
        return self._results[op, a, b]


def _operator(op: str, reflected: bool = False) -> Callable[["Symbol", Size], Size]:
    def apply(self: "Symbol", other: Size) -> Size:
        return self.symbols.result(op, *((other, self) if reflected else (self, other)))

    return apply


class Symbol:
    """`op` of `a` and `b`, or the dim whose number is `a`."""

    def __init__(
        self, symbols: Symbols, values: NDArray[numpy.int64], op: str, a: Size, b: Size
    ) -> None:
        self.symbols, self.values, self.op, self.a, self.b = symbols, values, op, a, b
        self.low, self.high = int(values.min()), int(values.max())

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)

    def __neg__(self) -> Size:
        return 0 - self


def values_of(size: Size) -> Any:
    return size.values if isinstance(size, Symbol) else size


def lowest(size: Size) -> int:
    return size.low if isinstance(size, Symbol) else size


def highest(size: Size) -> int:
    return size.high if isinstance(size, Symbol) else size


def typical(size: Size) -> float:
    """For sorting sizes of which one is never above another."""
    return float(size.values.mean()) if isinstance(size, Symbol) else size


def at_most(a: Size, b: Size) -> bool:
    """Whether a <= b always."""
    return lowest(b - a) >= 0


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def common_unit(a: Size, b: Size) -> Size:
    """A large size that always divides two positive ones."""
    divisors = numpy.gcd(values_of(a), values_of(b))
    parts = numpy.unique(values_of(a) // divisors)
    factor = math.lcm(*map(int, parts)) if len(parts) <= 32 else 0
    if 0 < factor <= lowest(a) and a % factor == 0:
        return a // factor
    return int(numpy.gcd.reduce(numpy.atleast_1d(divisors)))
