"""What the layers share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, dataclass_transform

import tenon
from tenon import Tensor, _types
from tenon.nn._module import Module
from tenon.nn.parameter import Parameter

type Ints = int | Sequence[int]
type Device = _types.DeviceLike
type DType = tenon.dtype | None


def new_parameter(shape: Sequence[int], device: Device, dtype: DType, wanted: bool = True) -> Any:
    """A parameter that is not yet filled in, or None if it is not wanted."""
    return Parameter(tenon.empty(shape, device=device, dtype=dtype)) if wanted else None


def per_axis(value: Ints, rank: int) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value,) * rank


def settings_text(module: Module, *always: str, **defaults: object) -> str:
    """For extra_repr: the attributes in `always`, and the others where they differ."""
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    return ", ".join(f"{name}={getattr(module, name)}" for name in (*always, *changed))


class FunctionLayer(Module):
    """Calls a function, with its own fields as keyword arguments. See `applies`."""

    _function: ClassVar[Callable[..., Any] | None] = None
    _defaults: ClassVar[dict[str, Any]] = {}

    def _call(self, *args: Any, **more: Any) -> Any:
        function = type(self)._function
        if function is None:
            return self._no_forward()
        return function(*args, **{name: getattr(self, name) for name in self._defaults}, **more)

    def forward(self, input: Tensor) -> Any:
        return self._call(input)

    def extra_repr(self) -> str:
        shown = {name: value for name, value in self._defaults.items() if name not in self._buffers}
        return settings_text(self, **shown)


class RandomLayer(FunctionLayer):
    """Also tells its function whether it is training."""

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self._call(input, training=self.training)
        return output


@dataclass_transform(eq_default=False)
def applies[T: FunctionLayer](
    function: Callable[..., Any] | None = None,
) -> Callable[[type[T]], type[T]]:
    """Gives a FunctionLayer its function, and a constructor that takes its fields."""

    def decorate(cls: type[T]) -> type[T]:
        cls.__doc__ = cls.__doc__ or f"{getattr(function, '__name__', '')}() as a module."
        made: Any = dataclasses.dataclass(cls, eq=False, repr=False)
        made._function = staticmethod(function) if function else None
        made._defaults = {field.name: field.default for field in dataclasses.fields(made)}
        # A default on the class would hide a buffer of the same name.
        for name in made._defaults.keys() & vars(made).keys():
            delattr(made, name)
        return cls

    return decorate
