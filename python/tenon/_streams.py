"""Streams and events, and the choice of a device."""

import threading
from typing import Self

from tenon import _C, _notices, _types
from tenon._types import DeviceLike, resolved

__all__ = ["Event", "Stream", "set_default_device"]


def expect[T](value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected a tenon.{kind.__name__}, not {type(value).__name__}")
    return value


def set_default_device(device: DeviceLike) -> None:
    """Makes new tensors on this thread go to `device`, or with None to TENON_BACKEND's plugin."""
    _C._set_default_device(None if device is None else resolved(device))


class Stream:
    """A queue of work on one device. `with stream:` makes it and its device the current ones.

    Ordering between streams is the program's job; keeping memory alive for them is not.
    All streams have one priority, so another than 0 warns.
    """

    __module__ = "tenon"
    _entered = threading.local()

    def __init__(self, device: DeviceLike = None, *, priority: int = 0) -> None:
        if priority:
            _notices.warn("Stream: priority has no effect. All streams have the same.")
        self._stream = _C._Stream(resolved(device))

    @classmethod
    def _of(cls, stream: _C._Stream) -> Self:
        made = cls.__new__(cls)
        made._stream = stream
        return made

    @property
    def device(self) -> _types.device:
        return self._stream.device()

    @property
    def device_index(self) -> int:
        return self.device.index

    @property
    def stream_id(self) -> int:
        """Its number on its device. The default stream's is 0."""
        return self._stream.id()

    def query(self) -> bool:
        """Whether the work queued so far is done."""
        return self._stream.query()

    def synchronize(self) -> None:
        """Waits for the work queued so far, and raises what it has failed with."""
        self._stream.synchronize()

    def wait_event(self, event: "Event") -> None:
        """Holds later work back until the event's latest recording is ready."""
        self._stream.wait_event(expect(event, Event)._event)

    def wait_stream(self, stream: "Stream") -> None:
        """Holds later work back until all that `stream` has queued so far is done."""
        self._stream.wait_stream(expect(stream, Stream)._stream)

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = Event(self.device) if event is None else expect(event, Event)
        event.record(self)
        return event

    def __enter__(self) -> Self:
        outer = _C._current_stream(self.device), _C._current_device(self.device)
        self._entered.__dict__.setdefault("outer", []).append(outer)
        _C._set_stream(self._stream)
        return self

    def __exit__(self, *exception: object) -> None:
        stream, device = self._entered.outer.pop()
        _C._set_stream(stream)
        _C._set_device(device)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Stream)
            and self.device is other.device
            and self.stream_id == other.stream_id
        )

    def __hash__(self) -> int:
        return hash((self.device, self.stream_id))

    def __repr__(self) -> str:
        return f"tenon.Stream(device={self.device}, stream_id={self.stream_id})"


class Event:
    """A point in a stream. It belongs to the device of its first recording.

    Every event is timed, if its plugin times events, and waiting for one always blocks.
    """

    __module__ = "tenon"

    def __init__(
        self, device: DeviceLike = None, *, enable_timing: bool = False, blocking: bool = False
    ) -> None:
        self._event = _C._Event()
        self.device = resolved(device)

    def record(self, stream: Stream | None = None) -> None:
        """Marks the end of the work queued so far: by default, on its device's current stream."""
        on = _C._current_stream(self.device) if stream is None else expect(stream, Stream)._stream
        self._event.record(on)
        self.device = on.device()

    def wait(self, stream: Stream | None = None) -> None:
        """Holds a stream's later work back: by default, the current stream's."""
        on = (
            _C._current_stream(resolved(None)) if stream is None else expect(stream, Stream)._stream
        )
        on.wait_event(self._event)

    def query(self) -> bool:
        """Whether the work before the latest recording is done. True if there was none."""
        return self._event.query()

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed_time(self, end_event: "Event") -> float:
        """Milliseconds from this event to `end_event`. Waits for both."""
        return self._event.elapsed_time(expect(end_event, Event)._event)
