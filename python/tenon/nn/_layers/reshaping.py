"""Layers that reshape, resize or pad."""

from collections.abc import Sequence
from typing import Any, ClassVar

import tenon
from tenon import Tensor
from tenon.nn import functional as F
from tenon.nn._layers.base import FunctionLayer, Ints, applies, per_axis
from tenon.nn._module import Module

__all__ = [
    "ChannelShuffle",
    "Flatten",
    "Fold",
    "Identity",
    "PixelShuffle",
    "PixelUnshuffle",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "Unflatten",
    "Unfold",
    "Upsample",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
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


class _Pad(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Ints) -> None:
        self.padding = per_axis(padding, 2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class ZeroPad1d(_Pad):
    """Pads the last dimension with zeros."""

    _rank, _mode = 1, "constant"


class ZeroPad2d(_Pad):
    """Pads the last two dimensions with zeros."""

    _rank, _mode = 2, "constant"


class ZeroPad3d(_Pad):
    """Pads the last three dimensions with zeros."""

    _rank, _mode = 3, "constant"


class ReflectionPad1d(_Pad):
    """Pads the last dimension with a mirror image."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with a mirror image."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three dimensions with a mirror image."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dimension with the edge."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions with the edge."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three dimensions with the edge."""

    _rank, _mode = 3, "replicate"
