"""Callbacks around ops, and named ranges for them and for TENON_PROFILE's trace."""

import atexit
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, cast

from tenon import _C, _types
from tenon._tensor import Tensor

__all__ = ["Record", "add_global_callback", "add_thread_callback", "record_function"]

atexit.register(_C._stop_callbacks)


class Record(NamedTuple):
    """What a callback is told of an op, a node of a backward pass, or a `record_function`."""

    name: str
    scope: Literal["op", "backward", "user"]
    # The same at its begin and its end, and no other record's.
    id: int
    # For an op: how many ops it is a piece of, and where it runs.
    depth: int
    device: _types.device | None
    # Empty unless the callback asked. Inputs and attributes go by their names in the signature.
    inputs: dict[str, Tensor | bool | int | float | tuple[int, ...] | None]
    outputs: tuple[Tensor, ...]
    # At the end of an op that succeeded.
    route: Literal["native", "adapted", "decomposed", "host", "core"] | None
    # At the end: whether an exception ends it.
    failed: bool


type _Function = Callable[[Record], object]


def _taking_fields(function: _Function | None) -> Callable[..., object] | None:
    if function is None:
        return None
    if not callable(function):
        raise TypeError(f"a callback must be callable or None, not {type(function).__name__}")
    return lambda *fields: function(Record(*fields))


def add_global_callback(
    on_begin: _Function | None = None,
    on_end: _Function | None = None,
    *,
    probability: float = 1.0,
    needs_inputs: bool = False,
    needs_outputs: bool = False,
) -> _C.HookHandle:
    """Calls the functions with a Record around each op and range, on every thread.

    Each record is chosen on its own with `probability`. Ops that the functions call are not
    observed, recorded for backward or autocast. What they raise leaves the op that the program
    called. The handle removes them: with `remove()`, or at the end of a `with`.
    """
    begin, end = _taking_fields(on_begin), _taking_fields(on_end)
    return _C._add_callback(begin, end, probability, needs_inputs, needs_outputs, True)


def add_thread_callback(
    on_begin: _Function | None = None,
    on_end: _Function | None = None,
    *,
    probability: float = 1.0,
    needs_inputs: bool = False,
    needs_outputs: bool = False,
) -> _C.HookHandle:
    """As add_global_callback, for this thread alone and until it ends."""
    begin, end = _taking_fields(on_begin), _taking_fields(on_end)
    return _C._add_callback(begin, end, probability, needs_inputs, needs_outputs, False)


class record_function:
    """Names a stretch of the program. It is a context manager, and a decorator."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: expected a name, not {type(name).__name__}")
        self.name = name
        # With the thread that entered each, since several may share this object.
        self._open: list[tuple[int, _C._Range]] = []

    def __enter__(self) -> Self:
        name = self.name.encode(errors="backslashreplace").decode()
        self._open.append((threading.get_ident(), _C._Range(name)))
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        # A generator may be resumed by another thread than the one that started it.
        entries, thread = self._open[::-1], threading.get_ident()
        entry = next((entry for entry in entries if entry[0] == thread), entries[0])
        self._open.remove(entry)
        entry[1].end(kind is not None)

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with record_function(self.name):
                return function(*arguments, **keywords)

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with record_function(self.name):
                return await function(*arguments, **keywords)

        wrapper = wait if inspect.iscoroutinefunction(function) else call
        return cast(F, functools.wraps(function)(wrapper))
