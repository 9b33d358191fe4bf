"""Mixed precision: autocast, and loss scaling."""

from collections.abc import Mapping
from typing import Any

from tenon import _C, Tensor
from tenon._modes import autocast
from tenon.optim import Optimizer

__all__ = ["GradScaler", "autocast"]


def _parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


class GradScaler(_C._GradScaler):
    """Scales the loss so that float16 gradients do not underflow, and skips steps that overflowed.

    Each iteration calls `scale(loss).backward()`, perhaps `unscale_(optimizer)`, then
    `step(optimizer)` and `update()`. One scaler serves every device, whatever `device` says.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if isinstance(device, int | float):
            raise TypeError("GradScaler: the first argument is a device. Pass init_scale by name.")
        super().__init__(init_scale, growth_factor, backoff_factor, growth_interval, bool(enabled))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ("cpu", 1.0, 2.0, 0.5, 1, self.is_enabled()), self.state_dict()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state)

    def scale(self, outputs: Any) -> Any:
        """Multiplies a tensor, or a list or tuple of them, by the scale."""
        if isinstance(outputs, list | tuple):
            return type(outputs)(self.scale(output) for output in outputs)
        return self._scale(outputs)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, in place. At most once per optimizer and update()."""
        self._unscale(optimizer, _parameters_of(optimizer))

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscales, unless that was done, and returns `optimizer.step(*args, **kwargs)`.

        If a gradient is not finite it returns None, and no parameter or optimizer state changes.
        """
        if self.is_enabled() and ("closure" in kwargs or any(map(callable, args))):
            raise RuntimeError("GradScaler: a closure would make gradients that are not unscaled")
        if self._may_step(optimizer, _parameters_of(optimizer)):
            return optimizer.step(*args, **kwargs)
        return None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Lowers the scale after an overflow, raises it after `growth_interval` steps without."""
        self._update(None if new_scale is None else float(new_scale))

    def state_dict(self) -> dict[str, Any]:
        """PyTorch's five numbers, or none if it is not enabled."""
        counts = ("growth_interval", "_growth_tracker")
        return {name: int(x) if name in counts else x for name, x in self._state().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._load({name: float(value) for name, value in state_dict.items()})

    def flat_state_dict(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        """The tensors, of which there are none, and the numbers that a checkpoint stores."""
        return {}, self._state()

    def load_flat_state_dict(
        self, tensors: Mapping[str, Tensor], numbers: Mapping[str, float]
    ) -> None:
        self.load_state_dict(numbers)
