"""What the built-in functions and the containers' methods read, for those that read little."""

import contextlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from tenon.compiler._attributes import Attributes
from tenon.compiler._kinds import (
    ABSENT,
    CONTAINERS,
    SCALARS,
    Kind,
    Refusal,
    is_a,
)
from tenon.compiler._shadows import (
    UNKNOWN,
    AnyOf,
    Holder,
    any_of,
    holding,
    is_known,
    options,
)

# What a model gives for a call that it does not cover.
NO_MODEL = object()
_FOLDED = (str, int, abs, min, max, repr)
_ADDERS = ("append", "appendleft", "insert")


def folded(function: Callable[..., Any], *operands: Any) -> Any:
    """The result itself, where it may become a key or a name and is cheap to find again."""
    if operands and all(type(operand) in (int, str, bool) for operand in operands):
        with contextlib.suppress(Exception):
            result = function(*operands)
            return result if type(result) in SCALARS else UNKNOWN
    return UNKNOWN


def check_format(text: Any) -> None:
    """A field such as {0.scale} reads an attribute unseen."""
    parts = text.split("{")[1:] if type(text) is str else ["."]
    if any("." in part.partition("}")[0].partition(":")[0] for part in parts):
        raise Refusal("it may read attributes with str.format. Use an f-string")


