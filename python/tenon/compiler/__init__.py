"""tenon.compile, and what it has to say. See docs/guards.md."""

import functools
import types
from collections.abc import Callable
from typing import Any, cast

from tenon import _C
from tenon._compile import compile
from tenon.compiler import _function
from tenon.compiler._explanation import Explanation, GraphReport
from tenon.compiler._function import CaptureError, CaptureWarning

__all__ = [
    "CaptureError",
    "CaptureWarning",
    "Explanation",
    "GraphReport",
    "compile",
    "disable",
    "explain",
    "is_compiling",
    "reset",
]


def explain(compiled: Callable[..., Any]) -> Explanation:
    """What has become of the calls of a compiled function, method or module."""
    found: Any = compiled.__func__ if isinstance(compiled, types.MethodType) else compiled
    for name in ("_compiled_call", "_compiled"):
        found = getattr(found, name, None) or found
    if not isinstance(found, _function.CompiledFunction):
        raise TypeError(f"explain: expected what tenon.compile returns, not {compiled!r}")
    return found.explain()


def reset() -> None:
    """Has every compiled function forget its graphs, its counts and its warnings."""
    for function in list(_function.every_function):
        function._reset()


def is_compiling() -> bool:
    """Whether this thread is in a call that is being recorded."""
    return _C._is_capturing()


def disable[F: Callable[..., Any]](fn: F) -> F:
    """A function that no graph stands for: whatever calls it runs eagerly."""
    reason = f"it calls {getattr(fn, '__qualname__', type(fn).__name__)}, which is disabled"

    @functools.wraps(fn, updated=())
    def disabled(*args: Any, **kwargs: Any) -> Any:
        _C._give_up_capture(reason)
        return fn(*args, **kwargs)

    return cast(F, disabled)
