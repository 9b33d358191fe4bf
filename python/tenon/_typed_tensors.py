"""FloatTensor and its like, by which older scripts make tensors and name dtypes."""

from typing import Any

from tenon import _C, _types
from tenon._creation import tensor
from tenon._tensor import Tensor

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


class _TensorType(type):
    """Its instances are the tensors of one dtype."""

    dtype: _types.dtype

    def __call__(cls, *given: Any) -> Tensor:
        if len(given) == 1 and not isinstance(given[0], int | _types.Size):
            if isinstance(given[0], Tensor):
                return given[0].to(cls.dtype)
            return tensor(given[0], dtype=cls.dtype)
        return _C.empty(*given or [0], dtype=cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


_BY_NAME: dict[str, _TensorType] = {}


def _typed(name: str, dtype: _types.dtype) -> _TensorType:
    doc = f"As Tensor(...), with the dtype {dtype.name}."
    made = _TensorType(name, (), {"dtype": dtype, "__module__": "tenon", "__doc__": doc})
    return _BY_NAME.setdefault(f"tenon.{name}", made)


BoolTensor = _typed("BoolTensor", _types.bool)
ByteTensor = _typed("ByteTensor", _types.uint8)
CharTensor = _typed("CharTensor", _types.int8)
ShortTensor = _typed("ShortTensor", _types.int16)
IntTensor = _typed("IntTensor", _types.int32)
LongTensor = _typed("LongTensor", _types.int64)
HalfTensor = _typed("HalfTensor", _types.float16)
BFloat16Tensor = _typed("BFloat16Tensor", _types.bfloat16)
FloatTensor = _typed("FloatTensor", _types.float32)
DoubleTensor = _typed("DoubleTensor", _types.float64)


def name_for(dtype: _types.dtype) -> str:
    """That of its class, or if it has none its own."""
    return next((name for name, kind in _BY_NAME.items() if kind.dtype is dtype), repr(dtype))


def dtype_of(given: Any) -> Any:
    """The dtype that a class or a result of name_for stands for. Anything else stays."""
    if isinstance(given, str):
        named = {name_for(dtype): dtype for dtype in _types.DTYPES.values()}
        if given not in named:
            raise ValueError(f'type: expected a name such as "tenon.FloatTensor", not {given!r}')
        return named[given]
    return given.dtype if isinstance(given, _TensorType) else given
