"""Python's look-up of attributes, repeated without running any code, and guarded on the way."""

import itertools
import threading
import types
import weakref
from typing import Any

from tenon import _C, Tensor
from tenon.compiler._contents import Contents
from tenon.compiler._guards import TENSOR_FACTS, Step
from tenon.compiler._kinds import (
    ABSENT,
    NATIVE_FUNCTIONS,
    OVERRIDABLE,
    UNBOUND_METHODS,
    Kind,
    Refusal,
    has_python_method,
    inherited,
    is_a,
    is_frozen,
    is_native,
    name_of,
)
from tenon.compiler._shadows import RETURNED, UNKNOWN, Holder, any_of, is_known, options

# Their members are taken to stay as they are, as most tensors are not known to the tracer.
_UNGUARDED = (Tensor, _C.TensorBase)
_COMMON = frozenset(dir(Tensor))


def _is_entry_method(value: Any, hook: str, *methods: str) -> bool:
    """Whether its class has one of dict's methods for that hook: `__getattr__ = dict.get`.

    Refuses any other native method that has been put in the hook's place.
    """
    member = inherited(type(value), hook)
    if member is ABSENT or has_python_method(value, hook):
        return False
    name = member.__name__ if is_a(member, UNBOUND_METHODS) else None
    if name in methods and is_a(value, dict):
        return True
    if name != hook:
        raise Refusal(f"it uses a {type(value).__name__}, whose {hook} cannot be followed")
    return False


