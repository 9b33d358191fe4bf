"""One running Python function, as the tracer sees it."""

import sys
import types
from collections.abc import Callable
from typing import Any

from tenon.compiler._calls import Arguments, CacheLookup, Calls, Construction
from tenon.compiler._kinds import ABSENT, UNBOUND_METHODS, Refusal, is_a, is_library
from tenon.compiler._shadows import METHOD, NULL, RETURNED, UNKNOWN, ReturnedBy, is_known

_STARRED = 0x04


class Frame:
    def __init__(self, real: types.FrameType, calls: Calls) -> None:
        self.real, self.code = real, real.f_code
        self.calls, self.attributes, self.contents = calls, calls.attributes, calls.contents
        self.in_library = is_library(real.f_globals.get("__name__"))
        # Whether it is part of Tenon's own use of the module inspect.
        self.is_inspection = False
        self.stack: list[Any] = []
        # Those of its closure that come from outside.
        self.cells: dict[str, types.CellType] = {}
        self.keyword_count = 0
        # After FOR_ITER, whose end drops values without an instruction that is reported.
        self.may_shrink = False
        # Of the Python functions that the current instruction has run.
        self.returned: list[tuple[types.CodeType, Any]] = []
        self.first_arguments: list[Any] = []
        # A place on the stack whose shadow is known only after the instruction.
        self._late: tuple[int, Callable[[], Any]] | None = None
        # A call whose callable is yet to be reported, and whether that may take a `self`.
        self._call: tuple[Arguments, bool] | None = None

    def drop(self) -> None:
        """Lets go of the function's values now: it may be part of a cycle."""
        vars(self).clear()

    def take(self, count: int) -> list[Any]:
        start = len(self.stack) - count
        taken = self.stack[start:]
        del self.stack[start:]
        return taken

    def variable(self, name: str) -> Any:
        return self.real.f_locals.get(name, UNKNOWN)

    def arguments(self) -> list[Any]:
        """At its start: the positional ones."""
        names, count = self.code.co_varnames, self.code.co_argcount
        found = [self.variable(name) for name in names[:count]]
        if self.code.co_flags & _STARRED:
            found += self.variable(names[count + self.code.co_kwonlyargcount])
        return found

    def globals(self) -> dict[str, Any]:
        self.contents.guards.constant(self.real.f_globals, "")
        return self.real.f_globals

    def global_variable(self, name: str) -> Any:
        builtins = self.real.f_builtins
        if self.in_library and name not in self.real.f_globals:
            return builtins.get(name, UNKNOWN)
        found = self.contents.entry(self.globals(), name)
        if found is ABSENT:
            self.contents.guards.constant(builtins, "")
            found = self.contents.entry(builtins, name)
        return UNKNOWN if found is ABSENT else found

    # Results that come from other frames

    def push_later(self, find: Callable[[], Any]) -> None:
        self._late = len(self.stack), find
        self.stack.append(UNKNOWN)

    def push(self, shadow: Any, then: Callable[[Any], Any] = lambda shadow: shadow) -> None:
        if shadow is RETURNED or type(shadow) is ReturnedBy:
            self.push_later(lambda: then(self._claim(getattr(shadow, "code", None))))
        elif type(shadow) is Construction:
            self.push_later(lambda: self._constructed(shadow.cls))
        elif type(shadow) is CacheLookup:
            self.push_later(lambda: self.calls.cached(shadow))
        else:
            self.stack.append(shadow)

    def _claim(self, code: object) -> Any:
        for index, (source, _) in enumerate(self.returned):
            if code is None or source is code:
                return self.returned.pop(index)[1]
        return UNKNOWN

    def _constructed(self, cls: type) -> Any:
        """What __new__ returns comes first, and without one __init__ is the first to be called."""
        if self.returned and type(self.returned[0][1]) is cls:
            return self._claim(None)
        if self.first_arguments and type(self.first_arguments[0]) is cls:
            return self.first_arguments[0]
        self.contents.escape(cls, *self.first_arguments)
        return UNKNOWN

    def settle(self, has_raised: bool = False) -> None:
        """After an instruction."""
        if self._call is not None and not has_raised:
            if sys.version_info >= (3, 13):
                raise Refusal("it calls something that the interpreter has not reported")
            # Python 3.12.1 does not report a call with stars of a function that is in Python.
            self.contents.escape(*self._call[0].all())
            self.stack.append(UNKNOWN)
        late, self._late, self._call = self._late, None, None
        if late is not None and not has_raised:
            self.stack[late[0]] = late[1]()
        if self.first_arguments or self.returned:
            # Native code has got them.
            self.contents.escape(*(value for _, value in self.returned))
            self.returned, self.first_arguments = [], []

    # Calls

    def begin_call(self, operands: list[Any], named: list[Any], unplaced: list[Any]) -> None:
        callee, *positional = (x for x in operands if x is not NULL and x is not METHOD)
        args = Arguments(positional, named, unplaced)
        if is_known(callee):
            self.call(callee, args)
        else:
            self._call = args, any(x is METHOD for x in operands)

    def report_call(self, callee: Any, first: Any) -> None:
        """The interpreter says what it is about to call."""
        if self._call is not None:
            (args, may_bind), self._call = self._call, None
            if may_bind and is_a(callee, UNBOUND_METHODS):
                args.positional.insert(0, first)
            elif may_bind and type(callee) is not types.FunctionType:
                self.contents.escape(first)
            self.call(callee, args)

    def call(self, callee: Any, args: Arguments) -> None:
        if callee is super:
            # A variable shows the object itself. Any other use of it reads from UNKNOWN.
            for value in args.positional[1:] or self.arguments()[:1]:
                self.contents.escape(value, *(type(value).__mro__ if is_known(value) else ()))
        self.push(self.calls.call(callee, args, self.in_library))
