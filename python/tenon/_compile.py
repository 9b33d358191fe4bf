"""tenon.compile. The compiler is imported when it is first called."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from tenon import _notices

__all__ = ["compile"]

# Scripts name PyTorch's. There is one compiler, so all mean the same.
_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BACKENDS = (None, "tenon", "inductor")


@overload
def compile[F: Callable[..., Any]](model: F, **settings: Any) -> F: ...
@overload
def compile[F: Callable[..., Any]](model: None = None, **settings: Any) -> Callable[[F], F]: ...
def compile(  # type: ignore[misc]
    model: Any = None,
    *,
    fullgraph: bool = False,
    recompile_limit: int = 8,
    disable: bool = False,
    dynamic: bool | None = None,
    backend: str | None = None,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """A function or module that gives the same results by running graphs. It is also a decorator.

    A call that no graph is for runs eagerly and is recorded, until there are `recompile_limit`
    graphs. What cannot be captured runs eagerly, with a warning, or with `fullgraph` is an error.
    Each `backend` and `mode` names the one compiler. Shapes are exact, so `dynamic` warns.
    """
    if type(recompile_limit) is not int or recompile_limit < 1:
        raise ValueError(f"compile: recompile_limit is {recompile_limit!r}; expected 1 or more")
    for name, value, known in (
        ("mode", mode, _MODES),
        ("backend", backend, _BACKENDS),
        ("dynamic", dynamic, (None, False, True)),
    ):
        if value not in known:
            listed = ", ".join(map(repr, known))
            raise ValueError(f"compile: {name} is {value!r}; expected one of {listed}")
    if options:
        raise ValueError(f"compile: it has no options such as {next(iter(options))!r}")
    if dynamic:
        _notices.warn("compile: dynamic=True has no effect. Each shape gets a graph of its own.")
    if model is None:
        return functools.partial(
            compile, fullgraph=fullgraph, recompile_limit=recompile_limit, disable=disable
        )
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, not {type(model).__name__}")
    if disable:
        return model

    from tenon.compiler._function import CompiledFunction, Settings
    from tenon.compiler._module import compiled_module

    settings = Settings(bool(fullgraph), recompile_limit)
    nn = sys.modules.get("tenon.nn._module")
    if nn is not None and isinstance(model, nn.Module):
        return compiled_module(model, settings)
    while isinstance(model, CompiledFunction):
        model = model.__wrapped__
    return CompiledFunction(model, settings)
