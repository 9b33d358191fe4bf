"""Training one model on many ranks, each with its own share of the data."""

import contextlib
import dataclasses
import operator
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tenon import _C, Tensor, _trees, is_grad_enabled
from tenon.nn._module import Module

if TYPE_CHECKING:
    from tenon.distributed import ProcessGroup

__all__ = ["DistributedDataParallel"]


def _tensors_in(result: object) -> list[Tensor]:
    """Also those in the fields of a dataclass or another object."""
    found, pending = [], [result]
    seen: dict[int, object] = {}
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, Mapping):
            pending += item.values()
        elif isinstance(item, list | tuple | set):
            pending += item
        elif isinstance(item, Module | type | types.ModuleType):
            continue
        elif dataclasses.is_dataclass(item):
            pending += (getattr(item, field.name, None) for field in dataclasses.fields(item))
        else:
            pending += getattr(item, "__dict__", {}).values()
    return found


class DistributedDataParallel(Module):
    """Starts every rank from rank 0's parameters and buffers, and averages gradients in backward.

    With `device_ids`, tensors among the inputs are moved to the module's device. Results stay
    there, whatever `output_device` says. New gradients are always views of a bucket, as with
    `gradient_as_bucket_view`. `static_graph` allows unused parameters. A deep copy joins the other
    ranks' copies in its first forward pass that needs gradients. Until then it is its rank's alone.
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
        static_graph: bool = False,
    ) -> None:
        from tenon.distributed._groups import chosen

        if not isinstance(module, Module):
            kind = type(module).__name__
            raise TypeError(f"DistributedDataParallel: expected a module, not {kind}")
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError("DistributedDataParallel: a rank has one device, so start more ranks")
        self.module, self.device_ids = module, device_ids
        self.process_group = chosen(process_group)
        self.require_backward_grad_sync = True
        self._settings = (
            bool(broadcast_buffers),
            bool(find_unused_parameters or static_graph),
            25 if bucket_cap_mb is None else bucket_cap_mb,
        )
        self._averager: _C._GradientAverager | None = None
        self._join()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_averager": None, "_averaged": {}}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            args, kwargs = self._moved((args, kwargs))
        if is_grad_enabled():
            self._check_parameters()
        if (averager := self._averager) is None:
            return self._call_module(*args, **kwargs)
        averager.syncs = bool(self.require_backward_grad_sync)
        averager.before_forward(list(self.module.buffers()))
        result = self._call_module(*args, **kwargs)
        averager.after_forward(_tensors_in(result))
        return result

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in it only add up, until the next one outside it."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _call_module(self, /, *args: Any, **kwargs: Any) -> Any:
        """What tenon.compile replaces."""
        return self.module(*args, **kwargs)

    def _moved(self, inputs: Any) -> Any:
        if (parameter := next(self.module.parameters(), None)) is None:
            return inputs
        leaves = _trees.leaves(inputs)
        moved = [x.to(parameter.device) if isinstance(x, Tensor) else x for x in leaves]
        return inputs if all(map(operator.is_, moved, leaves)) else _trees.rebuilt(inputs, moved)

    def _join(self) -> None:
        if (handle := self.process_group._handle) is None:
            raise ValueError("DistributedDataParallel: this rank is not in the group")
        named, buffers = list(self.module.named_parameters()), list(self.module.buffers())
        self._averager = _C._average_gradients(named, buffers, handle, *self._settings)
        self._averaged = {id(x): x for _, x in named if x.requires_grad}

    def _check_parameters(self) -> None:
        """A parameter that is trained without being averaged would let the ranks drift apart."""
        for name, x in self.module.named_parameters():
            if id(x) not in self._averaged and x.requires_grad and x.is_leaf:
                if self._averager is not None:
                    raise RuntimeError(
                        f"DistributedDataParallel: {name} was added, replaced or unfrozen after "
                        "wrapping, so its gradient would not be averaged. Wrap the module again."
                    )
                self._join()
