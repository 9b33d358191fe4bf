"""Operations that are made of other collectives: those with a root, of objects, and in batches."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tenon
from tenon import _C, Tensor
from tenon.distributed._collectives import (
    ReduceOp,
    Work,
    all_gather_into_tensor,
    all_reduce,
    all_to_all,
    irecv,
    isend,
)
from tenon.distributed._groups import ProcessGroup, chosen, get_group_rank

__all__ = [
    "P2POp",
    "all_gather_object",
    "batch_isend_irecv",
    "broadcast_object_list",
    "gather",
    "gather_object",
    "reduce",
    "scatter",
]

type _Group = ProcessGroup | None


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """An all_reduce that changes the tensor only on `dst`."""
    if (members := chosen(group)).rank() < 0:
        return None
    is_root = get_group_rank(members, dst) == members.rank()
    return all_reduce(tensor if is_root else tensor.detach().clone(), op, group, async_op)


def _check_list(caller: str, given: Sequence[object] | None, wanted: int) -> None:
    if (length := len(given or ())) != wanted:
        raise ValueError(f"{caller}: the list has {length} items, and on this rank needs {wanted}")


def _around_root(
    caller: str, one: Tensor, many: Sequence[Tensor] | None, root: int, members: ProcessGroup
) -> tuple[list[Tensor], list[Tensor]]:
    """Both sides of an all_to_all between each rank's `one` and the root's `many`."""
    place, size = get_group_rank(members, root), members.size()
    _check_list(caller, many, size if place == members.rank() else 0)
    nothing = one.new_empty(0)
    return [one if i == place else nothing for i in range(size)], list(many or [nothing] * size)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int = 0,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Fills the list, which only `dst` gives, with each rank's tensor."""
    if (members := chosen(group)).rank() < 0:
        return None
    sent, received = _around_root("gather", tensor, gather_list, dst, members)
    return all_to_all(received, sent, group, async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Rank i gets item i of the list, which only `src` gives."""
    if (members := chosen(group)).rank() < 0:
        return None
    received, sent = _around_root("scatter", tensor, scatter_list, src, members)
    return all_to_all(received, sent, group, async_op)


def _share(caller: str, data: object, members: ProcessGroup, only_to: int | None) -> list[Any]:
    """Every rank's data, for all or for one. If a rank cannot send its own, all of them raise."""
    size, rank = members.size(), members.rank()
    failure = None
    try:
        encoded = _C._encode_data(data)
    except Exception as error:
        failure, encoded = error, tenon.empty(0, dtype=tenon.uint8, device="cpu")
    gathered = tenon.empty(size, dtype=tenon.int64, device="cpu")
    all_gather_into_tensor(gathered, tenon.tensor([encoded.numel()], device="cpu"), members)
    lengths = gathered.tolist()
    if failure is not None:
        raise failure
    if 0 in lengths:
        raise TypeError(f"{caller}: rank {members._ranks[lengths.index(0)]} cannot send its object")
    receives = only_to in (None, rank)
    received = [encoded.new_empty(length if receives else 0) for length in lengths]
    sent = [encoded if only_to in (None, i) else encoded[:0] for i in range(size)]
    all_to_all(received, sent, members)
    return [_C._decode_data(part) for part in received] if receives else []


def all_gather_object(object_list: list[Any], obj: object, group: _Group = None) -> None:
    """Fills the list with each rank's object. Objects are tensors and plain data, as in RPC."""
    if (members := chosen(group)).rank() >= 0:
        _check_list("all_gather_object", object_list, members.size())
        object_list[:] = _share("all_gather_object", obj, members, None)


def gather_object(
    obj: object, object_gather_list: list[Any] | None = None, dst: int = 0, group: _Group = None
) -> None:
    """The same, into a list that only `dst` gives."""
    if (members := chosen(group)).rank() >= 0:
        root = get_group_rank(members, dst)
        wanted = members.size() if root == members.rank() else 0
        _check_list("gather_object", object_gather_list, wanted)
        found = _share("gather_object", obj, members, root)
        if object_gather_list:
            object_gather_list[:] = found


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: _Group = None, device: object = None
) -> None:
    """Gives every rank's list the objects that it has on `src`. `device` has no effect."""
    if (members := chosen(group)).rank() >= 0:
        root = get_group_rank(members, src)
        is_root = root == members.rank()
        found = _share("broadcast_object_list", object_list if is_root else None, members, None)
        if found[root] is None:
            raise ValueError("broadcast_object_list: the ranks disagree on src")
        if not is_root:
            _check_list("broadcast_object_list", object_list, len(found[root]))
            object_list[:] = found[root]


@dataclasses.dataclass(frozen=True)
class P2POp:
    """A call of `op`, which is isend or irecv, for batch_isend_irecv."""

    op: Callable[[Tensor, int, _Group, int], Work | None]
    tensor: Tensor
    peer: int
    group: _Group = None
    tag: int = 0

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError("P2POp: op must be isend or irecv")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts them all."""
    started = (one.op(one.tensor, one.peer, one.group, one.tag) for one in p2p_op_list)
    return [work for work in started if work is not None]
