"""Ways to fill a parameter. Each changes its tensor in place, unrecorded, and returns it."""

from tenon import _C, Generator, Tensor, _overriding, no_grad

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for what a nonlinearity takes from the variance."""
    return _C._init_gain(nonlinearity, param)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    return _C._init_fans(tensor)


@_overriding.overridable
def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value everywhere."""
    with no_grad():
        return tensor.fill_(val)


@_overriding.overridable
def zeros_(tensor: Tensor) -> Tensor:
    """0 everywhere."""
    return constant_(tensor, 0)


@_overriding.overridable
def ones_(tensor: Tensor) -> Tensor:
    """1 everywhere."""
    return constant_(tensor, 1)


@_overriding.overridable
def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    return _C._init_eye(tensor)


@_overriding.overridable
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many channels as it can."""
    return _C._init_dirac(tensor, groups)


@_overriding.overridable
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform between `a` and `b`."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


@_overriding.overridable
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """The normal distribution."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


@_overriding.overridable
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """The normal distribution, restricted to [a, b]."""
    return _C._drawing_from(generator, lambda: _C._init_trunc_normal(tensor, mean, std, a, b))


@_overriding.overridable
def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with the variance 2 gain^2 / (fan_in + fan_out)."""
    return _C._drawing_from(generator, lambda: _C._init_xavier_uniform(tensor, gain))


@_overriding.overridable
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with the variance 2 gain^2 / (fan_in + fan_out)."""
    return _C._drawing_from(generator, lambda: _C._init_xavier_normal(tensor, gain))


@_overriding.overridable
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with the variance gain^2 / fan. `a` is the slope of a leaky ReLU."""
    return _C._drawing_from(
        generator, lambda: _C._init_kaiming_uniform(tensor, a, mode, nonlinearity)
    )


@_overriding.overridable
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with the variance gain^2 / fan. `a` is the slope of a leaky ReLU."""
    return _C._drawing_from(
        generator, lambda: _C._init_kaiming_normal(tensor, a, mode, nonlinearity)
    )


@_overriding.overridable
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, times `gain`."""
    return _C._drawing_from(generator, lambda: _C._init_orthogonal(tensor, gain))
