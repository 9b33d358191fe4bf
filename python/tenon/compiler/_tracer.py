"""Watches one real run of a function, instruction by instruction, for what it reads and writes.

It never changes what the function does: the function sees its own objects, and whatever the tracer
cannot follow only ends the watch, with a reason.
"""

import functools
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from tenon import _C
from tenon.compiler import _bytecode, _monitor
from tenon.compiler._attributes import Attributes
from tenon.compiler._calls import GENERATOR, Arguments, Calls
from tenon.compiler._contents import Contents
from tenon.compiler._entering import guard_function, keep_saved
from tenon.compiler._frames import Frame
from tenon.compiler._guards import Guards
from tenon.compiler._instructions import HANDLERS
from tenon.compiler._kinds import Refusal
from tenon.compiler._shadows import UNKNOWN

_EVENTS = sys.monitoring.events
# These compute from their arguments alone, as native code does, and need not be followed.
_TRUSTED = (
    *("tenon._tensor", "tenon._types", "tenon._creation", "tenon._statistics", "tenon._limits"),
    *("tenon._wrappers", "tenon._printing", "tenon._typed_tensors"),
    *("tenon.nn.functional.", "numpy._core.", "numpy.core."),
)
# Neither these nor what they call have a bearing on the results.
_IGNORED = frozenset(
    {"abc", "importlib", "importlib._bootstrap", "_frozen_importlib", __name__, _monitor.__name__}
    | {("tenon._types", "result_class"), ("tenon.profiler", "<lambda>"), ("typing", "inner")}
)
_CUSTOM_BACKWARD = "tenon.autograd.function", "_run_rule"


def _probe() -> None:
    """Shows whether events are reported."""


class Tracer:
    def __init__(self) -> None:
        self.guards = Guards()
        self.contents = Contents(self.guards)
        self.attributes = Attributes(self.contents)
        self.calls = Calls(self.attributes)
        self.refusal: Refusal | None = None
        self._frames: dict[types.FrameType, Frame] = {}
        self._code: dict[types.FrameType, dict[int, _bytecode.Instruction]] = {}
        self._ignored: types.FrameType | None = None
        self._is_heard = False

    def refuse(self, refusal: Refusal) -> None:
        if self.refusal is None:
            self.refusal = Refusal(refusal.reason, refusal.passes)
            _C._give_up_capture(refusal.reason)
            # The rest of the call may be long.
            self._stop_listening()

    def attempt(self, action: Callable[[], object]) -> None:
        if self.refusal is None:
            try:
                action()
            except Refusal as refusal:
                self.refuse(refusal)
            except Exception as error:
                self.refuse(Refusal(f"following it has failed with {error!r}"))

    def _stop_listening(self) -> None:
        if _monitor.listeners.get(threading.get_ident()) is self:
            _monitor.stop()
        for frame in self._frames.values():
            frame.drop()
        self._frames.clear()
        self._code.clear()
        self._ignored = None

    def run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls it, once, whatever else happens."""
        frame = self._frames[sys._getframe()] = Frame(sys._getframe(), self.calls)
        try:
            if not self.guards.is_rehearsal:
                given = Arguments(list(args), list(kwargs.values()), [])
                self.attempt(functools.partial(frame.call, function, given))
            self.attempt(lambda: _monitor.start(self))
            _probe()
            if not self._is_heard:
                self.refuse(Refusal("it is called by a debugger or a profiler"))
            result = function(*args, **kwargs)
            self.attempt(frame.settle)
            self.attempt(self.contents.settle_generators)
        finally:
            self._stop_listening()
        return result

    def report(self, event: int, real: types.FrameType, first: Any, second: Any) -> None:
        if self.refusal is not None:
            return
        try:
            if event == _EVENTS.INSTRUCTION:
                if (code := self._code.get(real)) is not None:
                    self._step(self._frames[real], code[first])
            elif event == _EVENTS.CALL:
                if real in self._code:
                    self._frames[real].report_call(first, second)
            elif self._ignored is not None:
                if real is self._ignored and event != _EVENTS.PY_START:
                    self._ignored = None
                    if real.f_code.co_name == "import_module" and event == _EVENTS.PY_RETURN:
                        self._leave(real, [first])
            elif event == _EVENTS.PY_START:
                self._enter(real)
            elif event == _EVENTS.PY_YIELD:
                self.contents.yielded(real.f_code, first)
            elif real in self._frames:
                self._leave(real, [first] if event == _EVENTS.PY_RETURN else [])
        except Refusal as refusal:
            self.refuse(Refusal(refusal.reason + self._place(real), refusal.passes))
        except Exception as error:
            self.refuse(Refusal(f"following it has failed with {error!r}{self._place(real)}"))
        if self.refusal is not None and self.guards.is_rehearsal:
            # Nobody has asked for this backward pass, so it must not get to do anything.
            raise Refusal(self.refusal.reason)

    def _place(self, real: types.FrameType | None) -> str:
        """The innermost line that is neither Tenon's nor Python's, and what it calls there."""
        through = ""
        while real is not None and real in self._frames:
            module, code = str(real.f_globals.get("__name__")), real.f_code
            package = module.partition(".")[0]
            if package in sys.stdlib_module_names:
                through = f", in {module}.{code.co_qualname}"
            elif package == "tenon":
                through = ""
            else:
                return f" ({code.co_filename.rpartition(os.sep)[2]}:{real.f_lineno}{through})"
            real = real.f_back
        return ""

    def _enter(self, real: types.FrameType) -> None:
        code, module = real.f_code, str(real.f_globals.get("__name__"))
        caller = self._frames.get(real.f_back) if real.f_back else None
        self._is_heard = True
        if module in _IGNORED or code.co_name == "__del__" or (module, code.co_name) in _IGNORED:
            self._ignored = real
            return
        frame = self._frames[real] = Frame(real, self.calls)
        if code.co_name == "__tenon_function__":
            raise Refusal("it calls an op on an object that has __tenon_function__")
        if code.co_flags & GENERATOR:
            self.contents.generator_starts(code)
        elif caller is not None:
            caller.first_arguments.append(next(iter(frame.arguments()), None))
        if caller and (caller.is_inspection or (module == "inspect" and caller.in_library)):
            frame.is_inspection = True
        elif module.startswith(_TRUSTED):
            self.contents.escape(*real.f_locals.values())
        else:
            if self.guards.is_rehearsal and (module, code.co_name) == _CUSTOM_BACKWARD:
                keep_saved(frame.variable("ctx"), self.guards)
            guard_function(frame)
            self._code[real] = _bytecode.instructions(code)
            _monitor.watch(code)

    def _leave(self, real: types.FrameType, result: list[Any]) -> None:
        if (frame := self._frames.get(real)) is not None:
            frame.settle(has_raised=not result)
            del self._frames[real]
            self._code.pop(real, None)
        caller = self._frames.get(real.f_back) if real.f_back else None
        if caller is None or real.f_code.co_flags & GENERATOR:
            self.contents.escape(*result)
        else:
            caller.returned += [(real.f_code, value) for value in result]

    def _step(self, frame: Frame, instruction: _bytecode.Instruction) -> None:
        frame.settle(has_raised=instruction.kept is not None)
        stack = frame.stack
        if instruction.kept is not None:
            stack[instruction.kept :] = [UNKNOWN] * (instruction.depth - instruction.kept)
        elif frame.may_shrink:
            del stack[instruction.depth :]
        frame.may_shrink = False
        handler = HANDLERS.get(instruction.name)
        if handler is None or len(stack) != instruction.depth:
            raise Refusal(f"the instruction {instruction.name} cannot be followed")
        handler(frame, instruction)
