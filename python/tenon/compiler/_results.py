"""A function's result, as its tensors and a program that makes the rest anew for each call."""

import enum
import types
from collections import deque
from typing import Any

from tenon import _C, Tensor
from tenon.compiler._contents import Contents, listed
from tenon.compiler._guards import Guard, Step
from tenon.compiler._kinds import (
    ABSENT,
    Kind,
    Refusal,
    container_base,
    is_a,
    is_native,
    is_value,
)


class _Make(enum.IntEnum):
    """ResultStep, in bindings/guards.hpp."""

    TENSOR, CONSTANT, GUARDED, TUPLE, LIST, DICT, CALL = range(7)


def _instance(cls: Any, base: Any, entries: Any, own: dict[str, Any], slots: dict[Any, Any]) -> Any:
    """As it was when the function returned it. No method of the class's own runs again."""
    made = base.__new__(cls, entries) if base in (tuple, frozenset) else base.__new__(cls)
    if issubclass(base, dict):
        for key, value in entries.items():
            base.__setitem__(made, key, value)
    elif base in (list, set):
        base.__init__(made, entries)
    if own:
        _C._follow(Step.NAMES, made, None).update(own)
    for slot, value in slots.items():
        slot.__set__(made, value)
    return made


class Results:
    def __init__(self, contents: Contents, result: object) -> None:
        """Raises Refusal."""
        self._contents, self._guards = contents, contents.guards
        self.tensors: list[Tensor] = []
        self._makers: list[tuple[_Make, Any, tuple[int | Guard, ...]]] = []
        # None while its parts are being added.
        self._numbers: dict[int, int | None] = {}
        try:
            self._add(result)
        except RecursionError:
            raise Refusal("its result is nested too deeply") from None

    def rows(self) -> tuple[Any, ...]:
        """As _C._CacheEntry takes them, once the guards have their numbers."""
        return tuple(
            (int(step), operand, tuple(x.number if isinstance(x, Guard) else x for x in parts))
            for step, operand, parts in self._makers
        )

    def _emit(self, step: _Make, operand: Any = None, *parts: int | Guard) -> int:
        self._makers.append((step, operand, parts))
        return len(self._makers) - 1

    def _add(self, value: Any) -> int:
        if self._guards.kind(value) is Kind.VALUE:
            return self._emit(_Make.CONSTANT, value)
        if id(value) not in self._numbers:
            self._numbers[id(value)] = None
            self._numbers[id(value)] = self._make(value)
        number = self._numbers[id(value)]
        if number is None:
            raise Refusal("its result holds itself")
        return number

    def _table(self, pairs: Any) -> int:
        return self._emit(_Make.DICT, None, *(self._add(x) for pair in pairs for x in pair))

    def _make(self, value: Any) -> int:
        kind, cls, is_outside = (
            self._guards.kind(value),
            type(value),
            self._guards.is_outside(value),
        )
        if kind is Kind.TENSOR:
            if not is_outside and (cls is not Tensor or vars(value)):
                raise Refusal(f"it returns a {cls.__name__} that is more than its elements")
            self.tensors.append(value)
            return self._emit(_Make.TENSOR, None, len(self.tensors) - 1)
        if kind is Kind.CONSTANT:
            return self._emit(_Make.CONSTANT, value)
        if is_outside and not is_a(value, tuple):
            return self._emit(_Make.GUARDED, None, self._guards.paths(value)[0])
        if cls in (tuple, list):
            entries = self._contents.keys(value)
            if is_value(value):
                self._contents.escape(value)
                return self._emit(_Make.CONSTANT, value)
            step = _Make.TUPLE if cls is tuple else _Make.LIST
            return self._emit(step, None, *map(self._add, entries))
        if cls is dict:
            return self._table(value.items())
        if cls is slice:
            return self._emit(_Make.CALL, slice, *map(self._add, value.__reduce__()[1]))
        return self._make_instance(value, kind)

    def _make_instance(self, value: Any, kind: Kind) -> int:
        cls = type(value)
        base = next(filter(is_native, cls.__mro__))
        known: tuple[type, ...] = (object, types.SimpleNamespace)
        if kind is Kind.CONTAINER and container_base(value) is not deque:
            known += (container_base(value), *([base] if base.__module__ == "collections" else []))
        if base not in known:
            raise Refusal(f"it returns a {cls.__name__}, which cannot be made again")
        if is_a(value, dict):
            entries = self._table((key, dict.__getitem__(value, key)) for key in listed(value))
        else:
            held = self._contents.keys(value) if kind is Kind.CONTAINER else ()
            entries = self._emit(_Make.TUPLE, None, *map(self._add, held))
        own = _C._follow(Step.NAMES, value, None) if cls.__dictoffset__ else {}
        slots = [
            (member, self._contents.field(value, name))
            for owner in cls.__mro__
            for name, member in owner.__dict__.items()
            if type(member) is types.MemberDescriptorType and name != "__dict__"
        ]
        return self._emit(
            _Make.CALL,
            _instance,
            self._emit(_Make.CONSTANT, cls),
            self._emit(_Make.CONSTANT, base),
            entries,
            self._table(own.items()),
            self._table(pair for pair in slots if pair[1] is not ABSENT),
        )
