"""What a loader's worker sends, as bytes. Nothing stores them, so they have no version."""

import ctypes
import io
import pickle
import traceback
from typing import Any

import tenon
from tenon import Tensor


def _tensor_from(data: bytes, shape: tuple[int, ...], dtype: tenon.dtype) -> Tensor:
    made = tenon.empty(shape, dtype=dtype, device="cpu")
    ctypes.memmove(made.data_ptr(), data, len(data))
    return made


class _Pickler(pickle.Pickler):
    """A plain tensor on the host goes as its memory: its own pickle is a list of numbers."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is not Tensor or not obj.is_cpu or obj.layout is not tenon.strided:
            return NotImplemented
        if obj.is_quantized or obj.requires_grad or vars(obj) or obj.numel() == 0:
            return NotImplemented
        dense = obj.contiguous()
        data = bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
        return _tensor_from, (data, tuple(dense.shape), dense.dtype)


def packed(value: object) -> memoryview:
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getbuffer()


def sendable(error: Exception, worker: int) -> Exception:
    """A copy with its traceback as a note, or a RuntimeError if pickle cannot copy it."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    lines = "".join(traceback.format_exception(error))
    copy.add_note(f"In the DataLoader's worker {worker}:\n{lines}")
    return copy
