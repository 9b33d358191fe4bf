"""sys.monitoring, shared by the threads that are recording. It is off while none is."""

import gc
import sys
import threading
import types
from typing import Any, Protocol

from tenon.compiler._kinds import Refusal

_EVENTS = sys.monitoring.events
# 5 is meant for optimizers. 0 to 2 are for debuggers, coverage and profilers.
_TOOLS = (5, 4, 3)
_VERSIONS = ((3, 12), (3, 13), (3, 14))


class Listener(Protocol):
    def report(self, event: int, frame: types.FrameType, first: Any, second: Any) -> None: ...


# By thread. A listener is here only while the recorded function runs.
listeners: dict[int, Listener] = {}
_lock = threading.Lock()
_users = 0
_tool = -1
_watched: dict[int, types.CodeType] = {}
_restarts_collector = False


def _callback(event: int) -> Any:
    get_ident, get_frame = threading.get_ident, sys._getframe

    def report(code: types.CodeType, offset: int, first: Any = None, second: Any = None) -> None:
        if (listener := listeners.get(get_ident())) is not None:
            is_step = event == _EVENTS.INSTRUCTION
            listener.report(event, get_frame(1), offset if is_step else first, second)

    return report


_EVERYWHERE = (_EVENTS.PY_START, _EVENTS.PY_RETURN, _EVENTS.PY_YIELD, _EVENTS.PY_UNWIND)
_WHERE_WATCHED = (_EVENTS.INSTRUCTION, _EVENTS.CALL)
_CALLBACKS = {event: _callback(event) for event in (*_EVERYWHERE, *_WHERE_WATCHED)}


def start(listener: Listener) -> None:
    """Raises Refusal. Otherwise `stop` has to follow."""
    global _users, _tool, _restarts_collector
    if sys.version_info[:2] not in _VERSIONS:
        raise Refusal(f"the instructions of Python {sys.version.split()[0]} are not known")
    with _lock:
        if _users == 0:
            free = [tool for tool in _TOOLS if sys.monitoring.get_tool(tool) is None]
            if not free:
                raise Refusal("other tools have taken all of sys.monitoring")
            _tool = free[0]
            sys.monitoring.use_tool_id(_tool, "tenon.compile")
            for event, callback in _CALLBACKS.items():
                sys.monitoring.register_callback(_tool, event, callback)
            sys.monitoring.set_events(_tool, sum(_EVERYWHERE))
            # The collector would run others' finalizers as if the function had called them.
            _restarts_collector = gc.isenabled()
            gc.disable()
        _users += 1
    listeners[threading.get_ident()] = listener


def watch(code: types.CodeType) -> None:
    """Has its instructions and calls reported."""
    if id(code) not in _watched:
        sys.monitoring.set_local_events(_tool, code, sum(_WHERE_WATCHED))
        _watched[id(code)] = code


def stop() -> None:
    global _users
    del listeners[threading.get_ident()]
    with _lock:
        _users -= 1
        if _users == 0:
            sys.monitoring.set_events(_tool, 0)
            while _watched:
                sys.monitoring.set_local_events(_tool, _watched.popitem()[1], 0)
            for event in _CALLBACKS:
                sys.monitoring.register_callback(_tool, event, None)
            sys.monitoring.free_tool_id(_tool)
            if _restarts_collector:
                gc.enable()
