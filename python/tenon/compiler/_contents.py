"""Reading and writing containers: each use guards what it reveals, and no more."""

import functools
import gc
import types
from collections import Counter, defaultdict, deque
from typing import Any

from tenon import _C
from tenon.compiler import _purity
from tenon.compiler._guards import Guard, Guards, Step
from tenon.compiler._kinds import (
    ABSENT,
    CACHED,
    NATIVE_FUNCTIONS,
    OVERRIDABLE,
    SCALARS,
    TENON_CONSTANTS,
    Kind,
    Refusal,
    container_base,
    has_python_method,
    is_a,
    is_bound_native,
    is_native,
    is_numpy,
    is_value,
    name_of,
    refuse_borrowed_methods,
)
from tenon.compiler._shadows import (
    RETURNED,
    UNKNOWN,
    AnyOf,
    Holder,
    Marker,
    any_of,
    holding,
    is_known,
    options,
)

MAX_ARRAY_BYTES = 1 << 16
# Iterators that give the entries of one container, by their class's name.
_OVER_KEYS = frozenset(
    {"list_iterator", "list_reverseiterator", "tuple_iterator", "set_iterator", "range_iterator"}
    | {"dict_keys", "dict_keyiterator"}
)
_OVER_VALUES = frozenset({"dict_values", "dict_valueiterator"})
_OVER_ITEMS = frozenset({"dict_items", "dict_itemiterator"})
_PARTS = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinFunctionType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    types.SimpleNamespace: ("__dict__",),
    functools.partial: ("func", "args", "keywords"),
    deque: ("maxlen",),
    defaultdict: ("default_factory",),
    slice: ("start", "stop", "step"),
}


def listed(container: Any) -> tuple[Any, ...]:
    """Its entries, or a dict's keys, whatever a subclass overrides."""
    return tuple(container_base(container).__iter__(container))


def _values(table: Any) -> list[Any]:
    return list(dict.values(table))


def _is_plain_slice(key: object) -> bool:
    return type(key) is slice and is_value((key.start, key.stop, key.step))


