"""The guards of one recording: a tree of paths to the objects from outside that the function read.

An object that no path leads to was made by the function, and needs no guard.
"""

import enum
import operator
import types
from collections.abc import Callable
from typing import Any

from tenon import _C, Tensor
from tenon.compiler._kinds import (
    ABSENT,
    SCALARS,
    TENON_CONSTANTS,
    Kind,
    Kinds,
    Refusal,
    is_a,
    is_numpy,
    is_value,
    name_of,
)

# Beyond this, checking would take longer than most graphs save.
MAX_GUARDS = 200_000
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_IS_LEAF = "{}.is_leaf", operator.attrgetter("is_leaf")
TENSOR_FACTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "is_leaf": _IS_LEAF,
    "grad_fn": _IS_LEAF,
    "is_pinned": ("{}.is_pinned()", Tensor.is_pinned),
    "storage_offset": ("{}.storage_offset()", Tensor.storage_offset),
}


class Step(enum.IntEnum):
    """GuardStep, in bindings/guards.hpp."""

    ARGUMENT, CONSTANT, ITEM, ATTRIBUTE, NAMES, CALL = range(6)


class Check(enum.IntEnum):
    """GuardCheck, in bindings/guards.hpp."""

    PRESENT, ABSENT, IDENTICAL, TYPE, EQUAL, SAME = range(6)


def _shown(value: Any) -> str:
    if is_value(value) or is_a(value, (*TENON_CONSTANTS[:2], enum.Enum)):
        text = repr(value)
        return text if len(text) <= 60 else f"{text[:57]}..."
    if is_a(value, (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)):
        return name_of(value)
    return f"a {type(value).__name__}"


def _array_bytes(array: Any) -> tuple[Any, ...]:
    return array.dtype.str, array.shape, array.strides, array.tobytes()


class Guard:
    """One object, as a step from that of another guard, and what is checked of it."""

    def __init__(
        self, step: Step, base: "Guard | None", operand: Any, key: "Guard | None" = None
    ) -> None:
        self.step, self.base, self.operand, self.key = step, base, operand, key
        self.check = Check.PRESENT
        self.expected: Any = None
        # What the recorded run found first. It is dropped when that ends.
        self.value: Any = ABSENT
        # The name of a root or a variable, or for a call a text around its argument's path.
        self.label: str | None = None
        # Whether the path starts at an argument.
        self.is_given: bool = base is not None and base.is_given
        self.number = -1

    def follow(self) -> Any:
        """The object as it is now."""
        base = ABSENT if self.base is None else self.base.value
        return _C._follow(self.step, base, self.operand if self.key is None else self.key.value)

    def _prefix(self) -> str | None:
        """If the object is a table of attributes: what a path has before their names."""
        is_table = self.step is Step.ATTRIBUTE and self.operand == "__dict__"
        if (self.step is Step.NAMES or is_table) and self.base is not None:
            return f"{self.base.path()}."
        if self.step is Step.CONSTANT and (not self.label or self.label.endswith(".")):
            return self.label
        if self.step is Step.ITEM and self.base is not None and self.operand in _MODULE_TABLES:
            return self.base._prefix()
        return None

    def path(self) -> str:
        if self.base is None or (self.label is not None and self.step is not Step.CALL):
            return (self.label or "globals()").removesuffix(".")
        if self.step is Step.ITEM and self.key is not None:
            return f"{self.base.path()}[{self.key.path()}]"
        if self.step is Step.ITEM:
            prefix = self.base._prefix() if type(self.operand) is str else None
            if prefix is None:
                return f"{self.base.path()}[{self.operand!r}]"
            return f"{prefix}{self.operand}"
        if self.step is Step.CALL:
            return (self.label or "{}").replace("{}", self.base.path())
        return f"{self.base.path()}.{'__dict__' if self.step is Step.NAMES else self.operand}"

    def subject(self) -> str:
        """The path of the object that it tells about."""
        base = self.base
        return base.subject() if base is not None and self.step is Step.CALL else self.path()

    def failure(self, found: Any) -> str:
        """Why it does not hold of `found`."""
        path = f"`{self.path()}`"
        if found is ABSENT:
            return f"{path} no longer exists"
        if self.check is Check.ABSENT:
            return f"{path} now exists"
        if self.check is Check.SAME:
            return f"{path} is no longer the same object as `{self.expected.path()}`"
        if self.check is Check.TYPE:
            return f"{path} is {_shown(found)}, not a {self.expected.__name__}"
        now, before = _shown(found), _shown(self.expected)
        if now == before or self.operand is _array_bytes:
            return f"{path} has changed"
        return f"{path} is {now}, not {before}"


