"""Activations."""

from tenon import Tensor
from tenon.nn import functional as F
from tenon.nn import init as _init
from tenon.nn._layers.base import (
    Device,
    DType,
    FunctionLayer,
    RandomLayer,
    applies,
    new_parameter,
    settings_text,
)
from tenon.nn._module import Module

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
]


@applies(F.relu)
class ReLU(FunctionLayer):
    inplace: bool = False


@applies(F.relu6)
class ReLU6(FunctionLayer):
    inplace: bool = False


@applies(F.leaky_relu)
class LeakyReLU(FunctionLayer):
    negative_slope: float = 0.01
    inplace: bool = False


@applies(F.elu)
class ELU(FunctionLayer):
    alpha: float = 1.0
    inplace: bool = False


@applies(F.celu)
class CELU(FunctionLayer):
    alpha: float = 1.0
    inplace: bool = False


@applies(F.selu)
class SELU(FunctionLayer):
    inplace: bool = False


@applies(F.gelu)
class GELU(FunctionLayer):
    approximate: str = "none"


@applies(F.silu)
class SiLU(FunctionLayer):
    inplace: bool = False


@applies(F.mish)
class Mish(FunctionLayer):
    inplace: bool = False


@applies(F.glu)
class GLU(FunctionLayer):
    dim: int = -1


@applies(F.sigmoid)
class Sigmoid(FunctionLayer):
    pass


@applies(F.logsigmoid)
class LogSigmoid(FunctionLayer):
    pass


@applies(F.hardsigmoid)
class Hardsigmoid(FunctionLayer):
    inplace: bool = False


@applies(F.hardswish)
class Hardswish(FunctionLayer):
    inplace: bool = False


@applies(F.tanh)
class Tanh(FunctionLayer):
    pass


@applies(F.hardtanh)
class Hardtanh(FunctionLayer):
    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


@applies(F.tanhshrink)
class Tanhshrink(FunctionLayer):
    pass


@applies(F.hardshrink)
class Hardshrink(FunctionLayer):
    lambd: float = 0.5


@applies(F.softshrink)
class Softshrink(FunctionLayer):
    lambd: float = 0.5


@applies(F.softplus)
class Softplus(FunctionLayer):
    beta: float = 1.0
    threshold: float = 20.0


@applies(F.softsign)
class Softsign(FunctionLayer):
    pass


@applies(F.threshold)
class Threshold(FunctionLayer):
    threshold: float
    value: float
    inplace: bool = False


@applies(F.softmax)
class Softmax(FunctionLayer):
    dim: int | None = None


@applies(F.softmin)
class Softmin(FunctionLayer):
    dim: int | None = None


@applies(F.log_softmax)
class LogSoftmax(FunctionLayer):
    dim: int | None = None


class PReLU(Module):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter([num_parameters], device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return settings_text(self, "num_parameters")


@applies(F.rrelu)
class RReLU(RandomLayer):
    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False
