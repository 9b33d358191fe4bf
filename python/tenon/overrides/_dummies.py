"""For each overridable function, one that takes the same arguments and does nothing."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tenon import _types
from tenon.overrides._catalogue import get_overridable_functions

type _Function = Callable[..., Any]


def _default(node: ast.expr | None) -> object:
    if node is None:
        return inspect.Parameter.empty
    return getattr(_types, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def _parsed(line: str, is_method: bool) -> inspect.Signature:
    """From a line such as "add(input: Tensor, other: Tensor) -> Tensor"."""
    definition: Any = ast.parse(f"def {line}: ...").body[0]
    given: ast.arguments = definition.args
    kinds = inspect.Parameter
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    listed = [
        *((x, kinds.POSITIONAL_OR_KEYWORD, d) for x, d in zip(given.args, defaults, strict=True)),
        *([(given.vararg, kinds.VAR_POSITIONAL, None)] if given.vararg else []),
        *(
            (x, kinds.KEYWORD_ONLY, d)
            for x, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)
        ),
    ]
    parameters = [inspect.Parameter(x.arg, kind, default=_default(d)) for x, kind, d in listed]
    if is_method and [parameter.name for parameter in parameters[:1]] != ["self"]:
        parameters.insert(0, inspect.Parameter("self", kinds.POSITIONAL_OR_KEYWORD))
    return inspect.Signature(parameters)


def _signatures(function: _Function) -> list[inspect.Signature]:
    """One for each overload."""
    if function.__name__ == "__get__":
        return [inspect.signature(lambda self: None)]
    if function.__name__ == "__set__":
        return [inspect.signature(lambda self, value: None)]
    if isinstance(inspect.unwrap(function), FunctionType):
        return [inspect.signature(function)]
    # The extension's docstrings start with them.
    lines = (function.__doc__ or "").partition("\n\n")[0].splitlines()
    return [_parsed(line, is_method="." in function.__qualname__) for line in lines]


def _dummy(function: _Function) -> _Function:
    signatures = _signatures(function)

    def dummy(*args: Any, **kwargs: Any) -> int:
        for signature in signatures:
            try:
                signature.bind(*args, **kwargs)
            except TypeError:
                continue
            return -1
        forms = "".join(f"\n{function.__name__}{signature}" for signature in signatures)
        raise TypeError(f"{function.__name__}: cannot take these arguments. It takes:{forms}")

    dummy.__name__ = dummy.__qualname__ = function.__name__
    vars(dummy)["__signature__"] = max(signatures, key=lambda form: len(form.parameters))
    return dummy


@functools.cache
def get_testing_overrides() -> dict[_Function, _Function]:
    """For each overridable function, a dummy with its signature that returns -1.

    The dummy of an overloaded function takes each form, and inspect.signature shows the longest.
    """
    listed = get_overridable_functions().values()
    return {function: _dummy(function) for functions in listed for function in functions}
