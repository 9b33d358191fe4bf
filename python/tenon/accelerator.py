"""The devices of the default plugin, their streams and their memory, as in torch.accelerator.

Whichever plugin is selected counts as the accelerator, cpu too. Where a function takes a device, a
number is an index among that plugin's devices, and a name may be any plugin's.
"""

import contextlib
from collections.abc import Iterator

from tenon import _C, Stream, _streams, _types

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "default_stream",
    "device_count",
    "device_index",
    "empty_cache",
    "get_memory_info",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device_index",
    "set_stream",
    "synchronization_count",
    "synchronize",
]


def is_available() -> bool:
    """Always true: a backend that cannot be used is an error, and never becomes the CPU."""
    return device_count() > 0


def current_accelerator(check_available: bool = False) -> _types.device:
    return _types.resolved(None)


def device_count() -> int:
    return _C._device_count(_types.resolved(None))


def current_device_index() -> int:
    return _types.resolved(None).index


def set_device_index(device: _types.DeviceLike, /) -> None:
    """Makes a device its plugin's current one, on this thread. A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        _C._set_device(_types.resolved(device))


@contextlib.contextmanager
def device_index(device: _types.DeviceLike, /) -> Iterator[None]:
    """The same as set_device_index, until the block ends."""
    if device is None or (isinstance(device, int) and device < 0):
        yield
        return
    outer = _C._current_device(_types.resolved(device))
    set_device_index(device)
    try:
        yield
    finally:
        _C._set_device(outer)


def current_stream(device: _types.DeviceLike = None, /) -> Stream:
    return Stream._of(_C._current_stream(_types.resolved(device)))


def default_stream(device: _types.DeviceLike = None, /) -> Stream:
    """The stream that is current on every thread until it chooses another."""
    return Stream._of(_C._default_stream(_types.resolved(device)))


def set_stream(stream: Stream) -> None:
    """Makes a stream and its device the current ones, on this thread."""
    _C._set_stream(_streams.expect(stream, Stream)._stream)


def synchronize(device: _types.DeviceLike = None, /) -> None:
    """Waits for all of a device's streams, and raises what queued work has failed with."""
    _C._synchronize(_types.resolved(device))


def synchronization_count(device: _types.DeviceLike = None, /) -> int:
    """How many times the host has waited for one of a device's streams or events."""
    return _C._synchronization_count(_types.resolved(device))


def empty_cache() -> None:
    """Gives the memory that no tensor uses on the current device back to the plugin."""
    _C._empty_cache(_types.resolved(None))


def memory_stats(device_index: _types.DeviceLike = None, /) -> dict[str, int]:
    """The allocator's figures: allocated_bytes and reserved_bytes, .all.current and .all.peak."""
    return _C._memory_stats(_types.resolved(device_index))


def memory_allocated(device_index: _types.DeviceLike = None, /) -> int:
    """The bytes that tensors hold."""
    return memory_stats(device_index)["allocated_bytes.all.current"]


def max_memory_allocated(device_index: _types.DeviceLike = None, /) -> int:
    return memory_stats(device_index)["allocated_bytes.all.peak"]


def memory_reserved(device_index: _types.DeviceLike = None, /) -> int:
    """The bytes that were taken from the plugin, the cache included."""
    return memory_stats(device_index)["reserved_bytes.all.current"]


def max_memory_reserved(device_index: _types.DeviceLike = None, /) -> int:
    return memory_stats(device_index)["reserved_bytes.all.peak"]


def reset_peak_memory_stats(device_index: _types.DeviceLike = None, /) -> None:
    _C._reset_peak_memory_stats(_types.resolved(device_index))


def get_memory_info(device_index: _types.DeviceLike = None, /) -> tuple[int, int]:
    """The device's free and total bytes, as its plugin gives them."""
    device = _types.resolved(device_index)
    info = _C._memory_info(device)
    if info is None:
        raise RuntimeError(f"get_memory_info: the plugin of {device} gives no figures")
    return info
