"""Tensors from Python's data."""

from typing import Any

from tenon import _C, _types
from tenon._dlpack import from_dlpack, from_numpy
from tenon._tensor import Tensor

__all__ = ["as_tensor", "asarray", "tensor"]


def _borrowed(data: Any, dtype: _types.dtype | None) -> Tensor | None:
    """A tensor or an array as a tensor, over the same memory if that can be."""
    if isinstance(data, Tensor):
        return data
    if hasattr(data, "__array_interface__"):
        import numpy

        array = numpy.asarray(data)
        if array.dtype.kind == "u" and array.dtype.itemsize > 1 and dtype is not None:
            array = array.astype("float64" if dtype.is_floating_point else "int64")
        return from_numpy(numpy.require(array, array.dtype.newbyteorder("="), "A"))
    return from_dlpack(data) if hasattr(data, "__dlpack__") else None


def _convert(
    data: Any, dtype: _types.dtype | None, device: _types.DeviceLike, copy: bool | None
) -> Tensor:
    if device is None:
        device = data.device if isinstance(data, Tensor) else _C.get_default_device()
    target = _types.device(device)
    source = _borrowed(data, dtype)
    result = _C._from_nested(data, dtype, target) if source is None else source.to(target, dtype)
    if copy is False and result is not source:
        raise ValueError("asarray: this data, dtype and device need a copy, and copy is False")
    return result.clone() if copy and result is source else result


def tensor(
    data: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, nested sequences, an array or a tensor, with no history.

    By default Python's floats take the default dtype and its integers int64. Arrays keep theirs.
    """
    source = _C._alias_as(Tensor, data, False) if isinstance(data, Tensor) else data
    made = _convert(source, dtype, "cpu" if pin_memory and device is None else device, copy=True)
    return (made.pin_memory() if pin_memory else made).requires_grad_(requires_grad)


def as_tensor(
    data: Any, dtype: _types.dtype | None = None, device: _types.DeviceLike = None
) -> Tensor:
    """Like tensor(), but it keeps the history, and copies only if it must."""
    return _convert(data, dtype, device, copy=None)


def asarray(
    obj: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Like as_tensor(). `copy` demands a copy, or forbids one."""
    result = _convert(obj, dtype, device, copy)
    return result.requires_grad_() if requires_grad else result
