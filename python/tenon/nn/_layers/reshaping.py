"""Layers that reshape or resize."""

from collections.abc import Sequence
from typing import Any

import tenon
from tenon import Tensor
from tenon.nn import functional as F
from tenon.nn._layers.base import FunctionLayer, Ints, applies
from tenon.nn._module import Module

__all__ = [
    "ChannelShuffle",
    "Flatten",
    "Fold",
    "Identity",
    "PixelShuffle",
    "PixelUnshuffle",
    "Unflatten",
    "Unfold",
    "Upsample",
]


class Identity(Module):
    """Returns its input, whatever it was made with."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


@applies(tenon.flatten)
class Flatten(FunctionLayer):
    start_dim: int = 1
    end_dim: int = -1


@applies(tenon.unflatten)
class Unflatten(FunctionLayer):
    dim: int
    unflattened_size: Sequence[int]

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)


@applies(F.interpolate)
class Upsample(FunctionLayer):
    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None


@applies(F.pixel_shuffle)
class PixelShuffle(FunctionLayer):
    upscale_factor: int


@applies(F.pixel_unshuffle)
class PixelUnshuffle(FunctionLayer):
    downscale_factor: int


@applies(F.channel_shuffle)
class ChannelShuffle(FunctionLayer):
    groups: int


@applies(F.unfold)
class Unfold(FunctionLayer):
    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1


@applies(F.fold)
class Fold(FunctionLayer):
    output_size: Ints
    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1
