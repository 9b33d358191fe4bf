"""Windows of M points. Unless `sym`, each is the one of M + 1 points without its last."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from tenon import _C, Tensor, _types

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


class _Options(TypedDict, total=False):
    dtype: _types.dtype | None
    layout: _types.layout | None
    device: _types.DeviceLike
    requires_grad: bool


def general_cosine(
    M: int, *, a: Sequence[float], sym: bool = True, **options: Unpack[_Options]
) -> Tensor:
    """The sum of a[k] * cos(k * t), with t from -pi to pi."""
    return _C.general_cosine_window(M, a, not sym, **options)


def general_hamming(
    M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[_Options]
) -> Tensor:
    """general_cosine with the coefficients alpha and 1 - alpha."""
    return _C.hamming_window(M, not sym, alpha, 1 - alpha, **options)


def hamming(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """general_cosine with the coefficients 0.54 and 0.46."""
    return _C.hamming_window(M, not sym, **options)


def hann(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """One period of a raised cosine."""
    return _C.hann_window(M, not sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """general_cosine with the coefficients 0.42, 0.5 and 0.08."""
    return _C.blackman_window(M, not sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """The general_cosine of four terms that has the lowest side lobes."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """A triangle."""
    return _C.bartlett_window(M, not sym, **options)


def cosine(M: int, *, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """Half a period of the cosine."""
    return _C.cosine_window(M, not sym, **options)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    **options: Unpack[_Options],
) -> Tensor:
    """exp(-|n - center| / tau). By default the centre is the middle."""
    return _C.exponential_window(M, not sym, tau, center, **options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """exp(-(n / std)^2 / 2), with n counted from the middle."""
    return _C.gaussian_window(M, not sym, std, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[_Options]) -> Tensor:
    """i0(beta * sqrt(1 - t^2)) / i0(beta), with t from -1 to 1."""
    return _C.kaiser_window(M, not sym, beta, **options)
