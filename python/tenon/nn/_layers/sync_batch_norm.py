"""Batch norm over the batches of all ranks."""

from typing import TYPE_CHECKING, Any

import tenon
from tenon import Tensor
from tenon.autograd import Function
from tenon.nn._layers.base import Device, DType
from tenon.nn._layers.normalization import _BatchNorm
from tenon.nn._module import Module

if TYPE_CHECKING:
    from tenon.distributed import ProcessGroup

__all__ = ["SyncBatchNorm"]


class _SumOverRanks(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: "ProcessGroup | None") -> Tensor:
        ctx.group, total = group, x.clone()
        tenon.distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _SumOverRanks.apply(grad, ctx.group), None


class SyncBatchNorm(_BatchNorm):
    """In training, its mean and variance are those of all ranks' batches, of whatever sizes."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "ProcessGroup | None" = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: "ProcessGroup | None" = None
    ) -> Module:
        """The module, with each batch norm replaced by one that shares its tensors."""
        if not isinstance(module, _BatchNorm):
            for name, child in list(module._modules.items()):
                if child is not None:
                    setattr(module, name, cls.convert_sync_batchnorm(child, process_group))
            return module
        settings = module.eps, module.momentum, module.affine, module.track_running_stats
        made = cls(module.num_features, *settings, process_group)
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            setattr(made, name, getattr(module, name))
        return made.train(module.training)

    def forward(self, input: Tensor) -> Tensor:
        group, dist = self.process_group, tenon.distributed
        if not (self.training and dist.is_initialized() and dist.get_world_size(group) > 1):
            return super().forward(input)
        self._check_rank(input)
        x = input.to(tenon.promote_types(input.dtype, tenon.float32))
        others, per_channel = [0, *range(2, x.dim())], [-1] + [1] * (x.dim() - 2)
        counted = tenon.tensor(x.numel() // self.num_features, device="cpu")
        dist.all_reduce(counted, group=group)
        if (count := int(counted)) < 2:
            raise ValueError("SyncBatchNorm: training needs more than one value per channel")
        mean = _SumOverRanks.apply(x.sum(others), group) / count
        centred = x - mean.view(per_channel)
        var = _SumOverRanks.apply(centred.square().sum(others), group) / count
        if self.track_running_stats and self.running_mean is not None:
            self._track(mean.detach(), var.detach() * (count / (count - 1)))
        result: Tensor = centred * (var + self.eps).rsqrt().view(per_channel)
        if self.weight is not None:
            result = result * self.weight.view(per_channel)
        if self.bias is not None:
            result = result + self.bias.view(per_channel)
        return result.to(input.dtype)

    def _track(self, mean: Tensor, var: Tensor) -> None:
        batches = self.num_batches_tracked.add_(1)
        momentum = 1 / batches.item() if self.momentum is None else self.momentum
        for running, new in ((self.running_mean, mean), (self.running_var, var)):
            running.lerp_(new.to(running.dtype), momentum)

    def _check_rank(self, input: Tensor) -> None:
        if input.dim() < 2 or input.size(1) != self.num_features:
            shape, channels = list(input.shape), self.num_features
            raise ValueError(f"SyncBatchNorm: needs {channels} channels, not the shape {shape}")
