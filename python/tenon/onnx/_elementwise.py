"""The elementwise ops. A rule gets operands of bool, int32, int64, float32 or float64."""

import math
from collections.abc import Callable

from tenon.onnx._moves import gather
from tenon.onnx._values import UnsupportedError, Value, where

type Rule = Callable[..., Value]

_SAME_IN_ONNX = "sub floor round sqrt exp log sin cos tanh erf neg abs sigmoid gelu"
# Numerical Recipes' fit for erfc, whose relative error is below 1.2e-7 everywhere.
_ERFC = (
    -1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806,
    0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277,
)  # fmt: skip


def _direct(op: str) -> Rule:
    return lambda x, *others: x.apply(op, *others)


def _or_for_bool(logical: str, op: str) -> Rule:
    return lambda a, b: a.apply(logical if a.dtype == "bool" else op, b)


def _bits(x: Value) -> int:
    return 64 if x.dtype == "int64" else 32


def _div(a: Value, b: Value) -> Value:
    if a.is_float or b.number not in (None, -1):
        return a / b
    # The lowest integer over -1 stops a runtime that leaves it to the processor.
    negates = b.equals(-1)
    return where(negates, -a, a / where(negates, 1, b))


def _fmod(a: Value, b: Value) -> Value:
    # ONNX Runtime takes an integer's fmod in float64, which rounds large ones.
    return a.apply("Mod", b, fmod=1) if a.is_float else a - _div(a, b) * b


def _pow(a: Value, b: Value) -> Value:
    if a.is_float:
        return a.apply("Pow", b)
    result, square, fixed = a.like(1), a, b.number
    if fixed is not None and fixed >= 0:
        for bit in range(fixed.bit_length()):
            result, square = result * square if fixed >> bit & 1 else result, square * square
        return result
    for bit in range(_bits(a) - 1):
        result = where(b.apply("BitwiseAnd", 1 << bit).equals(0), result, result * square)
        square *= square
    return where((b < 0) & ~(a.equals(1) | a.equals(-1)), 0, result)


def _powers_of_two(count: Value, most: int) -> Value:
    """2 ** count for counts from 0 to `most`, wrapped, and the nearest of those for others."""
    table = [-(1 << n) if n == _bits(count) - 1 else 1 << n for n in range(most + 1)]
    if count.number is not None:
        return count.like(table[min(max(count.number, 0), most)])
    held = where(count < 0, 0, where(count > most, most, count))
    return gather(count.graph.literal(table, count.dtype), held, 0)


def _shift_left(a: Value, b: Value) -> Value:
    # ONNX shifts only unsigned integers.
    return where((b < 0) | (b > _bits(a) - 1), 0, a * _powers_of_two(b, _bits(a) - 1))


def _shift_right(a: Value, b: Value) -> Value:
    sign = -(a < 0).to(a.dtype)
    shifted = (a.apply("BitwiseXor", sign) / _powers_of_two(b, _bits(a) - 2)).apply(
        "BitwiseXor", sign
    )
    return where((b < 0) | (b > _bits(a) - 2), sign, shifted)


def _is_negative(x: Value) -> Value:
    """True for -0 too."""
    return (x < 0) | (1 / x < 0)


def _atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    slope = where(rise.equals(0), run * 0, where(rise.equals(run), 1, rise / run))
    angle = where(rise.equals(0) & run.equals(math.inf), 0, slope).apply("Atan")
    angle = where(_is_negative(x), math.pi - angle, angle)
    return angle * where(_is_negative(y), y.like(-1), 1)


def _expm1(x: Value) -> Value:
    # Kahan's way: the rounding error of exp cancels in the quotient.
    power = x.apply("Exp")
    near = where(power.equals(1), x, (power - 1) * x / power.apply("Log"))
    return where(abs(x) < 0.5, near, power - 1)


def _log1p(x: Value) -> Value:
    total = x + 1
    near = where(total.equals(1), x, total.apply("Log") * x / (total - 1))
    return where(abs(x) < 0.5, near, total.apply("Log"))


def _erfc(x: Value) -> Value:
    if x.dtype == "float64":
        raise UnsupportedError("of float64")
    z = abs(x).to("float64")
    t = 1 / (z * 0.5 + 1)
    series = t.like(_ERFC[-1])
    for coefficient in _ERFC[-2::-1]:
        series = series * t + coefficient
    tail = t * (series - z * z).apply("Exp")
    return where(x < 0, 2 - tail, tail).to(x.dtype)


def _for_integers_too(rule: Rule) -> Rule:
    """For one that ONNX lacks for bool."""

    def on_integers(*operands: Value) -> Value:
        a, b = (x.to("int32") if x.dtype == "bool" else x for x in operands[-2:])
        return rule(*operands[:-2], a, b)

    return on_integers


def _extreme(op: str, logical: str) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        if a.dtype == "int64":  # ONNX Runtime's Max and Min compare only a part of its bits.
            return where(a > b if op == "Max" else a < b, a, b)
        return a.apply(logical if a.dtype == "bool" else op, b)

    return rule


def _silu_backward(grad: Value, x: Value) -> Value:
    s = x.apply("Sigmoid")
    return grad * s * (x * (1 - s) + 1)


def _gelu_backward(grad: Value, x: Value) -> Value:
    cdf = ((x * math.sqrt(0.5)).apply("Erf") + 1) * 0.5
    return grad * (cdf + x * (x * x * -0.5).apply("Exp") / math.sqrt(2 * math.pi))


def _gelu_tanh_backward(grad: Value, x: Value) -> Value:
    root = math.sqrt(2 / math.pi)
    s = ((x * (x * x * 0.044715 + 1) * root).apply("Tanh") + 1) * 0.5
    return grad * (s + x * s * (1 - s) * (x * x * (3 * 0.044715) + 1) * (2 * root))


RULES: dict[str, Rule] = {
    **{name: _direct(name.title()) for name in _SAME_IN_ONNX.split()},
    "add": _or_for_bool("Or", "Add"),
    "mul": _or_for_bool("And", "Mul"),
    "maximum": _extreme("Max", "Or"),
    "minimum": _extreme("Min", "And"),
    "bitwise_and": _or_for_bool("And", "BitwiseAnd"),
    "bitwise_or": _or_for_bool("Or", "BitwiseOr"),
    "bitwise_xor": _or_for_bool("Xor", "BitwiseXor"),
    "div": _div,
    "fmod": _fmod,
    "pow": _pow,
    "atan2": _atan2,
    "eq": Value.equals,
    "lt": _for_integers_too(Value.__lt__),
    "where": _for_integers_too(where),
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "expm1": _expm1,
    "log1p": _log1p,
    "erfc": _erfc,
    "relu": lambda x: x.apply("Relu") if x.is_float else where(x < 0, 0, x),
    "gelu_tanh": lambda x: x.apply("Gelu", approximate="tanh"),
    "silu": lambda x: x * x.apply("Sigmoid"),
    "relu_backward": lambda grad, result: where((result > 0) | result.is_nan(), grad, 0),
    "silu_backward": _silu_backward,
    "gelu_backward": _gelu_backward,
    "gelu_tanh_backward": _gelu_tanh_backward,
}