class Contents:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.kind = guards.kind
        # What UNKNOWN may be or hold, by identity. All of their entries are guarded, and their
        # attributes are once one is read from UNKNOWN.
        self.loose_outside: dict[int, Any] = {}
        self.loose_own: dict[int, Any] = {}
        self.loose_tensors: dict[int, Any] = {}
        self._loose_containers: dict[int, Any] = {}
        # The code of functions that the run has made.
        self.own_code: set[int] = set()
        self._yields: dict[int, AnyOf] = {}
        # By code: how many generators that have a shadow are yet to start.
        self._unstarted: Counter[int] = Counter()

    # Generators

    def yields(self, code: types.CodeType) -> AnyOf:
        """What the generators with this code give, so far."""
        return self._yields.setdefault(id(code), AnyOf([UNKNOWN]))

    def new_generator(self, code: types.CodeType) -> Holder:
        self._unstarted[id(code)] += 1
        return Holder(self.yields(code))

    def generator_starts(self, code: types.CodeType) -> None:
        """One without a shadow is UNKNOWN, so what it gives has to escape."""
        if self._unstarted[id(code)] == 0:
            self.escape(self.yields(code))
        else:
            self._unstarted[id(code)] -= 1

    def settle_generators(self) -> None:
        """At the end. One without a shadow may have started in place of one that never did."""
        self.escape(*(self._yields[code] for code in +self._unstarted))

    def yielded(self, code: types.CodeType, value: object) -> None:
        given = self.yields(code)
        if given.has_escaped or self.kind(value) in (Kind.VALUE, Kind.TENSOR):
            self.escape(value)
        else:
            given.options.append(value)

    # Functions and their like

    def field(self, value: Any, name: str) -> Any:
        """An attribute that a native class keeps."""
        found = [self.guards.read(p, Step.ATTRIBUTE, name) for p in tuple(self.guards.paths(value))]
        return found[0] if found else _C._follow(Step.ATTRIBUTE, value, name)

    def function(self, function: Any) -> Any:
        """One that no path has led to, and that the run has not made, is the same in each call."""
        is_own = type(function) is types.FunctionType and id(function.__code__) in self.own_code
        if function is not None and not is_own:
            self.guards.constant(function, name_of(function))
        return function

    # Whole containers

    def length(self, container: Any) -> int:
        measure = container_base(container).__len__
        self.guards.derive(container, len if is_native(type(container)) else measure, "len({})")
        return int(measure(container))

    def keys(self, container: Any) -> tuple[Any, ...]:
        """What iteration gives."""
        entries = listed(container)
        if not self.guards.is_outside(container):
            return entries
        are_scalars = all(type(entry) in SCALARS for entry in entries)
        if are_scalars and type(container) is tuple:
            self.guards.by_value(container)
        elif are_scalars or not is_a(container, (list, tuple)):
            lister = tuple if is_native(type(container)) else listed
            for listing in self.guards.derive(container, lister, "tuple({})"):
                self.keys(listing)
        else:
            for index in range(self.length(container)):
                self._read(container, index)
        return entries

    def values(self, table: Any) -> list[Any]:
        if self.guards.is_outside(table):
            for key in self.keys(table):
                if self._is_usable(key):
                    self._read(table, key)
        return _values(table)

    def everything(self, container: Any) -> list[Any]:
        """One level of it."""
        return [*self.keys(container), *(self.values(container) if is_a(container, dict) else ())]

    def entries(self, shadow: Any, with_values: bool = False) -> Any:
        """Any of what iterating over it gives, and if so asked of a dict's values."""
        found = [self._entries(option, with_values) for option in options(shadow)]
        return found[0] if len(found) == 1 else any_of(found)

    def _entries(self, value: Any, with_values: bool) -> Any:
        if not is_known(value):
            return value.entry if type(value) is Holder else UNKNOWN
        kind, is_own = self.kind(value), not self.guards.is_outside(value)
        if kind is Kind.CONTAINER:
            if is_own and type(value) is list:
                # The loop may append to it.
                return AnyOf(value)
            if is_a(value, dict) and with_values:
                return AnyOf([UNKNOWN, *self.everything(value)])
            if not has_python_method(value, "__iter__"):
                return any_of(self.keys(value))
        if kind is Kind.FOREIGN and is_own:
            return self._given_by(value)
        if kind in (Kind.FOREIGN, Kind.CONTAINER):
            self.escape(value)
        return UNKNOWN

    def _given_by(self, iterator: Any) -> Any:
        """Its containers were guarded when the function made it."""
        cls = type(iterator)
        if cls is types.GeneratorType:
            return self.yields(iterator.gi_code)
        held, name = gc.get_referents(iterator), cls.__name__ if is_native(cls) else ""
        if cls in (enumerate, zip):
            inner = [x for part in held for x in (part if type(part) is tuple else [part])]
            own = [x for x in inner if not self.guards.is_outside(x)]
            return holding(
                [UNKNOWN, *(self._given_by(x) for x in own if self.kind(x) is Kind.FOREIGN)]
            )
        tables = [part for part in held if is_a(part, dict)]
        if name in _OVER_KEYS:
            containers = (part for part in held if self.kind(part) is Kind.CONTAINER)
            return any_of(AnyOf(c if type(c) is list else list(listed(c))) for c in containers)
        if name in _OVER_VALUES:
            return any_of(value for table in tables for value in _values(table))
        if name in _OVER_ITEMS:
            return holding(x for table in tables for x in (*listed(table), *_values(table)))
        self.escape(iterator)
        return UNKNOWN

    def measure(self, shadow: Any, only_truth: bool = False) -> Any:
        """len(), or whether it is true."""
        length: Any = UNKNOWN
        for option in filter(is_known, options(shadow)):
            kind = self.kind(option)
            if kind is Kind.CONTAINER and only_truth and is_native(type(option)):
                self.guards.derive(option, bool, "bool({})")
            elif kind is Kind.CONTAINER and not has_python_method(option, "__len__"):
                length = self.length(option)
            elif kind is Kind.FOREIGN and any(hasattr(option, n) for n in ("__len__", "__bool__")):
                self.escape(option)
        return length if is_known(shadow) else UNKNOWN

    # Single entries

    def _is_usable(self, key: Any) -> bool:
        """Whether a guard can look this key up."""
        if type(key) in SCALARS:
            return True
        self.escape(key)
        return is_value(key) or (is_known(key) and bool(self.guards.paths(key)))

    def _read(self, container: Any, key: Any, only_presence: bool = False) -> Any:
        by: Guard | None = None if is_value(key) else self.guards.paths(key)[0]
        found = [
            self.guards.read(path, Step.ITEM, None if by else key, None, by, only_presence)
            for path in tuple(self.guards.paths(container))
        ]
        return found[0] if found else _C._follow(Step.ITEM, container, key)

    def entry(self, container: Any, key: Any) -> Any:
        """What the container's built-in class finds there. It may be ABSENT."""
        if is_a(container, dict):
            if self._is_usable(key):
                return self._read(container, key)
            return AnyOf([UNKNOWN, *self.values(container)])
        if type(key) is int and is_a(container, (list, tuple)):
            return self._read(container, key)
        self.escape(key)
        if _is_plain_slice(key) and is_a(container, (list, tuple)):
            indices = range(self.length(container))[key]
            part = [self._read(container, index) for index in indices]
            return tuple(part) if is_a(container, tuple) else holding(part)
        entry = AnyOf(list(self.keys(container)))
        return AnyOf([entry, Holder(entry)])

    def subscript(self, shadow: Any, key: Any) -> Any:
        if type(shadow) is AnyOf:
            return any_of([self.subscript(option, key) for option in options(shadow)])
        if is_known(shadow) and has_python_method(shadow, "__getitem__"):
            return RETURNED
        if is_known(shadow) and self.kind(shadow) is Kind.CONTAINER:
            found = self.entry(shadow, key)
            return UNKNOWN if found is ABSENT else found
        self.escape(key)
        if type(shadow) is Holder:
            return shadow.entry if type(key) in SCALARS else AnyOf([shadow.entry, shadow])
        self.escape(shadow)
        return UNKNOWN

    def contains(self, container: Any, key: Any) -> None:
        """As the container's built-in class looks."""
        if not is_a(container, (dict, set, frozenset)):
            self.escape(container, key)
        elif self._is_usable(key):
            self._read(container, key, only_presence=True)
        else:
            self.escape(*self.keys(container))

    def overwrite(self, old: object) -> None:
        """Nothing guards that two tuples are one object, so the same tuple has to be equal."""
        if is_a(old, tuple):
            self.escape(old)

    def store(self, container: Any, key: Any, *values: Any) -> None:
        """Guards what is there before, so that a change shows at the end of the run."""
        self.escape(key)
        self.guards.before_write(container)
        if self.guards.is_outside(container):
            if values and (type(key) is int or is_a(container, dict)) and self._is_usable(key):
                self.overwrite(self.entry(container, key))
            else:
                self.escape(container)
        self.add(container, *values)

    def add(self, container: Any, *values: Any) -> None:
        if id(container) in self._loose_containers:
            self.escape(*values)

    # What cannot be followed

    def escape(self, *shadows: Any) -> None:
        """Native code gets them, and may read any entry at any depth."""
        pending, seen = list(shadows), {}
        while pending:
            value = pending.pop()
            cls = type(value)
            if cls in SCALARS or cls is Marker or id(value) in seen:
                continue
            seen[id(value)] = value
            if cls is AnyOf:
                value.has_escaped = True
                pending += value.options
            elif cls is Holder:
                pending.append(value.entry)
            else:
                pending += self._let_loose(value)

    def _let_loose(self, value: Any) -> list[Any]:
        """Returns what it holds."""
        kind, cls, is_outside = self.kind(value), type(value), self.guards.is_outside(value)
        if kind is Kind.TENSOR:
            if is_outside:
                self.loose_tensors[id(value)] = value
            return []
        if kind is Kind.VALUE or issubclass(cls, TENON_CONSTANTS):
            return []
        if is_a(value, NATIVE_FUNCTIONS) or (is_a(value, type) and is_native(value)):
            if value is not _C.TensorBase and not _purity.is_pure(value):
                raise Refusal(f"it hands {_purity.described(value)} to native code")
            if not is_bound_native(value):
                return []
        if kind is Kind.FOREIGN:
            return self._let_foreign_loose(value, is_outside)
        if kind is not Kind.CONTAINER:
            self.guards.compared(value)
        if kind is not Kind.CONTAINER or not is_native(cls):
            pool = self.loose_outside if self.guards.paths(value) else self.loose_own
            pool[id(value)] = value
        if kind is Kind.CONTAINER:
            self._loose_containers[id(value)] = value
            held = self.everything(value)
            return [*held, *self._parts(value)]
        if cls is types.FunctionType:
            self.function(value)
        if cls is CACHED:
            raise Refusal(f"it hands the cached {name_of(value)} to native code")
        if cls is OVERRIDABLE:
            return [self.function(value.__wrapped__)]
        if issubclass(cls, _C._Dispatcher):
            return [self.field(value, "__wrapped__")]
        return self._parts(value)

    def _parts(self, value: Any) -> list[Any]:
        """What its native classes hold, beside entries."""
        return [self.field(value, name) for c in type(value).__mro__ for name in _PARTS.get(c, ())]

    def _let_foreign_loose(self, value: Any, is_outside: bool) -> list[Any]:
        refuse_borrowed_methods(type(value))
        is_array = is_numpy(value, "ndarray") and not value.dtype.hasobject
        if is_outside and is_array and value.nbytes <= MAX_ARRAY_BYTES:
            self.guards.array(value)
            return []
        if is_outside:
            path = self.guards.paths(value)[0].path()
            raise Refusal(f"it uses `{path}`, a {type(value).__name__}, which cannot be guarded")
        if type(value) is types.GeneratorType:
            return [self.yields(value.gi_code)]
        if is_a(value, BaseException):
            self.loose_own[id(value)] = value
            return list(value.args)
        if is_a(value, (types.FrameType, types.TracebackType)):
            raise Refusal("it looks at the interpreter's frames")
        return [part for part in gc.get_referents(value) if part is not type(value)]
