"""One call that is recorded, and what is kept of it."""

import types
from typing import Any

from tenon import _C
from tenon._errors import OutOfMemoryError
from tenon.compiler._guards import Guard, Guards, Step, guard_row
from tenon.compiler._kinds import Refusal, inherited, name_of
from tenon.compiler._results import Results
from tenon.compiler._tracer import Tracer


class Entry:
    """A graph, or a reason why there is none, and the calls that it is for."""

    def __init__(
        self,
        guards: Guards,
        signature: tuple[int, tuple[str, ...]],
        capture: _C._Capture | None,
        results: Results | None,
    ) -> None:
        self.signature, self.capture = signature, capture
        self.guards, self._distinct = guards.finish()
        self._inputs = guards.inputs
        parts = (
            *signature,
            tuple(map(guard_row, self.guards)),
            tuple(guard.number for guard in self._distinct),
            tuple(guard.number for guard in self._inputs),
            results.rows() if results else (),
        )
        self.native = _C._CacheEntry(parts, capture)

    def failure(self, signature: tuple[int, tuple[str, ...]], why: tuple[str, int, Any]) -> str:
        """In words, why a call is not one of them."""
        kind, number, detail = why
        if kind == "arguments":
            return f"the arguments are {_shape_of(signature)}, not {_shape_of(self.signature)}"
        if kind == "guard":
            return self.guards[number].failure(detail)
        if kind == "tensor":
            return f"`{self._inputs[number].path()}` {detail}" if number >= 0 else str(detail)
        firsts: dict[int, Guard] = {}
        for guard, found in zip(self._distinct, detail, strict=True):
            if (first := firsts.setdefault(id(found), guard)) is not guard:
                return f"`{guard.path()}` is now the same object as `{first.path()}`"
        raise AssertionError(why)


def _shape_of(signature: tuple[int, tuple[str, ...]]) -> str:
    return f"({', '.join(['_'] * signature[0] + [f'{name}=_' for name in signature[1]])})"


def _parameter_names(function: Any, args: tuple[Any, ...]) -> list[str]:
    """For each positional argument."""
    names: list[str] = []
    is_bound = True
    if getattr(function, "__qualname__", None) == "Module._call_eagerly":
        function, names = inherited(type(args[0]), "forward"), ["self"]
    elif type(function) is types.MethodType:
        function = function.__func__
    elif isinstance(inherited(type(function), "__call__"), types.FunctionType):
        call = inherited(type(function), "__call__")
        is_module = call.__qualname__ == "Module.__call__"
        function = inherited(type(function), "forward") if is_module else call
    else:
        is_bound = False
    for _ in range(16):
        function = getattr(function, "__wrapped__", function)
    if isinstance(code := getattr(function, "__code__", None), types.CodeType):
        names += code.co_varnames[is_bound : code.co_argcount]
    return [*names, *(f"args[{i}]" for i in range(len(args) - len(names)))]


class Recording:
    """Calls the function, once. Afterwards it has an entry, or a reason, or both."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.entry: Entry | None = None
        self.reason: str | None = None
        tracer = Tracer()
        tracer.attempt(lambda: self._guard_arguments(tracer.guards, function, args, kwargs))
        capture, results = _C._Capture(), None
        try:
            self.result = tracer.run(function, args, kwargs)
            if tracer.refusal is None:
                results = self._finish(tracer, capture)
        finally:
            capture.close()
        signature = len(args), tuple(kwargs)
        if tracer.refusal is None:
            self.entry = Entry(tracer.guards, signature, capture, results)
            return
        self.reason = tracer.refusal.reason
        if not tracer.refusal.passes:
            # What core refuses often has to do with autograd.
            tracer.guards.read(None, Step.CALL, _C.is_grad_enabled, "is_grad_enabled()")
            self.entry = Entry(tracer.guards, signature, None, None)

    @staticmethod
    def _guard_arguments(
        guards: Guards, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        is_function = isinstance(function, types.FunctionType | types.MethodType)
        guards.argument(-1, function, name_of(function) if is_function else "self")
        if type(function) is types.MethodType:
            guards.read(guards.paths(function)[0], Step.ATTRIBUTE, "__self__", "self")
        names = [*_parameter_names(function, args)[: len(args)], *kwargs]
        for number, value in enumerate((*args, *kwargs.values())):
            guards.argument(number, value, names[number])

    def _finish(self, tracer: Tracer, capture: _C._Capture) -> Results | None:
        guards = tracer.guards
        try:
            guards.check_unchanged()
            results = Results(tracer.contents, self.result)
            # Core records the backward pass, in which a custom function's runs Python.
            guards.is_rehearsal = True
            inputs = [guard.value for guard in guards.inputs]
            tracer.run(capture.finish, (inputs, results.tensors), {})
            if tracer.refusal is None:
                guards.guard_tensor_facts()
                if guards.saved:
                    guards.check_unchanged()
                capture.compile()
                return results
        except Refusal as refusal:
            tracer.refuse(refusal)
        except Exception as error:
            # The function has run, and its result stands.
            passes = isinstance(error, OutOfMemoryError | MemoryError)
            tracer.refuse(Refusal(str(error) or repr(error), passes))
        return None
