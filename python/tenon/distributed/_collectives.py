"""Collectives, sends and receives. Ranks in their arguments count in the whole job.

Each comes after the work on the current stream, takes any strides, and is not recorded by autograd.
It blocks, or with `async_op` returns a Work. On a rank outside `group` it does nothing.
"""

import enum
from collections.abc import Callable, Sequence
from datetime import timedelta

from tenon import _C, Tensor
from tenon._errors import DistTimeoutError
from tenon.distributed._groups import ProcessGroup, chosen, get_group_rank
from tenon.distributed._shared import future_of, seconds_in
from tenon.futures import Future

__all__ = [
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "irecv",
    "isend",
    "recv",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "send",
]

type _Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


class Work:
    """An operation that may be under way. Until it is done, leave its tensors alone."""

    def __init__(self, handle: _C._Work, group: ProcessGroup) -> None:
        self._handle, self._group = handle, group

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        """Blocks, and raises what it has failed with. After `timeout` it still goes on."""
        if timeout and not self._handle.wait_for(seconds_in(timeout)):
            raise DistTimeoutError(f"wait: the operation is not done after {seconds_in(timeout)} s")
        self._handle.wait()
        return True

    def is_completed(self) -> bool:
        return self._handle.is_completed()

    def get_future(self) -> Future[list[Tensor]]:
        """Of the outputs. Its callbacks may start collectives, but not wait for another future."""
        return future_of(self._handle)

    def source_rank(self) -> int:
        """For a receive that is done: the rank that sent."""
        if (source := self._handle.source_rank()) < 0:
            raise RuntimeError("source_rank: this is not a receive that is done")
        return self._group._ranks[source]


def _run(group: _Group, returns: bool, start: Callable[[_C._Group], _C._Work]) -> Work | None:
    members = chosen(group)
    if members._handle is None:
        return None
    handle = start(members._handle)
    return Work(handle, members) if returns else None


def _number(op: ReduceOp) -> int:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"expected a ReduceOp, not {type(op).__name__}")
    return op.value


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Combines all ranks' tensors, in place. Every rank gets the same bits."""
    return _run(group, async_op, lambda g: g.all_reduce(tensor, _number(op), bool(async_op)))


def broadcast(
    tensor: Tensor, src: int, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Gives every rank's tensor the values that it has on `src`."""
    return _run(
        group,
        async_op,
        lambda g: g.broadcast(tensor, get_group_rank(chosen(group), src), bool(async_op)),
    )


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Fills the list with each rank's tensor."""
    return _run(group, async_op, lambda g: g.all_gather(tensor_list, tensor, bool(async_op)))


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """The same, joined or stacked along the output's first dimension."""
    return _run(
        group,
        async_op,
        lambda g: g.all_gather_into_tensor(output_tensor, input_tensor, bool(async_op)),
    )


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Rank i gets the combination of all ranks' `input_list[i]`."""
    return _run(
        group, async_op, lambda g: g.reduce_scatter(output, input_list, _number(op), bool(async_op))
    )


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """The same, with the parts joined or stacked along the input's first dimension."""
    return _run(
        group,
        async_op,
        lambda g: g.reduce_scatter_tensor(output, input, _number(op), bool(async_op)),
    )


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Sends input i to rank i, and receives output i from it. Their shapes may differ."""
    return _run(
        group,
        async_op,
        lambda g: g.all_to_all(output_tensor_list, input_tensor_list, bool(async_op)),
    )


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """The same, with both split along their first dimension: without sizes, equally."""
    sizes = list(output_split_sizes or ()), list(input_split_sizes or ())
    return _run(
        group, async_op, lambda g: g.all_to_all_single(output, input, *sizes, bool(async_op))
    )


def barrier(
    group: _Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Waits for all ranks' processes, and not for their devices, whatever `device_ids` says."""
    return _run(group, async_op, lambda g: g.barrier(bool(async_op)))


def isend(tensor: Tensor, dst: int, group: _Group = None, tag: int = 0) -> Work | None:
    """It is done once `dst` has received it. Messages of one pair and tag match in order."""
    return _run(group, True, lambda g: g.isend(tensor, get_group_rank(chosen(group), dst), tag))


def irecv(
    tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0
) -> Work | None:
    """From any rank, unless `src` is given. The sender's dtype and shape must be the tensor's."""

    def start(handle: _C._Group) -> _C._Work:
        return handle.irecv(
            tensor, None if src is None else get_group_rank(chosen(group), src), tag
        )

    return _run(group, True, start)


def send(tensor: Tensor, dst: int, group: _Group = None, tag: int = 0) -> None:
    if work := isend(tensor, dst, group, tag):
        work.wait()


def recv(tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0) -> int:
    """Returns the sender, or -1 outside the group."""
    work = irecv(tensor, src, group, tag)
    return work.source_rank() if work and work.wait() else -1
