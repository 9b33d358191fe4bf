"""Activations and softmaxes."""

from tenon import _C, Tensor, _notices
from tenon import dtype as _dtype
from tenon._overriding import overridable
from tenon.nn.functional._arguments import applied

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

gelu = _C.gelu
glu = _C.glu
hardshrink = _C.hardshrink
logsigmoid = _C.logsigmoid
prelu = _C.prelu
sigmoid = _C.sigmoid
softplus = _C.softplus
softshrink = _C.softshrink
softsign = _C.softsign
tanh = _C.tanh
tanhshrink = _C.tanhshrink


@overridable
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return input.relu_() if inplace else _C.relu(input)


@overridable
def relu_(input: Tensor) -> Tensor:
    """relu, in place."""
    return input.relu_()


@overridable
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, held between 0 and 6."""
    return applied(_C.relu6, input, inplace)


@overridable
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, held between two limits."""
    return applied(_C.hardtanh, input, inplace, min_val, max_val)


@overridable
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """hardtanh, in place."""
    return applied(_C.hardtanh, input, True, min_val, max_val)


@overridable
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where x is at most the threshold, and otherwise x."""
    return applied(_C.threshold, input, inplace, threshold, value)


@overridable
def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """threshold, in place."""
    return applied(_C.threshold, input, True, threshold, value)


@overridable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and otherwise x times the slope."""
    return applied(_C.leaky_relu, input, inplace, negative_slope)


@overridable
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """leaky_relu, in place."""
    return applied(_C.leaky_relu, input, True, negative_slope)


@overridable
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """leaky_relu with random slopes while training, and otherwise their mean."""
    return applied(_C.rrelu, input, inplace, lower, upper, training)


@overridable
def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """rrelu, in place."""
    return applied(_C.rrelu, input, True, lower, upper, training)


@overridable
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and otherwise alpha * (exp(x) - 1)."""
    return applied(_C.elu, input, inplace, alpha)


@overridable
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """elu, in place."""
    return applied(_C.elu, input, True, alpha)


@overridable
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and otherwise alpha * (exp(x / alpha) - 1)."""
    return applied(_C.celu, input, inplace, alpha)


@overridable
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """celu, in place."""
    return applied(_C.celu, input, True, alpha)


@overridable
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """The multiple of elu that keeps a mean of 0 and a variance of 1."""
    return applied(_C.selu, input, inplace)


@overridable
def selu_(input: Tensor) -> Tensor:
    """selu, in place."""
    return applied(_C.selu, input, True)


@overridable
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return applied(_C.silu, input, inplace)


@overridable
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return applied(_C.mish, input, inplace)


@overridable
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """relu6(x + 3) / 6."""
    return applied(_C.hardsigmoid, input, inplace)


@overridable
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return applied(_C.hardswish, input, inplace)


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    if dim is not None:
        return dim
    return 0 if input.dim() in (0, 1, 3) else 1


@overridable
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return _C.softmax(input, _softmax_dim(input, dim), dtype)


@overridable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """The logarithm of softmax, without overflow."""
    return _C.log_softmax(input, _softmax_dim(input, dim), dtype)


@overridable
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """The softmax of -x."""
    return _C.softmin(input, _softmax_dim(input, dim), dtype)


@overridable
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable sample of categories. `eps` has no effect, as in PyTorch."""
    if eps != 1e-10:
        _notices.warn("gumbel_softmax: eps has no effect")
    return _C.gumbel_softmax(logits, tau, hard, dim)
