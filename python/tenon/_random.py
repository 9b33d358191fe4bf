"""Streams of random numbers."""

import operator
from typing import Any, Self

from tenon import _C, _types
from tenon._tensor import Tensor

__all__ = ["Generator", "default_generator", "manual_seed"]

# PyTorch's, so that a new generator does not repeat the default one.
_FIRST_SEED = 67280421310721


class Generator(_C._Generator):
    """A stream of random numbers for `generator=`. It serves any device, whatever `device` says."""

    __module__ = "tenon"

    def __init__(self, device: _types.DeviceLike = None) -> None:
        super().__init__(_FIRST_SEED)
        self._device = None if device is None else _types.device(device)

    @property
    def device(self) -> _types.device:
        return self._device or _types.device("cpu")

    def manual_seed(self, seed: int) -> Self:
        """Restarts it."""
        self._set_seed(operator.index(seed) % 2**64)
        return self

    def set_state(self, new_state: Tensor) -> Self:
        """Continues from where get_state found it."""
        self._set_state(new_state)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), self.get_state()

    def __setstate__(self, state: Tensor) -> None:
        self._set_state(state)


default_generator = Generator()
default_generator._share_default()


def manual_seed(seed: int) -> Generator:
    """Restarts the default generator, and returns it. Before the first call the seed is 0."""
    return default_generator.manual_seed(int(seed))
