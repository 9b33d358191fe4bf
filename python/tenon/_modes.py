"""Grad mode, inference mode and autocast. Each holds for one thread."""

import functools
from collections.abc import Callable, Generator
from typing import Any, Self, cast

from tenon import _C, _types

__all__ = [
    "autocast",
    "enable_grad",
    "get_autocast_dtype",
    "inference_mode",
    "is_autocast_enabled",
    "no_grad",
    "set_grad_enabled",
]


class _Mode:
    """A context manager that is also a decorator, with or without parentheses."""

    # For each entry that is still open, what undoes it.
    _undo: tuple[Callable[[], None], ...]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if len(arguments) == 1 and not keywords and callable(arguments[0]):
            return cast(Self, cls()(arguments[0]))
        made = super().__new__(cls)
        made._undo = ()
        return made

    def _begin(self) -> Callable[[], None]:
        raise NotImplementedError

    def __enter__(self) -> None:
        self._undo = (*self._undo, self._begin())

    def __exit__(self, *exception: object) -> None:
        undo, self._undo = self._undo[-1], self._undo[:-1]
        undo()

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        import inspect  # slow to import

        def run(step: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            undo = self._begin()
            try:
                return step(*arguments, **keywords)
            finally:
                undo()

        def call(*arguments: Any, **keywords: Any) -> Any:
            return run(function, *arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            """The mode is on while the generator runs, and off while its consumer does."""
            generator = function(*arguments, **keywords)
            resume, given = generator.send, None
            while True:
                try:
                    item = run(resume, given)
                except StopIteration as end:
                    return end.value
                try:
                    resume, given = generator.send, (yield item)
                except BaseException as error:
                    resume, given = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(F, functools.wraps(function)(wrapper))


def _switch_grad(enabled: bool) -> Callable[[], None]:
    undo = functools.partial(_C._set_grad_enabled, _C.is_grad_enabled())
    _C._set_grad_enabled(enabled)
    return undo


class no_grad(_Mode):
    """Ops are not recorded for backward."""

    def _begin(self) -> Callable[[], None]:
        return _switch_grad(False)


class enable_grad(_Mode):
    """Ops are recorded for backward, except in inference mode."""

    def _begin(self) -> Callable[[], None]:
        return _switch_grad(True)


class set_grad_enabled(_Mode):
    """Switches recording at once. As a context manager or decorator, it also switches back."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        self._pending = [_switch_grad(mode)]

    def _begin(self) -> Callable[[], None]:
        undo = _switch_grad(self.mode)
        return self._pending.pop() if self._pending else undo

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        if self._pending:
            self._pending.pop()()
        return super().__call__(function)


class inference_mode(_Mode):
    """Nothing is recorded, and the tensors that are made can never be saved for backward."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def _begin(self) -> Callable[[], None]:
        return _C._inference_scope(self.mode).close


def _default_autocast_dtype(device_type: str | None) -> _types.dtype:
    kind = device_type or _C.get_default_device().type
    return _types.bfloat16 if kind == "cpu" else _types.float16


class autocast(_Mode):
    """Mixed precision: each op runs in `dtype`, in float32, or as its operands are, by its class.

    It holds for every device. `device_type` only picks the default dtype: bfloat16 for "cpu", and
    otherwise float16.
    """

    def __init__(
        self,
        device_type: str | None = None,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str | None):
            raise ValueError(f"autocast: expected a name as device_type, not {device_type!r}")
        self.dtype = dtype or _C._autocast_dtype() or _default_autocast_dtype(device_type)
        self.enabled = enabled
        self.cache_enabled = cache_enabled is not False

    def _begin(self) -> Callable[[], None]:
        # Scripts switch autocast off by asking for float32.
        enabled = bool(self.enabled) and self.dtype is not _types.float32
        return _C._autocast_scope(self.dtype, enabled, self.cache_enabled).close


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Whether this thread autocasts, on any device."""
    return _C._autocast_dtype() is not None


def get_autocast_dtype(device_type: str | None = None) -> _types.dtype:
    """The dtype that this thread autocasts to, or would by default."""
    return _C._autocast_dtype() or _default_autocast_dtype(device_type)
