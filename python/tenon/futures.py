"""Results that come later."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent import futures as _standard
from typing import Any

from tenon import _C

__all__ = ["Future", "collect_all", "wait_all"]


class Future[T]:
    """A value or an exception that is set once. Any thread may use it."""

    def __init__(self) -> None:
        # It holds a pair, so that any exception can be the result or the failure.
        self._outcome: _standard.Future[tuple[Any, BaseException | None]] = _standard.Future()

    def done(self) -> bool:
        return self._outcome.done()

    def wait(self) -> T:
        """Blocks, and returns the value or raises the exception."""
        if not self.done():
            _C._while_waiting(self._outcome.result)
        value: T
        value, error = self._outcome.result()
        if error is not None:
            raise error
        return value

    def value(self) -> T:
        """As wait(), but it raises RuntimeError where that would block."""
        if not self.done():
            raise RuntimeError("value: the future is not done. Use wait().")
        return self.wait()

    def set_result(self, result: T) -> None:
        self._settle(result, None)

    def set_exception(self, result: BaseException) -> None:
        if not isinstance(result, BaseException):
            raise TypeError(f"set_exception: expected an exception, not {type(result).__name__}")
        self._settle(None, result)

    def add_done_callback(self, callback: "Callable[[Future[T]], object]") -> None:
        """Calls `callback(future)` on the thread that completes it, or at once if it is done.

        What the callback raises is logged.
        """

        def call(_: object) -> None:
            try:
                callback(self)
            except Exception:
                logging.getLogger("tenon").exception("a future's callback failed")

        self._outcome.add_done_callback(call)

    def then[S](self, callback: "Callable[[Future[T]], S]") -> "Future[S]":
        """The same, with a future of what the callback returns or raises."""
        following: Future[S] = Future()
        self.add_done_callback(lambda done: following._settle_with(lambda: callback(done)))
        return following

    def _settle(self, value: object, error: BaseException | None) -> None:
        try:
            self._outcome.set_result((value, error))
        except _standard.InvalidStateError:
            message = "the future is done already: it can be completed only once"
            raise RuntimeError(message) from None

    def _settle_with(self, compute: Callable[[], T]) -> None:
        try:
            value = compute()
        except BaseException as error:
            self._settle(None, error)
        else:
            self._settle(value, None)

    def _error(self) -> BaseException | None:
        return self._outcome.result()[1]


def _watch[T](futures: list[Future[T]], stops_at_error: bool) -> Future[list[Future[T]]]:
    over: Future[list[Future[T]]] = Future()
    lock, left = threading.Lock(), len(futures)

    def count(future: Future[T]) -> None:
        nonlocal left
        error = future._error() if stops_at_error else None
        with lock:
            was_open, left = left > 0, 0 if error is not None else left - 1
            ends = was_open and left == 0
        if ends:
            over._settle(futures, error)

    if not futures:
        over.set_result(futures)
    for future in futures:
        future.add_done_callback(count)
    return over


def collect_all[T](futures: Iterable[Future[T]]) -> Future[list[Future[T]]]:
    """Done, with the same futures, once each of them has a value or an exception."""
    return _watch(list(futures), stops_at_error=False)


def wait_all[T](futures: Iterable[Future[T]]) -> list[T]:
    """Their values. It raises the first exception as soon as there is one."""
    return [future.value() for future in _watch(list(futures), stops_at_error=True).wait()]
