"""Convolutions."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from tenon import _C, Tensor
from tenon.nn import functional as F
from tenon.nn._layers.base import Device, DType, Ints, new_parameter, per_axis, settings_text
from tenon.nn._module import Module

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _ConvNd(Module):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        name, rank = type(self).__name__, self._rank
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(kernel_size, rank)
        self.stride, self.dilation = per_axis(stride, rank), per_axis(dilation, rank)
        self.padding = padding if isinstance(padding, str) else per_axis(padding, rank)
        self.padding_mode = padding_mode
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} and {out_channels} channels do not form {groups} groups"
            )
        if len(self.kernel_size) != rank:
            raise ValueError(f"{name}: the kernel {kernel_size} does not have {rank} sizes")
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"{name}: there is no padding_mode {padding_mode!r}")
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f'{name}: the padding is "same", "valid" or numbers, not {padding!r}')
        if padding == "same" and set(self.stride) != {1}:
            raise ValueError(f'{name}: the padding "same" needs a stride of 1, not {stride}')
        rows, columns = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self.weight = new_parameter([rows, columns // groups, *self.kernel_size], device, dtype)
        self.bias = new_parameter([out_channels], device, dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _C._init_affine(self.weight, self.bias)

    def _reach(self) -> list[int]:
        """Along each axis, how far the last tap is from the first."""
        return [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]

    def _margins(self) -> list[int]:
        """The padding as F.pad takes it."""
        if isinstance(self.padding, str):
            totals = self._reach() if self.padding == "same" else [0] * self._rank
        else:
            totals = [2 * side for side in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def forward(self, input: Tensor) -> Tensor:
        padding: Ints | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return type(self)._function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        settings = settings_text(
            self,
            "kernel_size",
            "stride",
            padding=zeros,
            dilation=ones,
            groups=1,
            padding_mode="zeros",
        )
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {settings}{bias}"


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f"{type(self).__name__}: pads only with zeros, and by numbers")
        sizes = (in_channels, out_channels, kernel_size)
        super().__init__(*sizes, stride, padding, dilation, groups, bias, "zeros", device, dtype)
        self.output_padding = per_axis(output_padding, self._rank)

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        rank = self._rank
        axes = zip(
            input.shape[-rank:], self.stride, self._margins()[::-2], self._reach(), strict=True
        )
        least = [(size - 1) * stride - 2 * side + reach + 1 for size, stride, side, reach in axes]
        most = [size + stride - 1 for size, stride in zip(least, self.stride, strict=True)]
        wanted = output_size[-rank:]
        if len(output_size) not in (rank, input.dim()) or not all(
            low <= size <= high for low, size, high in zip(least, wanted, most, strict=True)
        ):
            raise ValueError(f"output_size must be from {least} to {most}, not {list(output_size)}")
        return tuple(size - low for size, low in zip(wanted, least, strict=True))

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        return type(self)._function(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )


class Conv1d(_ConvNd):
    """A convolution over [batch, channels, length]."""

    _rank = 1
    _function = staticmethod(F.conv1d)


class Conv2d(_ConvNd):
    """A convolution over [batch, channels, height, width]."""

    _rank = 2
    _function = staticmethod(F.conv2d)


class Conv3d(_ConvNd):
    """A convolution over [batch, channels, depth, height, width]."""

    _rank = 3
    _function = staticmethod(F.conv3d)


class ConvTranspose1d(_ConvTransposeNd):
    """A transposed convolution over [batch, channels, length]."""

    _rank = 1
    _function = staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTransposeNd):
    """A transposed convolution over [batch, channels, height, width]."""

    _rank = 2
    _function = staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_ConvTransposeNd):
    """A transposed convolution over [batch, channels, depth, height, width]."""

    _rank = 3
    _function = staticmethod(F.conv_transpose3d)
