"""The linear layer."""

from tenon import _C, Tensor
from tenon.nn import functional as F
from tenon.nn._layers.base import Device, DType, new_parameter, settings_text
from tenon.nn._module import Module

__all__ = ["Linear"]


class Linear(Module):
    """input @ weight.T + bias"""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter([out_features, in_features], device, dtype)
        self.bias = new_parameter([out_features], device, dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _C._init_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{settings_text(self, 'in_features', 'out_features')}, bias={self.bias is not None}"
