"""The package's own use of `__tenon_function__`. What users call is in tenon.overrides."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tenon import _C

# Lets `__tenon_function__` intercept a function that is written in Python. The check is native.
overridable = _C._overridable


def overridable_members[T: type](*, but: Sequence[str]) -> Callable[[T], T]:
    """Makes a class's public methods, special methods and properties overridable."""

    def decorate(cls: T) -> T:
        for name, member in list(vars(cls).items()):
            if name in but or (name.startswith("_") and not name.endswith("__")):
                continue
            if isinstance(member, property):
                wrapped = _C._overridable_property(member.fget, member.fset, member.__doc__)
                setattr(cls, name, wrapped)
            elif isinstance(member, FunctionType):
                member.__name__, member.__qualname__ = name, f"{cls.__name__}.{name}"
                setattr(cls, name, overridable(member))
        return cls

    return decorate


class DisableTenonFunction:
    """Within this `with`, calls on this thread pass over every `__tenon_function__`."""

    __module__ = "tenon.overrides"

    def __init__(self) -> None:
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(_C._swap_overrides_enabled(False))

    def __exit__(self, *exception: object) -> None:
        _C._swap_overrides_enabled(self._outer.pop())


def call_plainly(
    func: Callable[..., Any],
    types: Sequence[type],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """A `__tenon_function__` that overrides nothing."""
    outer = _C._swap_overrides_enabled(False)
    try:
        return func(*args, **kwargs or {})
    finally:
        _C._swap_overrides_enabled(outer)


def as_instances(result: Any, cls: type[Any]) -> Any:
    """The result, with each of its tensors as one of the subclass `cls`."""
    if isinstance(result, _C.TensorBase):
        tensor: Any = result
        return tensor if isinstance(tensor, cls) else _C._alias_as(cls, tensor, True)
    if not isinstance(result, tuple | list):
        return result
    items = [as_instances(item, cls) for item in result]
    if all(new is old for new, old in zip(items, result, strict=True)):
        return result
    return getattr(result, "_make", type(result))(items)
