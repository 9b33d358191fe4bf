"""Dtypes, memory formats, devices and sizes. The extension imports this module as it loads."""

import builtins
import collections
import functools
import math
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex, overload

__all__ = [
    "Size",
    "bfloat16",
    "bool",
    "cdouble",
    "cfloat",
    "channels_last",
    "channels_last_3d",
    "complex64",
    "complex128",
    "contiguous_format",
    "device",
    "double",
    "dtype",
    "float",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "half",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "layout",
    "long",
    "memory_format",
    "preserve_format",
    "qint8",
    "quint8",
    "short",
    "sparse_coo",
    "sparse_csr",
    "strided",
    "uint8",
]


class _Constant:
    """There is one object for each value, so copying and pickling go by name."""

    __module__ = "tenon"

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"tenon.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "tenon"

    def __init__(self, name: str, itemsize: builtins.int) -> None:
        super().__init__(name)
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_complex = "complex" in name
        self.is_signed = name not in ("bool", "uint8", "quint8")


class layout(_Constant):
    """How a tensor stores its elements."""

    __module__ = "tenon"


class memory_format(_Constant):
    """The order in which a tensor's dimensions are laid out."""

    __module__ = "tenon"


class device:
    """One device of one plugin: "name", "name:index", a plugin's path, or an index among the
    devices of the default device's plugin.

    Naming it loads the plugin and opens the device, or raises SetupError. There is one object for
    each device, so "cpu" and "cpu:0" are the same. A name without an index stands for the device
    that is current when it is given.
    """

    __module__ = "tenon"
    type: str
    index: builtins.int

    def __new__(
        cls, type: "str | builtins.int | device", index: builtins.int | None = None
    ) -> "device":
        from tenon import _C

        if isinstance(type, device) and index is None:
            return type
        if isinstance(type, builtins.int) and not isinstance(type, builtins.bool) and index is None:
            return _C._with_index(_C.get_default_device(), type)
        if not isinstance(type, str):
            raise TypeError(f'device: expected a name such as "cpu" or "sim:1", not {type!r}')
        return _C._named_device(type if index is None else f"{type}:{index}")

    @classmethod
    def _make(cls, type: str, index: builtins.int) -> "device":
        made = object.__new__(cls)
        made.type, made.index = type, index
        return made

    def __str__(self) -> str:
        return "cpu" if (self.type, self.index) == ("cpu", 0) else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if str(self) == "cpu" else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Callable[..., "device"], tuple[str]]:
        return device, (str(self),)

    @property
    def name(self) -> str:
        """What the plugin calls it."""
        from tenon import _C

        return _C._device_name(self)

    def supports(self, dtype: dtype) -> builtins.bool:
        from tenon import _C

        return _C._device_supports(self, dtype)

    def __enter__(self) -> "device":
        """Makes it the default device, on this thread, until the block ends."""
        from tenon import _C

        outer = _C.get_default_device(), _C._current_device(self)
        _entered.__dict__.setdefault("outer", []).append(outer)
        _C._set_default_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        from tenon import _C

        default, current = _entered.outer.pop()
        _C._set_device(current)
        _C._set_default_device(default)


_entered = threading.local()

type DeviceLike = device | str | builtins.int | None


def resolved(given: DeviceLike) -> device:
    """None is the default device."""
    from tenon import _C

    return _C.get_default_device() if given is None else device(given)


def cuda_device(given: DeviceLike) -> device:
    """For what is named after CUDA: None is its current device, and a number one of its own."""
    found = device(given) if isinstance(given, device | str) else device("cuda", given)
    if found.type != "cuda":
        raise ValueError(f"expected a device of cuda, not {found}")
    return found


class Size(tuple[builtins.int, ...]):
    """A tensor's shape."""

    __module__ = "tenon"
    __slots__ = ()

    def numel(self) -> builtins.int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> builtins.int: ...
    @overload
    def __getitem__(self, key: slice) -> "Size": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "builtins.int | Size":
        if isinstance(key, slice):
            return Size(tuple.__getitem__(self, key))
        return tuple.__getitem__(self, key)

    def __add__(self, other: tuple[Any, ...]) -> "Size":
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"tenon.Size({list(self)})"


def _reduced_result(result: object) -> tuple[Any, ...]:
    from tenon import _pickles

    return _pickles.reduced_result(result)


@functools.cache
def result_class(names: str) -> Any:
    """The named tuple in which ops return results of these names."""
    make: Any = collections.namedtuple
    members = {"__slots__": (), "__reduce__": _reduced_result}
    return type("result", (make("result", names),), members)


bool = dtype("bool", 1)
uint8 = dtype("uint8", 1)
int8 = dtype("int8", 1)
int16 = short = dtype("int16", 2)
int32 = int = dtype("int32", 4)
int64 = long = dtype("int64", 8)
float16 = half = dtype("float16", 2)
bfloat16 = dtype("bfloat16", 2)
float32 = float = dtype("float32", 4)
float64 = double = dtype("float64", 8)
complex64 = cfloat = dtype("complex64", 8)
complex128 = cdouble = dtype("complex128", 16)
float8_e4m3fn = dtype("float8_e4m3fn", 1)
float8_e5m2 = dtype("float8_e5m2", 1)
qint8 = dtype("qint8", 1)
quint8 = dtype("quint8", 1)
DTYPES = {value.name: value for value in list(globals().values()) if isinstance(value, dtype)}

strided = layout("strided")
sparse_coo = layout("sparse_coo")
sparse_csr = layout("sparse_csr")

contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")
