"""Where Tenon differs from PyTorch on purpose. docs/differences.md explains each to users."""

from collections.abc import Callable
from typing import NamedTuple


class Difference(NamedTuple):
    entries: tuple[str, ...]
    reason: str
    # Whether it accounts for a checks.Failure.
    explains: Callable


DIFFERENCES = []
