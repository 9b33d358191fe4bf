"""Which public functions can be overridden, and what each is called."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.overrides._ignored import IGNORED

type _Function = Callable[..., Any]

# An object that several of these share is named after the first.
_MODULES = (
    "tenon",
    "tenon.nn.functional",
    "tenon.fft",
    "tenon.linalg",
    "tenon.sparse",
    "tenon.special",
    "tenon.autograd",
    "tenon.nn.init",
    "tenon.nn.utils",
    "tenon.nn.utils.rnn",
)
# Generated functions, generated methods, and everything else that looks for overriders.
_DISPATCHING = (type(_C.add), type(Tensor.add), type(overridable(len)))


def _namespace(name: str) -> Any:
    return Tensor if name == "tenon.Tensor" else importlib.import_module(name)


def _overridable() -> Iterator[tuple[object, str, _Function]]:
    """Each function, after its namespace and its name."""
    for path in (*_MODULES, "tenon.Tensor"):
        namespace = _namespace(path)
        ignored = IGNORED.get(path, "").split()
        for name in dir(namespace):
            if name in ignored or (name.startswith("_") and not name.endswith("__")):
                continue
            member: Any = getattr(namespace, name)
            if isinstance(member, _DISPATCHING):
                yield namespace, f"{path}.{name}", getattr(namespace, name)
            elif isinstance(member, property) and isinstance(member.fget, _DISPATCHING):
                for accessor in ("__get__", "__set__") if member.fset else ("__get__",):
                    yield member, f"{path}.{name}.{accessor}", getattr(member, accessor)


def _ignored() -> Iterator[tuple[str, _Function]]:
    for path, names in IGNORED.items():
        for name in names.split():
            yield f"{path}.{name}", getattr(_namespace(path), name)


@functools.cache
def get_overridable_functions() -> dict[Any, list[_Function]]:
    """The functions that `__tenon_function__` intercepts, by module, Tensor or property.

    A property has its `__get__`, and its `__set__` if it can be assigned to.
    """
    functions: dict[Any, list[_Function]] = {}
    for namespace, _, function in _overridable():
        functions.setdefault(namespace, []).append(function)
    return {namespace: list(dict.fromkeys(listed)) for namespace, listed in functions.items()}


@functools.cache
def get_ignored_functions() -> set[_Function]:
    """The public functions that never call `__tenon_function__` for themselves."""
    return {function for _, function in _ignored()}


@functools.cache
def _overridable_names() -> dict[_Function, str]:
    names: dict[_Function, str] = {}
    for _, name, function in _overridable():
        names.setdefault(function, name)
    return names


def resolve_name(f: _Function) -> str | None:
    """Such as "tenon.add" or "tenon.Tensor.shape.__get__". None if it is not Tenon's."""
    ignored = (name for name, function in _ignored() if function == f)
    return _overridable_names().get(f) or next(ignored, None)


def is_tensor_method_or_property(func: _Function) -> bool:
    """Whether a `func` that `__tenon_function__` was handed belongs to Tensor."""
    return _overridable_names().get(func, "").startswith("tenon.Tensor.")
