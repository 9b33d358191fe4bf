"""Sharing host memory with NumPy, PyTorch and whatever else speaks DLPack."""

from typing import TYPE_CHECKING, Any

from tenon import _C, _types

if TYPE_CHECKING:
    from tenon._tensor import Tensor

__all__ = ["from_dlpack", "from_numpy", "to_dlpack"]

_HOST = (1, 0)


def export(
    tensor: "Tensor",
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    if tensor.requires_grad:
        raise BufferError("__dlpack__: this tensor requires grad. Export its detach().")
    if stream not in (None, -1):
        raise BufferError("__dlpack__: only the host's memory can be shared, and it has no stream")
    if dl_device is not None and tuple(dl_device) != _HOST:
        raise BufferError(f"__dlpack__: can export to the host, {_HOST}, and not to {dl_device}")
    shared = tensor.cpu() if dl_device is not None and copy is not False else tensor
    if copy and shared is tensor:
        shared = tensor.clone()
    versioned = max_version is not None and max_version[0] >= 1
    return _C._to_capsule(shared, versioned, shared is not tensor)


def to_dlpack(tensor: "Tensor") -> object:
    """A capsule over the tensor's memory, in the form from before DLPack 1.0."""
    return _C._to_capsule(tensor, False, False)


def from_dlpack(
    ext_tensor: Any, *, device: _types.DeviceLike = None, copy: bool | None = None
) -> "Tensor":
    """A tensor on cpu over the memory of an object with `__dlpack__`, or of a capsule.

    If that memory is marked read-only, ops refuse to write to it.
    """
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=_C._DLPACK_VERSION)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = ext_tensor.__dlpack__()
    shared = _C._from_capsule(capsule)
    if device is not None and _types.device(device) is not shared.device:
        if copy is False:
            raise ValueError(f"from_dlpack: cannot move the data to {device} with copy=False")
        return shared.to(device)
    return shared.clone() if copy else shared


def from_numpy(ndarray: Any) -> "Tensor":
    """A tensor on cpu over the array's memory, with any strides."""
    if not hasattr(ndarray, "__array_interface__") or not hasattr(ndarray, "__dlpack__"):
        raise TypeError(f"from_numpy: expected a NumPy array, not {type(ndarray).__name__}")
    if ndarray.dtype.name not in _types.DTYPES:
        raise TypeError(
            f"from_numpy: there is no dtype {ndarray.dtype}. There are {', '.join(_types.DTYPES)}."
        )
    if not ndarray.dtype.isnative or not ndarray.flags.aligned:
        raise ValueError(
            "from_numpy: the array is misaligned, or in a foreign byte order. Use tensor()."
        )
    return from_dlpack(ndarray)
