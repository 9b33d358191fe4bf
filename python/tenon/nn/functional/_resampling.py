"""Resizing, sampling, padding and rearranging images."""

from collections.abc import Sequence

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.nn.functional._arguments import Floats, Ints, as_list

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

channel_shuffle = _C.channel_shuffle
fold = _C.col2im
pad = _C.pad
pixel_shuffle = _C.pixel_shuffle
pixel_unshuffle = _C.pixel_unshuffle
unfold = _C.im2col


@overridable
def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: Floats | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after the channels to `size`, or by `scale_factor`."""
    scales = as_list(scale_factor)
    return _C.interpolate(
        input, size, scales, mode, align_corners, bool(recompute_scale_factor), antialias
    )


@overridable
def upsample(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: Floats | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of interpolate."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@overridable
def upsample_nearest(
    input: Tensor, size: Ints | None = None, scale_factor: Floats | None = None
) -> Tensor:
    """interpolate in the mode "nearest"."""
    return interpolate(input, size, scale_factor)


@overridable
def upsample_bilinear(
    input: Tensor, size: Ints | None = None, scale_factor: Floats | None = None
) -> Tensor:
    """interpolate in the mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", True)


@overridable
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of an image or a volume at the places in a grid, which run from -1 to 1."""
    return _C.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


@overridable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for grid_sample that applies a batch of affine maps."""
    return _C.affine_grid(theta, size, bool(align_corners))
