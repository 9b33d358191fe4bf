"""A row of a benchmark. Its source runs with `t` as tenon and as torch."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

type Step = Callable[[], Any]


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    dtype: str
    make: Callable[["Bench"], Step]
    is_random: bool = False
    # For a row that memory bounds: the bytes that it must read and write, and the name of the row
    # that copies as many elements.
    traffic: tuple[int, str] | None = None

    @property
    def title(self) -> str:
        return f"{self.group} {self.name} {self.dtype}"


class Bench:
    """Makes operands that are the same in both libraries."""

    def __init__(self, library: Any, device: str, dtype: str, shrink: int, seed: int = 0) -> None:
        self.t = library
        self.F = library.nn.functional
        self.device = device
        self.dtype = getattr(library, dtype)
        # What the row's calls run in. Entering it is not timed.
        self.mode: Callable[[], Any] = nullcontext
        self._shrink = shrink
        self._made = seed

    def few(self, count: int) -> int:
        """A size that a slow device gets less of."""
        return max(count // self._shrink, 1)

    def indices(self, count: int, below: int) -> Any:
        self._made += 1
        prime = 2**31 - 1
        x = (self.t.arange(count, device=self.device) + 977 * self._made) * 48271 % prime
        return (x * x % prime) * x % prime % below

    def values(self, *shape: int, scale: float = 1, grad: bool = False) -> Any:
        """Scattered evenly between -scale and scale."""
        whole = self.indices(math.prod(shape), 1 << 16).float() - (1 << 15)
        return (whole * (scale / (1 << 15))).to(self.dtype).view(shape).requires_grad_(grad)

    def backward(self, result: Any, *inputs: Any) -> Step:
        grad = self.t.empty_like(result).copy_(self.values(*result.shape))
        return lambda: self.t.autograd.grad(result, inputs, grad, retain_graph=True)