class Natives:
    """Each model takes the shadows of the positional arguments, and gives that of the result."""

    def __init__(self, attributes: Attributes) -> None:
        self.attributes, self.contents = attributes, attributes.contents
        self.guards, self.kind = attributes.guards, attributes.kind

    def call(self, callee: Any, args: list[Any]) -> Any:
        owner, name = getattr(callee, "__objclass__", None), getattr(callee, "__name__", "")
        if model := _MODELS.get(id(callee)):
            return model(self, *args) if args else NO_MODEL
        if owner is str or any(callee is function for function in _FOLDED):
            result = folded(callee, *args)
            return NO_MODEL if result is UNKNOWN else result
        if owner is None or not args or not is_known(args[0]):
            return NO_MODEL
        if name in ("__getattribute__", "__setattr__", "__delattr__") and len(args) > 1:
            return self._plain_attribute(name, *args)
        if owner in (*CONTAINERS, defaultdict) and self.kind(args[0]) is Kind.CONTAINER:
            return self._method(name, *args)
        return NO_MODEL

    def _plain_attribute(self, method: str, value: Any, name: Any, *new: Any) -> Any:
        if type(name) is not str:
            return NO_MODEL
        if method != "__getattribute__":
            self.attributes.write_plainly(value, name, *new)
            return None
        found = self.attributes.plain(value, name)
        return UNKNOWN if found is ABSENT else found

    def _method(self, name: str, container: Any, *args: Any) -> Any:
        contents, is_own = self.contents, not self.guards.is_outside(container)
        is_table = is_a(container, dict)
        if name in ("pop", "setdefault") and is_table and args:
            if name == "pop":
                # Putting it back would change the order.
                contents.keys(container)
            contents.store(container, args[0], *args[1:2])
        if name in ("get", "pop", "setdefault") and is_table and args:
            found = contents.entry(container, args[0])
            default = args[1] if len(args) > 1 else None
            if found is ABSENT:
                return default
            return found if is_known(found) else AnyOf([found, default])
        match name, len(args):
            case "__getitem__", 1:
                found = contents.entry(container, args[0])
                return UNKNOWN if found is ABSENT else found
            case "__len__", 0:
                return contents.length(container)
            case "__contains__", 1:
                contents.contains(container, args[0])
            case "__setitem__", 2:
                contents.store(container, *args)
            case "keys" | "__iter__" | "__reversed__", 0:
                return holding(contents.keys(container))
            case "values", 0:
                return holding(contents.values(container))
            case "items", 0:
                return Holder(holding(contents.everything(container)))
            case "copy", 0 if type(container) in (dict, OrderedDict, list):
                return holding(contents.everything(container))
            case "pop" | "popleft", 0 if is_own:
                self.guards.before_write(container)
                return any_of(contents.keys(container))
            case _ if name in (*_ADDERS, "extend") or (name == "update" and is_table):
                added = args if name in _ADDERS else [self._merged(x, is_table) for x in args]
                self.guards.before_write(container)
                if not is_own and is_a(container, list):
                    contents.length(container)
                elif not is_own:
                    contents.escape(container)
                contents.add(container, *added)
            case _:
                return NO_MODEL
        return UNKNOWN

    def _merged(self, source: Any, into_table: bool) -> Any:
        """Any key or value that a list or a dict takes from `source`."""
        entry = self.contents.entries(source, with_values=into_table)
        if into_table and not is_a(source, dict):
            return any_of([entry, self.contents.entries(entry)])
        return entry

    def _len(self, value: Any, *_: Any) -> Any:
        return self.contents.measure(value)

    def _bool(self, value: Any, *_: Any) -> Any:
        return self.contents.measure(value, only_truth=True)

    def _isinstance(self, *args: Any) -> Any:
        """Each object from outside has a guard on its type."""
        for classes in options(args[-1]):
            if is_a(classes, tuple):
                self._isinstance(AnyOf(list(self.contents.keys(classes))))
        return UNKNOWN

    def _type(self, value: Any, *more: Any) -> Any:
        if more:
            raise Refusal("it defines a class")
        return self.attributes.read(value, "__class__") if not is_known(value) else type(value)

    def _getattr(self, value: Any, name: Any = UNKNOWN, *default: Any) -> Any:
        names = options(name)
        if any(type(option) is not str for option in names):
            raise Refusal("it reads an attribute whose name cannot be followed. Use a variable")
        found = [self.attributes.read(value, option) for option in names]
        if len(found) == 1 and (found[0] is not UNKNOWN or not default):
            # A property may still raise AttributeError.
            self.contents.escape(*([] if is_known(found[0]) else default))
            return found[0]
        return AnyOf([UNKNOWN, any_of(found), *default])

    def _hasattr(self, value: Any, name: Any = UNKNOWN, *_: Any) -> Any:
        self._getattr(value, name)
        return UNKNOWN

    def _setattr(self, value: Any, name: Any = UNKNOWN, *new: Any) -> Any:
        if type(name) is not str:
            raise Refusal("it assigns to an attribute whose name cannot be followed")
        self.attributes.write(value, name, *new)

    def _vars(self, value: Any, *_: Any) -> Any:
        return self.attributes.read(value, "__dict__")

    def _iterated(self, source: Any, *more: Any) -> Any:
        return NO_MODEL if more else Holder(self.contents.entries(source))

    def _next(self, iterator: Any, *default: Any) -> Any:
        return AnyOf([self.contents.entries(iterator), *default])

    def _enumerate(self, source: Any, *start: Any) -> Any:
        self.contents.escape(*start)
        return self._zip(source)

    def _zip(self, *sources: Any) -> Any:
        return Holder(holding([UNKNOWN, *map(self.contents.entries, sources)]))

    def _dict(self, source: Any, *_: Any) -> Any:
        return Holder(self._merged(source, into_table=True))


_MODELS: dict[int, Callable[..., Any]] = {
    id(function): model
    for functions, model in (
        ((len,), Natives._len),
        ((bool,), Natives._bool),
        ((isinstance, issubclass, callable), Natives._isinstance),
        ((type,), Natives._type),
        ((getattr,), Natives._getattr),
        ((hasattr,), Natives._hasattr),
        ((setattr, delattr), Natives._setattr),
        ((vars,), Natives._vars),
        ((iter, list, tuple, reversed), Natives._iterated),
        ((next,), Natives._next),
        ((enumerate,), Natives._enumerate),
        ((zip,), Natives._zip),
        ((dict,), Natives._dict),
    )
    for function in functions
}
# Their keywords are flags and numbers, so their models hold with those too.
TAKE_KEYWORDS = (zip, enumerate)
