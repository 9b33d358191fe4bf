"""The start of a frame: which function it runs, and guards on that one's code, closure and
defaults. The interpreter reports only the code, which several functions may share."""

import gc
import types
from typing import Any

from tenon import _C
from tenon.compiler._frames import Frame
from tenon.compiler._guards import Check, Guards, Step
from tenon.compiler._kinds import ABSENT, Kind, Refusal, is_a, is_frozen
from tenon.compiler._shadows import UNKNOWN


def _may_be_running(function: types.FunctionType, frame: Frame) -> bool:
    if function.__code__ is not frame.code or function.__globals__ is not frame.real.f_globals:
        return False
    for name, cell in zip(frame.code.co_freevars, function.__closure__ or (), strict=True):
        held = _C._follow(Step.ATTRIBUTE, cell, "cell_contents")
        if frame.variable(name) is not (UNKNOWN if held is ABSENT else held):
            return False
    return True


def _special_methods(frame: Frame) -> None:
    """Guards the method, if the interpreter has called it for an operator or the like."""
    for value in frame.arguments()[:2]:
        for cls in (type(value), value) if is_a(value, type) else (type(value),):
            for owner in cls.__mro__:
                for name, member in () if is_frozen(owner) else list(owner.__dict__.items()):
                    wraps = is_a(member, (staticmethod, classmethod, _C._Dispatcher))
                    function = member.__wrapped__ if wraps else member
                    if type(function) is types.FunctionType and function.__code__ is frame.code:
                        frame.attributes.of_class(cls, name)
                        frame.contents.function(function)


def _candidates(frame: Frame) -> list[types.FunctionType]:
    guards = frame.contents.guards

    def known() -> list[types.FunctionType]:
        return [f for f in guards.functions.get(id(frame.code), ()) if _may_be_running(f, frame)]

    if frame.code.co_name.startswith("__"):
        for value in frame.arguments()[:1]:
            frame.attributes.of_class(type(value), frame.code.co_name)
    found = known()
    if not found:
        _special_methods(frame)
        found = known()
    if found or id(frame.code) in frame.contents.own_code:
        return found
    if frame.in_library and not frame.code.co_freevars:
        return []
    # Native code has called it, from a place that no path leads to. This search is slow.
    for holder in gc.get_referrers(frame.code):
        if type(holder) is types.FunctionType:
            frame.contents.function(holder)
    if found := known():
        return found
    raise Refusal(f"it runs {frame.code.co_qualname}, whose function cannot be found")


def _guard_code(function: types.FunctionType, frame: Frame) -> None:
    guards = frame.contents.guards
    path = guards.paths(function)[0]
    is_fixed = path.check is Check.IDENTICAL
    if not (is_fixed and frame.in_library):
        guards.read(path, Step.ATTRIBUTE, "__code__")
    if not is_fixed:
        frame.globals()
        guards.read(path, Step.ATTRIBUTE, "__globals__")
    closure = function.__closure__ or ()
    if closure and not is_fixed:
        frame.contents.keys(frame.contents.field(function, "__closure__"))
    for name, cell in zip(frame.code.co_freevars, closure, strict=True):
        frame.cells[name] = cell
        guard = guards.constant(cell, name)
        guard.label = name
        guards.read(guard, Step.ATTRIBUTE, "cell_contents", name)


def _guard_defaults(function: types.FunctionType, frame: Frame) -> None:
    """Those that the call may have taken."""
    contents, code = frame.contents, frame.code
    defaults: tuple[Any, ...] = function.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount]
    for index in range(-min(len(defaults), len(names)), 0):
        if frame.variable(names[index]) is defaults[index]:
            contents.entry(contents.field(function, "__defaults__"), index)
    for name, default in (function.__kwdefaults__ or {}).items():
        if frame.variable(name) is default:
            contents.entry(contents.field(function, "__kwdefaults__"), name)


def keep_saved(ctx: Any, guards: Guards) -> None:
    """Notes all that the ctx of a custom function holds."""
    pending = [ctx]
    while pending:
        value = pending.pop()
        kind = guards.kind(value)
        is_own = not guards.is_outside(value) and type(value) is not types.FunctionType
        if kind in (Kind.CONTAINER, Kind.OBJECT) and is_own and id(value) not in guards.saved:
            guards.saved[id(value)] = value
            table = [_C._follow(Step.NAMES, value, None)] if type(value).__dictoffset__ else []
            pending += [*table, *gc.get_referents(value)]
    del guards.saved[id(ctx._saved_by_thread)]


def guard_function(frame: Frame) -> None:
    for function in _candidates(frame):
        _guard_code(function, frame)
        if not frame.in_library:
            _guard_defaults(function, frame)
