"""The schemes of quantized tensors, and how such a tensor is printed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tenon import _types

if TYPE_CHECKING:
    from tenon._tensor import Tensor

__all__ = ["per_channel_affine", "per_tensor_affine", "qscheme"]


class qscheme(_types._Constant):
    """Whether a tensor has one scale and zero point, or one for each index of a dimension."""

    __module__ = "tenon"


per_tensor_affine = qscheme("per_tensor_affine")
per_channel_affine = qscheme("per_channel_affine")


def parameters_of(tensor: "Tensor") -> dict[str, Any]:
    if tensor.qscheme() is per_tensor_affine:
        return {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return {
        "scale": tensor.q_per_channel_scales(),
        "zero_point": tensor.q_per_channel_zero_points(),
        "axis": tensor.q_per_channel_axis(),
    }


def has_scales(tensor: "Tensor") -> bool:
    """False for a new empty_like(), and for a view that merges the channels away."""
    try:
        tensor.qscheme()
    except RuntimeError:
        return False
    return True


def remarks(tensor: "Tensor") -> Iterator[str]:
    if not has_scales(tensor):
        return
    yield f"quantization_scheme={tensor.qscheme()}"
    yield from (f"{name}={value!r}" for name, value in parameters_of(tensor).items())
