"""Optimizers for parameters that other workers own."""

from collections.abc import Callable, Iterable
from typing import Any

import tenon.optim
from tenon import _C, Tensor
from tenon.distributed import rpc
from tenon.futures import wait_all

__all__ = ["DistributedOptimizer"]

_BUILT_IN = {
    f"tenon.optim.{name}": getattr(tenon.optim, name)
    for name in ("SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "RMSprop")
}


def _make(
    name: str, references: list[rpc.RRef[Tensor]], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tenon.optim.Optimizer:
    make = _BUILT_IN.get(name) or rpc._functions.get(name)
    if make is None:
        raise ValueError(f"no optimizer is registered as {name!r}")
    optimizer: tenon.optim.Optimizer
    optimizer = make([reference.local_value() for reference in references], *args, **kwargs)
    return optimizer


def _step(reference: rpc.RRef[tenon.optim.Optimizer], context_id: int | None) -> None:
    """Without an id, it only says whether the optimizer could be made."""
    optimizer = reference.local_value()
    if context_id is not None:
        _C._step_in_context(context_id, optimizer._parameters(), optimizer.step)


rpc._add("tenon.python.optim.make", _make)
rpc._add("tenon.python.optim.step", _step)


class DistributedOptimizer:
    """An `optimizer_class(parameters, *args, **kwargs)` on each worker that owns some of them.

    The class is one of tenon.optim's, or one that was given to rpc.register.
    """

    def __init__(
        self,
        optimizer_class: Callable[..., tenon.optim.Optimizer],
        params_rref: Iterable[rpc.RRef[Any]],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        built_in = (name for name, known in _BUILT_IN.items() if known is optimizer_class)
        name = next(built_in, None) or rpc._name_of(optimizer_class)
        by_owner: dict[int, list[rpc.RRef[Any]]] = {}
        for reference in params_rref:
            if not isinstance(reference, rpc.RRef):
                raise TypeError(f"expected RRefs of parameters, not {type(reference).__name__}")
            by_owner.setdefault(reference.owner().id, []).append(reference)
        if not by_owner:
            raise ValueError("DistributedOptimizer: there are no parameters")
        self._optimizers = [
            rpc.remote(owner, _make, (name, owned, args, kwargs))
            for owner, owned in by_owner.items()
        ]
        self._step_all(None)

    def step(self, context_id: int) -> None:
        """Steps with the context's gradients. A worker takes one step at a time."""
        _C._context_check("step", context_id)
        self._step_all(context_id)

    def _step_all(self, context_id: int | None) -> None:
        wait_all([rpc.rpc_async(one.owner(), _step, (one, context_id)) for one in self._optimizers])
