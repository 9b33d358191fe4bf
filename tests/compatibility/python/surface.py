"""What the package offers today, as the lines of a record.

    tenon.nn.Linear                        there is such a name
    tenon.nn.Linear(in_features, ...)      it takes these calls; an overload has a line of its own
    tenon.nn.Linear is a tenon.nn.Module   a base
    tenon.Tensor.grad can be set
    tenon.max returns (values, indices)

Nothing in them depends on the machine, the plugins, or the version of Python.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import operator
import pkgutil
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import signatures

import tenon
from tenon.nn._hooks import RemovableHandle
from tenon.nn._state_dict import IncompatibleKeys
from tenon.utils.data._workers import WorkerInfo

# Classes that have no public name, by what returns them.
RETURNED = {
    "tenon.Tensor.grad_fn->": tenon._C.GradFn,
    "tenon.Tensor.register_hook->": tenon._C.HookHandle,
    "tenon.nn.Module.load_state_dict->": IncompatibleKeys,
    "tenon.nn.Module.register_forward_hook->": RemovableHandle,
    "tenon.utils.data.get_worker_info->": WorkerInfo,
}
# Only Tenon makes these, so their constructors are not promised.
MADE_BY_TENON = {
    *("dtype", "layout", "memory_format", "qscheme", "FunctionCtx", "VendorOp", "Record"),
    *("Explanation", "GraphReport", "ExportedProgram", "TensorSignature"),
    *("ProcessGroup", "Work", "WorkerInfo"),
    *(cls.__name__ for cls in RETURNED.values()),
}
# Importing these needs PyTorch and the bridge, so their sources are read.
UNIMPORTED = {"tenon.torch": "torch/__init__.py", "torch.tenon": "torch/_device.py"}

_OPERATORS = {name.strip("_") for name in dir(operator) if callable(getattr(operator, name))}
_SPECIAL = {
    *(f"__{prefix}{name}__" for name in _OPERATORS for prefix in ("", "r")),
    *("__array__", "__bool__", "__complex__", "__dlpack__", "__dlpack_device__", "__enter__"),
    *("__exit__", "__float__", "__int__", "__iter__", "__len__", "__reversed__"),
    *("__tenon_function__",),
}


def is_public(name: str) -> bool:
    return not name.startswith("_")


def public_modules(package: ModuleType = tenon) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        name = f"{package.__name__}.{found.name}"
        if is_public(found.name) and name not in UNIMPORTED:
            yield from public_modules(importlib.import_module(name))


def exports(module: ModuleType) -> list[str]:
    """Its `__all__`. A package that only gathers names has none, and shows nothing else."""
    names: list[str] = getattr(module, "__all__", [n for n in vars(module) if is_public(n)])
    return names


def public_objects() -> dict[str, Any]:
    """By path, the shortest first."""
    modules = list(public_modules())
    found = {f"{m.__name__}.{n}": getattr(m, n) for m in modules for n in exports(m)}
    found |= {module.__name__: module for module in modules}
    return dict(sorted(found.items(), key=lambda item: (item[0].count("."), item[0])))


@functools.cache
def _assigned_in(function: FunctionType) -> set[str]:
    """The attributes that a method gives `self`."""
    if (
        not Path(function.__code__.co_filename).is_file()
        or "self" not in function.__code__.co_varnames
    ):
        return set()
    return {
        node.attr
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def _members(cls: type) -> dict[str, Any]:
    """What this very class defines. The attributes of its instances come with None."""
    if issubclass(cls, enum.Enum):
        return dict.fromkeys(cls.__members__)
    names = set(inspect.get_annotations(cls))
    for member in vars(cls).values():
        if isinstance(member, FunctionType):
            names |= _assigned_in(inspect.unwrap(member))
    members = dict.fromkeys(names) | dict(vars(cls))
    # A dataclass writes its own comparisons, and which ones depends on Python.
    special = set() if dataclasses.is_dataclass(cls) else _SPECIAL
    return {
        name: member for name, member in members.items() if is_public(name) or (name in special)
    }


def _is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "tenon"


def _calls(path: str, function: Any, is_method: bool = False) -> Iterator[str]:
    yield from (f"{path}{form}" for form in signatures.overloads_of(function, is_method))
    yield from (f"{path} returns {fields}" for fields in signatures.result_fields_of(function))


def _constructor(path: str, cls: Any) -> Iterator[str]:
    if cls.__name__ in MADE_BY_TENON or issubclass(cls, enum.Enum | BaseException):
        return
    makers = [
        vars(base)[n]
        for n in ("__init__", "__new__")
        for base in cls.__mro__
        if _is_ours(base) and n in vars(base)
    ]
    if _is_ours(type(cls)):
        makers = [type(cls).__call__]
    if hasattr(cls, "_fields"):
        yield f"{path}{signatures.of_python(cls)}"
    elif makers:
        yield from _calls(path, getattr(makers[0], "__func__", makers[0]), is_method=True)


def _class(path: str, cls: type, names: dict[type, str], inherited: bool) -> Iterator[str]:
    yield from _constructor(path, cls)
    members: dict[str, tuple[type, Any]] = {}
    for base in reversed(cls.__mro__):
        if _is_ours(base):
            members |= {name: (base, member) for name, member in _members(base).items()}
    bases = [base for base in cls.__mro__[1:] if base in names]
    yield from (f"{path} is a {names[base]}" for base in bases)
    for base in cls.__mro__:
        if base.__module__ == "builtins" and base not in (object, BaseException, Exception):
            yield f"{path} is a {base.__name__}"
    for name, (owner, member) in members.items():
        if inherited or not any(issubclass(base, owner) for base in bases):
            yield from _member(f"{path}.{name}", member, names)


def _member(path: str, member: Any, names: dict[type, str]) -> Iterator[str]:
    function = getattr(member, "__func__", member)
    if isinstance(member, type):
        yield from _class(path, member, names, inherited=True)
    elif callable(function) and not path.endswith("__"):
        yield from _calls(path, function, is_method=not isinstance(member, staticmethod))
    else:
        yield path
        if getattr(member, "fset", None):
            yield f"{path} can be set"


def _from_source(module: str, file: Path) -> Iterator[str]:
    body: list[Any] = ast.parse(file.read_text(encoding="utf-8")).body
    listed = next(node.value for node in body if ast.unparse(node).startswith("__all__ = "))
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    for name in ast.literal_eval(listed):
        yield f"{module}.{name}{signatures.of_node(functions[name]) if name in functions else ''}"


def lines(inherited: bool = False) -> set[str]:
    """Only with `inherited` does a class repeat the members of its public bases."""
    objects = public_objects() | RETURNED
    names = {value: path for path, value in reversed(objects.items()) if isinstance(value, type)}
    found = {"tenon.__version__"} if hasattr(tenon, "__version__") else set()
    for path, value in objects.items():
        own: list[str] = []
        if isinstance(value, type) and (inherited or names[value] == path):
            own += _class(path, value, names, inherited)
        elif callable(value) and not isinstance(value, type):
            own += _calls(path, value)
        found |= {line.replace("->.", "->") for line in own}
        if not path.endswith("->") and not any(line.startswith(f"{path}(") for line in own):
            found.add(path)
    for module, file in UNIMPORTED.items():
        found.update(_from_source(module, Path(tenon.__file__).parent / file))
    return found


def _split(line: str) -> tuple[str, str]:
    """The name and its parameters, if the line is a signature."""
    name, parenthesis, rest = line.partition("(")
    return (line, "") if " " in name else (name, parenthesis + rest)


def still_kept(recorded: Iterable[str], today: set[str]) -> set[str]:
    """The recorded lines that hold, be it by a wider signature."""
    forms: dict[str, list[str]] = {}
    for name, parameters in map(_split, today):
        forms.setdefault(name, []).extend([parameters] if parameters else [])

    def holds(name: str, old: str) -> bool:
        if not old:
            return name in forms
        return any(
            signatures.takes_all_calls_of(signatures.parsed(new), signatures.parsed(old))
            for new in forms.get(name, ())
        )

    return {line for line in recorded if line in today or holds(*_split(line))}
