"""Pooling."""

from collections.abc import Sequence

from tenon.nn import functional as F
from tenon.nn._layers.base import FunctionLayer, Ints, applies

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _Pool(FunctionLayer):
    def __post_init__(self) -> None:
        stride: Ints | None = vars(self)["stride"]
        vars(self)["stride"] = self.kernel_size if stride is None else stride


@applies()
class _MaxPool(_Pool):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False


@applies(F.max_pool1d)
class MaxPool1d(_MaxPool):
    pass


@applies(F.max_pool2d)
class MaxPool2d(_MaxPool):
    pass


@applies(F.max_pool3d)
class MaxPool3d(_MaxPool):
    pass


@applies()
class _AvgPool(_Pool):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True


@applies(F.avg_pool1d)
class AvgPool1d(_AvgPool):
    pass


@applies(F.avg_pool2d)
class AvgPool2d(_AvgPool):
    divisor_override: int | None = None


@applies(F.avg_pool3d)
class AvgPool3d(_AvgPool):
    divisor_override: int | None = None


@applies()
class _LPPool(FunctionLayer):
    norm_type: float
    kernel_size: Ints
    stride: Ints | None = None
    ceil_mode: bool = False


@applies(F.lp_pool1d)
class LPPool1d(_LPPool):
    pass


@applies(F.lp_pool2d)
class LPPool2d(_LPPool):
    pass


@applies(F.lp_pool3d)
class LPPool3d(_LPPool):
    pass


@applies()
class _AdaptivePool(FunctionLayer):
    output_size: int | Sequence[int | None]


@applies(F.adaptive_avg_pool1d)
class AdaptiveAvgPool1d(_AdaptivePool):
    pass


@applies(F.adaptive_avg_pool2d)
class AdaptiveAvgPool2d(_AdaptivePool):
    pass


@applies(F.adaptive_avg_pool3d)
class AdaptiveAvgPool3d(_AdaptivePool):
    pass


@applies()
class _AdaptiveMaxPool(_AdaptivePool):
    return_indices: bool = False


@applies(F.adaptive_max_pool1d)
class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    pass


@applies(F.adaptive_max_pool2d)
class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    pass


@applies(F.adaptive_max_pool3d)
class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    pass
