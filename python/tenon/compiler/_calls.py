"""Calls. A Python function is followed in its own frame. Native code has a model, or is pure and
may read all of its arguments, or is refused."""

import functools
import threading
import types
from typing import Any, cast

from tenon import _C
from tenon.compiler import _purity
from tenon.compiler._attributes import Attributes
from tenon.compiler._guards import Step
from tenon.compiler._kinds import (
    ABSENT,
    CACHED,
    OVERRIDABLE,
    Kind,
    Refusal,
    has_python_method,
    inherited,
    is_a,
    is_bound_native,
    is_native,
    is_value,
    name_of,
    refuse_borrowed_methods,
)
from tenon.compiler._natives import NO_MODEL, TAKE_KEYWORDS, Natives, check_format
from tenon.compiler._shadows import UNKNOWN, ReturnedBy, holding

GENERATOR, _ASYNCHRONOUS = 0x20, 0x80 | 0x200
_READING_METHODS = ("index", "count", "copy", "__eq__", "__ne__", "__repr__")


class Arguments:
    """Shadows. `unplaced` stands for any that came by a star, and `named` for any keyword's."""

    __slots__ = ("named", "positional", "unplaced")

    def __init__(self, positional: list[Any], named: list[Any], unplaced: list[Any]) -> None:
        self.positional, self.named, self.unplaced = positional, named, unplaced

    def all(self) -> list[Any]:
        return [*self.positional, *self.named, *self.unplaced]


class Construction:
    """The result of calling a class: the object that its Python methods are then seen with."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


class CacheLookup:
    """The result of calling a functools.cache, which is known once that has not missed."""

    def __init__(self, call: "functools.partial[Any]") -> None:
        self.call, self.cache = call, cast(Any, call.func)
        self.misses = self.cache.cache_info().misses


class Calls:
    def __init__(self, attributes: Attributes) -> None:
        self.attributes, self.contents = attributes, attributes.contents
        self.guards, self._natives = attributes.guards, Natives(attributes)
        self._lookups: dict[Any, functools.partial[Any]] = {}

    def call(self, callee: Any, args: Arguments, in_library: bool) -> Any:
        """Before it runs. Returns the result's shadow."""
        callee = self._unwrapped(callee, args)
        if type(callee) is types.FunctionType:
            self.contents.function(callee)
            code = callee.__code__
            if code.co_flags & _ASYNCHRONOUS:
                raise Refusal(f"it calls {name_of(callee)}, which is asynchronous")
            is_generator = code.co_flags & GENERATOR
            return self.contents.new_generator(code) if is_generator else ReturnedBy(code)
        if type(callee) is CACHED:
            return self._look_up(callee, args)
        if is_a(callee, type) and not is_native(callee):
            return self._construct(callee, args)
        return self._call_native(callee, args, in_library)

    def _unwrapped(self, callee: Any, args: Arguments) -> Any:
        """What runs in the end. It adds the arguments that are bound on the way."""
        field = self.contents.field
        while True:
            cls = type(callee)
            if cls is types.MethodType:
                args.positional.insert(0, field(callee, "__self__"))
                callee = field(callee, "__func__")
            elif is_bound_native(callee):
                owner = field(callee, "__self__")
                args.positional.insert(0, owner)
                return self._unbound(callee, owner, field(callee, "__name__"))
            elif issubclass(cls, _C._Dispatcher):
                callee = field(callee, "__wrapped__")
            elif cls in (OVERRIDABLE, staticmethod):
                callee = self.contents.function(callee.__wrapped__)
            elif has_python_method(callee, "__call__"):
                args.positional.insert(0, callee)
                callee = self.attributes.of_class(cls, "__call__")
            elif issubclass(cls, functools.partial):
                args.positional[:0] = self.contents.keys(field(callee, "args"))
                args.named += self.contents.values(field(callee, "keywords"))
                callee = field(callee, "func")
            elif cls.__name__ == "nb_bound_method":
                args.positional.insert(0, field(callee, "__self__"))
                return field(callee, "__func__")
            else:
                return callee

    @staticmethod
    def _unbound(method: Any, owner: Any, name: str) -> Any:
        """Through super() it may be one that the owner's class overrides."""
        for cls in type(owner).__mro__:
            if is_native(cls) and name in cls.__dict__:
                return cls.__dict__[name]
        return method

    def _construct(self, cls: type, args: Arguments) -> Any:
        refuse_borrowed_methods(cls)
        for name in ("__new__", "__init__"):
            method = self.attributes.of_class(cls, name)
            method = getattr(method, "__func__", method)
            if type(method) is types.FunctionType:
                self.contents.function(method)
            elif method is not inherited(object, name):
                self._call_native(next(filter(is_native, cls.__mro__)), args, False, models=False)
        return Construction(cls)

    def _look_up(self, cache: Any, args: Arguments) -> Any:
        given = args.positional
        is_fixed = all(is_value(x) or self.guards.kind(x) is Kind.CONSTANT for x in given)
        if args.named or args.unplaced or not is_fixed:
            raise Refusal(
                f"it calls the cached {name_of(cache)} with arguments that cannot be followed. "
                "Pass plain values from variables, by position"
            )
        self.contents.escape(*given)
        key = (cache, *given, *map(type, given))
        return CacheLookup(self._lookups.setdefault(key, functools.partial(cache, *given)))

    def cached(self, lookup: CacheLookup) -> Any:
        name = name_of(lookup.cache)
        if lookup.cache.cache_info().misses != lookup.misses:
            raise Refusal(f"it fills the cache of {name}", passes=True)
        found = self.guards.read(None, Step.CALL, lookup.call, f"{name}(...)")
        return UNKNOWN if found is ABSENT else found

    def _call_native(
        self, callee: Any, args: Arguments, in_library: bool, models: bool = True
    ) -> Any:
        contents = self.contents
        if any(callee is setting for setting in _purity.SETTINGS):
            return self.guards.read(None, Step.CALL, callee, f"{_purity.described(callee)}()")
        if callee is str.format:
            check_format(next(iter(args.positional), None))
        if models and callee is functools.partial:
            return holding(args.all())
        takes_keywords = any(callee is function for function in TAKE_KEYWORDS)
        if models and not args.unplaced and (takes_keywords or not args.named):
            result = self._natives.call(callee, args.positional)
            if result is not NO_MODEL:
                contents.escape(*args.named)
                return result
        if callee is _C._give_up_capture and type(args.positional[0]) is str:
            raise Refusal(args.positional[0])
        if in_library and (callee is id or callee is threading.get_ident):
            # Tenon's own code only tells objects and threads apart by these.
            contents.escape(*args.all())
            return UNKNOWN
        if not callable(callee):
            return UNKNOWN
        if not _purity.is_pure(callee):
            raise Refusal(f"it calls {_purity.described(callee)}")
        if args.positional and hasattr(callee, "__objclass__"):
            self._note_change(args.positional[0], callee.__name__)
        # An object that is called has its own state, as an itemgetter has.
        is_object = self.guards.kind(callee) is Kind.FOREIGN and not self._is_function(callee)
        contents.escape(*args.all(), *([callee] if is_object else []))
        return UNKNOWN

    @staticmethod
    def _is_function(callee: Any) -> bool:
        """Such as NumPy's, and a vendor's op."""
        return type(callee).__module__.partition(".")[0] in ("numpy", "tenon")

    def _note_change(self, owner: Any, method: str) -> None:
        if self.guards.kind(owner) is Kind.CONTAINER and method not in _READING_METHODS:
            self.guards.before_write(owner)