def _is_same(now: Any, before: Any) -> bool:
    if now is before:
        return True
    if type(now) is not type(before):
        return False
    if is_a(now, tuple):
        return len(now) == len(before) and all(map(_is_same, now, before))
    return type(now) in SCALARS and _C._is_same_value(now, before)


def _is_submodule(value: Any, guard: Guard) -> bool:
    if type(value) is not types.ModuleType or guard.base is None or guard.step is not Step.ITEM:
        return False
    table = guard.base.value
    return type(table) is dict and value.__name__ == f"{table.get('__name__')}.{guard.operand}"


class Guards:
    def __init__(self) -> None:
        self.kind = Kinds()
        self.inputs: list[Guard] = []
        # The functions from outside, by their code.
        self.functions: dict[int, list[types.FunctionType]] = {}
        # Set once the function has returned, while its backward pass is recorded.
        self.is_rehearsal = False
        # What the real backward pass of the recorded call will need as it is, by identity.
        self.saved: dict[int, Any] = {}
        # What it has asked of some tensor, and core does not guard.
        self.tensor_facts: set[str] = set()
        self._all: dict[Any, Guard] = {}
        # Several for a tuple or a tensor. Any other object's further paths are checked to be SAME.
        self._paths: dict[int, list[Guard]] = {}
        self._compared: set[Guard] = set()
        self._written: set[type] = set()

    def paths(self, value: object) -> list[Guard]:
        """The guards of an object. It has none if the function made it."""
        found = self._paths.get(id(value))
        if found is None and self.kind(value) is Kind.CONSTANT:
            return [self.constant(value, name_of(value))]
        return found or []

    def is_outside(self, value: object) -> bool:
        return id(value) in self._paths

    def argument(self, number: int, value: object, name: str) -> None:
        """Number -1 is the function."""
        guard = self._all[Step.ARGUMENT, number] = Guard(Step.ARGUMENT, None, number)
        guard.value, guard.label, guard.is_given = value, name, number >= 0
        self._check(guard)

    def constant(self, value: object, name: str) -> Guard:
        """A root that all calls share. The name of a table of attributes is "" or ends in a dot."""
        if found := self._paths.get(id(value)):
            return found[0]
        guard = self._all[Step.CONSTANT, id(value)] = Guard(Step.CONSTANT, None, value)
        guard.value, guard.label = value, name
        guard.check, guard.expected = Check.IDENTICAL, value
        self._add_path(guard)
        return guard

    def read(
        self,
        base: Guard | None,
        step: Step,
        operand: Any = None,
        label: str | None = None,
        key: Guard | None = None,
        only_presence: bool = False,
    ) -> Any:
        """Guards an object, unless that was done. Returns what is there now, or ABSENT."""
        place = (base, step, key or (operand if step is Step.ITEM else id(operand)))
        if step is Step.ATTRIBUTE:
            place = (base, step, operand)
        guard = self._all.get(place)
        if guard is not None and (only_presence or guard.check is not Check.PRESENT):
            now = guard.follow()
            return guard.value if _is_same(now, guard.value) else now
        if len(self._all) >= MAX_GUARDS:
            raise Refusal(f"it reads more than {MAX_GUARDS} Python values")
        # A guard comes after all that it refers to.
        self._all.pop(place, None)
        guard = self._all[place] = Guard(step, base, operand, key)
        guard.value, guard.label = guard.follow(), label
        if guard.value is ABSENT:
            guard.check = Check.ABSENT
        elif not only_presence:
            self._check(guard)
        return guard.value

    def derive(self, value: object, function: Callable[[Any], Any], label: str) -> list[Any]:
        """Guards what `function` says of an object from outside, on each of its paths."""
        return [self.read(path, Step.CALL, function, label) for path in tuple(self.paths(value))]

    def by_value(self, value: tuple[Any, ...]) -> None:
        """Guards all of a tuple of scalars at once."""
        for path in self.paths(value):
            path.check, path.expected = Check.EQUAL, value

    def array(self, value: object) -> None:
        for state in self.derive(value, _array_bytes, "{}"):
            self.by_value(state)

    def compared(self, value: object) -> None:
        """Its identity may matter: objects that differ now have to differ in later calls."""
        if self.is_outside(value) and not is_a(value, (tuple, Tensor)):
            self._compared.add(self._paths[id(value)][0])

    def before_write(self, value: object) -> None:
        """What is written to it must not reach another object that later calls read."""
        if id(value) in self.saved:
            raise Refusal("its backward pass changes what its forward pass has left in ctx")
        if self.is_outside(value):
            if self.is_rehearsal:
                raise Refusal(f"its backward pass changes `{self.paths(value)[0].path()}`")
            self._written.add(type(value))

    def has_written(self) -> bool:
        return bool(self._written)

    def guard_tensor_facts(self) -> None:
        """Those of the function's own tensors follow from those of its inputs."""
        for name in sorted(self.tensor_facts):
            label, function = TENSOR_FACTS[name]
            for guard in self.inputs:
                self.read(guard, Step.CALL, function, label)

    def _add_path(self, guard: Guard) -> None:
        self._paths.setdefault(id(guard.value), []).append(guard)
        if type(guard.value) is types.FunctionType:
            self.functions.setdefault(id(guard.value.__code__), []).append(guard.value)

    def _check(self, guard: Guard) -> None:
        value = guard.value
        kind, cls = self.kind(value), type(value)
        if cls in SCALARS or (cls is tuple and not value):
            guard.check, guard.expected = Check.EQUAL, value
            return
        guard.check, guard.expected = Check.TYPE, cls
        if is_numpy(value, "generic"):
            self.by_value(self.read(guard, Step.CALL, _array_bytes))
            return
        if cls is not Tensor and _C._is_overriding_type(cls):
            raise Refusal(f"`{guard.path()}` is a {cls.__name__}, which has __tenon_function__")
        earlier = self._paths.get(id(value))
        # A function that is an argument or a closure may be made anew for each call.
        is_fixed = cls is types.FunctionType and not guard.is_given
        is_fixed = is_fixed and (value.__closure__ is None or guard.step is Step.ARGUMENT)
        # Core holds a tensor that only the backward pass reaches.
        if kind is Kind.CONSTANT or (kind is Kind.TENSOR and self.is_rehearsal and not earlier):
            is_fixed = True
        if kind is Kind.TENSOR and not is_fixed and not self.is_rehearsal:
            self.inputs.append(guard)
        elif earlier and kind is not Kind.CONSTANT and not is_a(value, tuple):
            guard.check, guard.expected = Check.SAME, earlier[0]
            return
        elif is_fixed:
            guard.check, guard.expected = Check.IDENTICAL, value
            if earlier:
                return
        self._add_path(guard)

    def check_unchanged(self) -> None:
        """Refuses if a guard's object is not what the run first found there."""
        for guard in self._all.values():
            now = guard.value if guard.step <= Step.CONSTANT else guard.follow()
            if guard.check is Check.ABSENT and _is_submodule(now, guard):
                # An import has put it there, for good.
                guard.check, guard.value, guard.expected = Check.IDENTICAL, now, now
            if now is ABSENT if guard.check is Check.PRESENT else not _is_same(now, guard.value):
                raise Refusal(f"it changes `{guard.subject()}`", passes=True)

    def finish(self) -> tuple[list[Guard], list[Guard]]:
        """Numbers the guards and drops their objects. Returns them, and those that must differ."""
        for first, *_ in self._paths.values():
            if type(first.value) in self._written:
                self._compared.add(first)
        guards = list(self._all.values())
        for number, guard in enumerate(guards):
            guard.number, guard.value = number, None
        self._paths.clear()
        self.functions.clear()
        # Two constants stay different by themselves.
        varies = any(guard.check is not Check.IDENTICAL for guard in self._compared)
        distinct = sorted(self._compared, key=lambda guard: guard.number)
        return guards, distinct if varies and len(distinct) > 1 else []


def guard_row(guard: Guard) -> tuple[Any, ...]:
    """As _C._CacheEntry takes it."""
    base = -1 if guard.base is None else guard.base.number
    return (
        int(guard.step),
        guard.operand if guard.step is Step.ARGUMENT else base,
        -1 if guard.key is None else guard.key.number,
        guard.operand,
        int(guard.check),
        guard.expected.number if guard.check is Check.SAME else guard.expected,
    )
