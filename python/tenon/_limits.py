"""The ranges and precisions of the dtypes."""

import math

from tenon import _C, _types

__all__ = ["finfo", "iinfo"]

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
_FRACTION_BITS |= {"float8_e4m3fn": 3, "float8_e5m2": 2}


class _Limits:
    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)


class finfo(_Limits):
    """Of a floating-point dtype, or of a complex one's parts."""

    def __init__(self, type: _types.dtype | None = None) -> None:
        type = _C.get_default_dtype() if type is None else type
        if isinstance(type, _types.dtype) and type.is_complex:
            type = _types.float32 if type is _types.complex64 else _types.float64
        if not isinstance(type, _types.dtype) or not type.is_floating_point:
            raise TypeError(f"finfo: expected a floating-point dtype, not {type}. Use iinfo.")
        fraction = _FRACTION_BITS[type.name]
        self.bits = 8 * type.itemsize
        largest_exponent = (1 << (self.bits - fraction - 2)) - 1
        self.eps = math.ldexp(1, -fraction)
        self.max = math.ldexp(2 - self.eps, largest_exponent)
        if type is _types.float8_e4m3fn:  # Its last exponent holds numbers too, and one NaN.
            self.max = math.ldexp(2 - 2 * self.eps, largest_exponent + 1)
        self.min = -self.max
        self.smallest_normal = self.tiny = math.ldexp(1, 1 - largest_exponent)
        self.resolution = float(f"1e-{int(fraction * math.log10(2))}")
        self.dtype = type.name


class iinfo(_Limits):
    """Of an integer dtype."""

    def __init__(self, type: _types.dtype) -> None:
        if not isinstance(type, _types.dtype) or "int" not in type.name:
            raise TypeError(f"iinfo: expected an integer dtype, not {type}")
        self.bits = 8 * type.itemsize
        self.min = -(1 << (self.bits - 1)) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
        self.dtype = type.name
