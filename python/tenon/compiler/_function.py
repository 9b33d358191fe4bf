"""A compiled function: its entries, when it records another, and what it has to say about it."""

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from tenon import _C, _notices
from tenon.compiler._explanation import Explanation, GraphReport
from tenon.compiler._monitor import listeners
from tenon.compiler._recording import Entry, Recording


class CaptureError(RuntimeError):
    """With fullgraph=True: a function cannot be captured."""

    __module__ = "tenon.compiler"


class CaptureWarning(UserWarning):
    """A compiled function runs eagerly."""

    __module__ = "tenon.compiler"


class Settings(NamedTuple):
    fullgraph: bool
    recompile_limit: int


every_function: "weakref.WeakSet[CompiledFunction]" = weakref.WeakSet()


class _History:
    """All that reset() forgets."""

    def __init__(self) -> None:
        # The oldest first.
        self.graphs: list[tuple[Entry, GraphReport]] = []
        self.eager: list[Entry] = []
        self.recordings = self.refusals = 0
        self.reasons: list[str] = []
        # Held by the thread that is recording. The others do not wait for it.
        self.lock = threading.Lock()


class CompiledFunction(_C._Dispatcher):
    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        for name in ("__name__", "__qualname__"):
            setattr(self, name, getattr(function, name, type(function).__name__))
        self.__module__ = getattr(function, "__module__", None) or self.__module__
        self.__doc__ = getattr(function, "__doc__", None)
        self._settings, self._history = settings, _History()
        every_function.add(self)

    def __repr__(self) -> str:
        return f"<compiled {self.__qualname__}>"

    def __reduce__(self) -> Any:
        """A copy has no graphs yet. A decorated function goes by its name, as any other does."""
        found: Any = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self:
            return self.__qualname__
        names = {"__name__": self.__name__, "__qualname__": self.__qualname__}
        return CompiledFunction, (self.__wrapped__, self._settings), names

    def _reset(self) -> None:
        self._history = _History()
        self._graph_calls = self._eager_calls = 0
        self._records = True
        _C._set_entries(self, ())

    def explain(self) -> Explanation:
        """Its graphs, why there is each, and why calls have run eagerly."""
        history = self._history
        return Explanation(
            self.__qualname__,
            self._graph_calls,
            history.recordings,
            self._eager_calls,
            tuple(report for _, report in history.graphs),
            tuple(history.reasons),
        )

    def _fall_back(self, reason: str) -> None:
        is_new = reason not in self._history.reasons
        if is_new:
            self._history.reasons.append(reason)
            _C._log_info(f"compile: {self.__qualname__} runs eagerly: {reason}")
        if self._settings.fullgraph:
            raise CaptureError(f"{self.__qualname__} cannot be captured: {reason}")
        if is_new:
            text = f"{self.__qualname__} runs eagerly: {reason}"
            _notices.warn(text, CaptureWarning)

    def _run_eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._eager_calls += 1
        return self.__wrapped__(*args, **kwargs)

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any], misses: list[Any]) -> Any:
        """A call that no entry is for. `misses` has each native entry, and why not."""
        history, limit = self._history, self._settings.recompile_limit
        causes = tuple(
            entry.failure((len(args), tuple(kwargs)), why)
            for entry, _ in tuple(history.graphs)
            for native, why in misses
            if native is entry.native
        )
        is_stale = len(causes) < len(history.graphs)
        if len(history.graphs) >= limit and not is_stale:
            self._records = self._settings.fullgraph
            self._fall_back(f"it has reached its recompile_limit of {limit}, and now {causes[-1]}")
            return self._run_eagerly(args, kwargs)
        # A profiler's callback may get here in the middle of another recording.
        if threading.get_ident() in listeners or not history.lock.acquire(blocking=False):
            return self._run_eagerly(args, kwargs)
        try:
            if len(causes) == len(history.graphs):
                return self._add_entry(history, Recording(self.__wrapped__, args, kwargs), causes)
        finally:
            history.lock.release()
        # Another thread has just added a graph.
        return self(*args, **kwargs)

    def _add_entry(self, history: _History, recording: Recording, causes: tuple[str, ...]) -> Any:
        entry, settings = recording.entry, self._settings
        history.recordings += 1
        if entry is not None and entry.capture is not None:
            report = GraphReport(causes, tuple(entry.guards), entry.capture)
            history.graphs.append((entry, report))
            _C._log_info(f"compile: {self.__qualname__}: {report._summary(len(history.graphs))}")
        elif not settings.fullgraph:
            history.eager += [entry] if entry is not None else []
            history.refusals += 1
            self._records = history.refusals < settings.recompile_limit
        if history is self._history:
            entries = [*(graph for graph, _ in reversed(history.graphs)), *history.eager]
            _C._set_entries(self, tuple(entry.native for entry in entries))
        if recording.reason is not None:
            self._fall_back(recording.reason)
        return recording.result