class Attributes:
    def __init__(self, contents: Contents) -> None:
        self.contents, self.guards, self.kind = contents, contents.guards, contents.kind
        # By name: what the loose objects from outside have there, in their order.
        self._of_loose: dict[str, list[Any]] = {}

    def table(self, value: Any) -> Any:
        """The dict of its own attributes, or ABSENT."""
        if is_a(value, type) and is_frozen(value):
            return dict(value.__dict__)
        if is_a(value, (type, types.ModuleType)):
            table = _C._follow(Step.NAMES, value, None)
            self.guards.constant(table, f"{value.__name__}.")
            return table
        if is_a(value, threading.local):
            return self.contents.field(value, "__dict__")
        if type(value).__dictoffset__ == 0:
            return ABSENT
        found = [self.guards.read(path, Step.NAMES) for path in tuple(self.guards.paths(value))]
        return found[0] if found else _C._follow(Step.NAMES, value, None)

    def of_class(self, cls: type, name: str, after: type | None = None) -> Any:
        """What the class or its bases hold under that name, or ABSENT."""
        classes = cls.__mro__
        for owner in classes[0 if after is None else classes.index(after) + 1 :]:
            if is_frozen(owner) or (owner in _UNGUARDED and name in _COMMON):
                found = owner.__dict__.get(name, ABSENT)
            else:
                found = self.contents.entry(self.table(owner), name)
            if found is not ABSENT:
                return found
        return ABSENT

    def read(self, shadow: Any, name: str) -> Any:
        if name in TENSOR_FACTS:
            self.guards.tensor_facts.add(name)
        if is_known(shadow):
            found = self._read(shadow, name)
            return UNKNOWN if found is ABSENT else found
        found = [UNKNOWN]
        for option in options(shadow):
            if type(option) is Holder:
                self.contents.escape(option)
            elif option is UNKNOWN:
                found += self._read_loose(name)
            else:
                found.append(self.read(option, name))
        return any_of(found)

    def _read_loose(self, name: str) -> list[Any]:
        """A large model may have let all of its modules loose, so each is read only once."""
        contents = self.contents
        known = [] if self.guards.has_written() else self._of_loose.setdefault(name, [])
        new = list(itertools.islice(contents.loose_outside.values(), len(known), None))
        known += [self.read(value, name) for value in new]
        others = [*contents.loose_own.values()]
        others += () if name in _COMMON else contents.loose_tensors.values()
        return [*known, *(self.read(value, name) for value in others)]

    def _read(self, value: Any, name: str) -> Any:
        cls = type(value)
        if cls is super:
            return self.from_super(value.__thisclass__, value.__self__, name)
        if cls in weakref.ProxyTypes:
            raise Refusal("it reads an attribute through a weak proxy")
        if has_python_method(value, "__getattribute__"):
            return RETURNED
        if _is_entry_method(value, "__getattribute__", "__getitem__", "get"):
            return self._entry(value, name)
        found = self.plain(value, name)
        if found is not ABSENT:
            return found
        if cls is types.MethodType:
            return self._read(self.contents.field(value, "__func__"), name)
        lazy = self.of_class(cls, "__getattr__")
        if _is_entry_method(value, "__getattr__", "__getitem__", "get"):
            return self._entry(value, name)
        if lazy is ABSENT and is_a(value, types.ModuleType):
            lazy = self.contents.entry(self.table(value), "__getattr__")
        if lazy is not ABSENT and not is_a(lazy, (types.FunctionType, _C._Dispatcher)):
            raise Refusal(f"it uses {name_of(value)}, whose __getattr__ cannot be followed")
        return ABSENT if lazy is ABSENT else RETURNED

    def _entry(self, table: Any, name: str) -> Any:
        """For one that is missing, `get` and `__missing__` give something."""
        found = self.contents.entry(table, name)
        return UNKNOWN if found is ABSENT else found

    def plain(self, value: Any, name: str) -> Any:
        """object.__getattribute__, or type's."""
        cls = type(value)
        shared = self.of_class(cls, name)
        is_data = any(inherited(type(shared), n) is not ABSENT for n in ("__set__", "__delete__"))
        if is_data and inherited(type(shared), "__get__") is not ABSENT:
            return self._bound(shared, value, cls, name)
        if is_a(value, type):
            if (own := self.of_class(value, name)) is not ABSENT:
                return self._bound(own, ABSENT, value, name)
        elif not (is_a(value, Tensor) and shared is not ABSENT and name in _COMMON):
            table = self.table(value)
            if table is not ABSENT and (own := self.contents.entry(table, name)) is not ABSENT:
                return own
        return shared if shared is ABSENT else self._bound(shared, value, cls, name)

    def from_super(self, after: Any, value: Any, name: str) -> Any:
        if not is_known(after) or not is_known(value):
            raise Refusal("it calls super() with arguments that cannot be followed")
        is_class = is_a(value, type) and after in value.__mro__
        cls = value if is_class else type(value)
        shared = self.of_class(cls, name, after) if after in cls.__mro__ else ABSENT
        if shared is ABSENT:
            return UNKNOWN
        return self._bound(shared, ABSENT if is_class else value, cls, name)

    def _bound(self, member: Any, value: Any, cls: type, name: str) -> Any:
        """What a class's member gives for `value`, or with ABSENT for the class."""
        kind = type(member)
        if inherited(kind, "__get__") is ABSENT:
            return member
        if has_python_method(member, "__get__"):
            return RETURNED
        if kind in (staticmethod, classmethod):
            function = self.contents.function(member.__func__)
            return function if kind is staticmethod else types.MethodType(function, cls)
        if kind is types.ClassMethodDescriptorType:
            return member.__get__(None, cls)
        if value is ABSENT:
            return member
        if is_a(member, property):
            if type(member.fget) is types.FunctionType:
                self.contents.function(member.fget)
                return RETURNED
            if not is_a(value, Tensor):
                raise Refusal(f"it reads the native property {cls.__name__}.{name}")
            return UNKNOWN
        if is_a(member, (types.MethodDescriptorType, types.WrapperDescriptorType)):
            return member.__get__(value, cls) if value is not None else UNKNOWN
        if is_a(member, (types.FunctionType, OVERRIDABLE, _C._Dispatcher, *NATIVE_FUNCTIONS)):
            return types.MethodType(member, value)
        if callable(member):
            return member.__get__(value, cls)
        return self._stored(value, name)

    def _stored(self, value: Any, name: str) -> Any:
        """A slot, or what a native class computes."""
        if name == "__class__":
            return type(value)
        if name == "__dict__":
            return self.table(value)
        if has_python_method(value, "__getattribute__"):
            raise Refusal(f"it reads a slot of a {type(value).__name__} past __getattribute__")
        if self.kind(value) is Kind.FOREIGN:
            self.contents.escape(value)
            return _C._follow(Step.ATTRIBUTE, value, name)
        return self.contents.field(value, name)

    def write(self, shadow: Any, name: str, *new: Any) -> None:
        """Assigns, or without a new value deletes."""
        for option in options(shadow):
            owners = [option]
            if option is UNKNOWN:
                if name not in _COMMON:
                    raise Refusal(f"it assigns to .{name} of an object that cannot be followed")
                self.contents.escape(*new)
                owners = list(self.contents.loose_outside.values())
            hook = "__setattr__" if new else "__delattr__"
            for value in filter(is_known, owners):
                if _is_entry_method(value, hook, "__setitem__", "__delitem__", "pop"):
                    self.contents.store(value, name, *new)
                elif not has_python_method(value, hook):
                    self.write_plainly(value, name, *new)

    def write_plainly(self, value: Any, name: str, *new: Any) -> None:
        """object.__setattr__, or type's."""
        member = self.of_class(type(value), name)
        method = "__set__" if new else "__delete__"
        if inherited(type(member), method) is ABSENT:
            if is_a(value, Tensor):
                self.contents.loose_tensors[id(value)] = value
            if (table := self.table(value)) is not ABSENT:
                self.contents.store(table, name, *new)
        elif is_a(member, property):
            setter = member.fset if new else member.fdel
            if type(setter) is types.FunctionType:
                self.contents.function(setter)
            elif not is_a(value, Tensor):
                raise Refusal(f"it assigns to the native property {type(value).__name__}.{name}")
        elif is_native(type(member)):
            self.guards.before_write(value)
            self.contents.overwrite(self.contents.field(value, name))
