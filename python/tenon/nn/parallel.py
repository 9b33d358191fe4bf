"""Training one model on many ranks, each with its own share of the data."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tenon import _C, Tensor
from tenon._trees import leaves
from tenon.nn.module import Module

if TYPE_CHECKING:
    from tenon.distributed import ProcessGroup

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Starts every rank from rank 0's parameters and buffers, and averages gradients in backward.

    The module and its inputs are on their device already, so `device_ids` and `output_device` have
    no effect. Nor has `gradient_as_bucket_view`: new gradients are always views of a bucket.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[object] | None = None,
        output_device: object = None,
        *,
        broadcast_buffers: bool = True,
        process_group: "ProcessGroup | None" = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
    ) -> None:
        from tenon.distributed._groups import chosen

        if device_ids is not None and len(device_ids) > 1:
            raise ValueError("DistributedDataParallel: a rank has one device, so start more ranks")
        self.module = module
        self.process_group = chosen(process_group)
        if self.process_group._handle is None:
            raise ValueError("DistributedDataParallel: this rank is not in the group")
        self._averager = _C._average_gradients(
            list(module.named_parameters()),
            list(module.buffers()),
            self.process_group._handle,
            bool(broadcast_buffers),
            bool(find_unused_parameters),
            25 if bucket_cap_mb is None else bucket_cap_mb,
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self._averager.before_forward(list(self.module.buffers()))
        result = self.module(*args, **kwargs)
        self._averager.after_forward([x for x in leaves(result) if isinstance(x, Tensor)])
        return result

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in it only add up, until the next one outside it."""
        before, self._averager.syncs = self._averager.syncs, False
        try:
            yield
        finally:
            self._averager.syncs = before
