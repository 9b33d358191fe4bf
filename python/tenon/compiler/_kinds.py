"""What kind of object a guard deals with. Nothing here runs code of the object's own."""

import enum
import functools
import re
import sys
import threading
import types
import typing
from collections import OrderedDict, deque, namedtuple
from typing import Any

from tenon import _C, _types

ABSENT = _C._ABSENT
OVERRIDABLE: type[Any] = type(_C._overridable(len))
CACHED: type[Any] = type(functools.cache(len))
SCALARS: frozenset[type] = frozenset(
    {bool, int, float, complex, str, bytes, range, type(None), type(...), type(NotImplemented)}
)
# Subclasses first.
CONTAINERS: tuple[type[Any], ...] = (OrderedDict, dict, list, tuple, set, frozenset, deque)
TENON_CONSTANTS = (_types._Constant, _types.device, _C._Generator)
TENON_OPS = (type(_C.add), type(_C.TensorBase.add))
NATIVE_FUNCTIONS = (
    types.BuiltinFunctionType,
    types.MethodWrapperType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    type(_C.can_cast),
    type(_C._Scope.close),
    *TENON_OPS,
)
UNBOUND_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CONSTANTS = (
    *(type, types.ModuleType, enum.Enum, types.CodeType, types.UnionType, types.GenericAlias),
    *(property, staticmethod, classmethod, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(str, bytes, int, float, complex, re.Pattern, CACHED, OVERRIDABLE),
    *(typing.TypeAliasType, typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple),
    type(vars(namedtuple("Any", "field"))["field"]),
    *NATIVE_FUNCTIONS,
    *TENON_CONSTANTS,
)
# All that these hold is in their attributes.
_TRANSPARENT = {
    *(object, types.SimpleNamespace, threading.local, functools.partial, slice),
    *(types.FunctionType, types.MethodType, types.CellType, _C._Dispatcher),
}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Refusal(BaseException):
    """Why a function cannot be captured, as in "it calls print". No `except Exception` stops it.

    With `passes`, the next call may well not meet it.
    """

    def __init__(self, reason: str, passes: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.passes = reason, passes


class Kind(enum.Enum):
    VALUE = enum.auto()  # guarded by its value
    CONSTANT = enum.auto()  # by its identity
    TENSOR = enum.auto()  # by core
    CONTAINER = enum.auto()  # by its type and the entries that are read
    OBJECT = enum.auto()  # by its type and the attributes that are read
    FOREIGN = enum.auto()  # by its type. What it holds is out of sight, as in an iterator.


def is_value(value: object) -> bool:
    """Whether it is a scalar, or a tuple of values."""
    cls = type(value)
    return cls in SCALARS or (cls is tuple and all(map(is_value, value)))  # type: ignore[call-overload]


def is_a(value: object, classes: Any) -> bool:
    """isinstance, which would ask the object for its `__class__`."""
    return issubclass(type(value), classes)


def is_heap_type(cls: type) -> bool:
    return bool(cls.__flags__ & _HEAP_TYPE)


def is_frozen(cls: type) -> bool:
    """Whether the class's attributes cannot be assigned to."""
    return not is_heap_type(cls) or bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_native(cls: type) -> bool:
    """Whether the class is not written in Python."""
    return is_frozen(cls) or type(cls.__dict__.get("__new__")) is types.BuiltinFunctionType


def is_bound_native(value: Any) -> bool:
    """Whether it is a native method of an object, such as `table.get`."""
    return type(value) in (types.BuiltinFunctionType, types.MethodWrapperType) and not is_a(
        value.__self__, (types.ModuleType, type, type(None))
    )


def is_numpy(value: object, name: str) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and is_a(value, getattr(numpy, name))


def container_base(value: object) -> Any:
    """The built-in class whose methods reach a container's entries."""
    return next(base for base in CONTAINERS if is_a(value, base))


def inherited(cls: type, name: str) -> Any:
    """What the class or its bases hold under that name, or ABSENT."""
    return next((c.__dict__[name] for c in cls.__mro__ if name in c.__dict__), ABSENT)


def has_python_method(value: object, name: str) -> bool:
    return is_a(inherited(type(value), name), (types.FunctionType, _C._Dispatcher))


def _reaches_unseen(name: str, member: Any) -> bool:
    member = member.__func__ if type(member) is staticmethod else member
    if is_a(member, UNBOUND_METHODS):
        is_hook = member.__name__ in ("__getattribute__", "__setattr__", "__delattr__")
        return is_hook and member.__name__ != name
    if has_python_method(member, "__call__") and not is_a(member, type):
        return inherited(type(member), "__get__") is ABSENT
    return is_bound_native(member) or is_a(member, (types.MethodType, functools.partial, CACHED))


def _borrowed_method(cls: type) -> str | None:
    """A special method that reaches what no guard does, as `__getitem__ = table.get` would."""
    members = (pair for c in cls.__mro__ if not is_native(c) for pair in c.__dict__.items())
    special = ((n, m) for n, m in members if type(n) is str and n[:2] == n[-2:] == "__")
    return next((name for name, member in special if _reaches_unseen(name, member)), None)


def refuse_borrowed_methods(cls: type) -> None:
    if method := _borrowed_method(cls):
        raise Refusal(f"it uses a {cls.__name__}, whose {method} cannot be followed")


def _kind_of_class(cls: type) -> Kind:
    if issubclass(cls, _C.TensorBase):
        return Kind.TENSOR
    if issubclass(cls, _CONSTANTS):
        return Kind.CONSTANT
    if _borrowed_method(cls):
        return Kind.FOREIGN
    if issubclass(cls, CONTAINERS):
        return Kind.CONTAINER
    if all(c in _TRANSPARENT or not is_native(c) for c in cls.__mro__):
        return Kind.OBJECT
    return Kind.FOREIGN


class Kinds:
    """Tells the kinds of objects, for one recording: it keeps their classes alive."""

    def __init__(self) -> None:
        self._known: dict[type, Kind] = dict.fromkeys(SCALARS, Kind.VALUE)

    def __call__(self, value: object) -> Kind:
        cls = type(value)
        kind = self._known.get(cls)
        if kind is None:
            if is_numpy(value, "generic"):
                kind = Kind.VALUE
            elif is_numpy(value, "ufunc") or is_numpy(value, "dtype"):
                kind = Kind.CONSTANT
            else:
                kind = _kind_of_class(cls)
            self._known[cls] = kind
        return Kind.OBJECT if kind is Kind.CONSTANT and is_bound_native(value) else kind


def is_library(module_name: object) -> bool:
    return type(module_name) is str and module_name.partition(".")[0] == "tenon"


def name_of(value: Any) -> str:
    """A class, function or module, for a message."""
    if is_a(value, types.ModuleType):
        return str(value.__name__)
    if is_a(value, (type, types.FunctionType, OVERRIDABLE, CACHED, *NATIVE_FUNCTIONS)):
        return str(getattr(value, "__qualname__", None) or type(value).__name__)
    return type(value).__name__
