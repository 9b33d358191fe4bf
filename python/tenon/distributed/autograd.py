"""Backward passes across RPC, each in a context of its own."""

import contextlib
from collections.abc import Iterator, Sequence

from tenon import _C, Tensor

__all__ = ["backward", "context", "get_gradients"]


@contextlib.contextmanager
def context() -> Iterator[int]:
    """Records this thread's calls, and those that they make, under the id that it gives.

    Its graph and gradients go with it, on every worker.
    """
    opened = _C._AutogradContext()
    try:
        yield opened.id()
    finally:
        opened.close()


def backward(context_id: int, roots: Sequence[Tensor], retain_graph: bool = False) -> None:
    """Adds the gradients of `roots` to the context's, on every worker that took part.

    No `grad` changes. The graph lasts as long as the context, whatever `retain_graph` says.
    """
    if isinstance(roots, Tensor):
        raise TypeError("backward: roots is a list of tensors, as in backward(context_id, [loss])")
    _C._context_backward(context_id, roots)


def get_gradients(context_id: int) -> dict[Tensor, Tensor]:
    """The context's gradient for each of this worker's leaves that has one."""
    return _C._context_gradients(context_id)
