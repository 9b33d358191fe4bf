"""Making, finding and ending process groups."""

import dataclasses
from collections.abc import Iterable
from datetime import timedelta

from tenon import _C
from tenon.distributed._shared import check_init_method, check_place, seconds_in

__all__ = [
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "new_group",
]


class ProcessGroup:
    """Some of a job's ranks. init_process_group and new_group make them."""

    @dataclasses.dataclass(frozen=True)
    class Options:
        """`timeout` is for each operation, from the moment when its turn comes.

        `stage_through_host` leaves a plugin's own collectives unused. `backend_options` are those
        that plugins add, as in `{"sim.slot_bytes": 4096}`.
        """

        timeout: timedelta | float = timedelta(minutes=30)
        stage_through_host: bool = False
        backend_options: dict[str, str | int] = dataclasses.field(default_factory=dict)

        def _fields(self) -> tuple[float, bool, dict[str, str]]:
            texts = {key: str(value) for key, value in self.backend_options.items()}
            return seconds_in(self.timeout), bool(self.stage_through_host), texts

    def __init__(self, handle: _C._Group | None, options: Options) -> None:
        self._handle, self.options = handle, options
        self._ranks = [] if handle is None else handle.ranks()

    def __deepcopy__(self, memo: object) -> "ProcessGroup":
        """The copy of a module speaks to the same ranks."""
        return self

    def rank(self) -> int:
        return -1 if self._handle is None else self._handle.rank()

    def size(self) -> int:
        return len(self._ranks) or -1

    def route_counts(self) -> dict[str, int]:
        """How many collectives the plugin has run, and how many went through the host."""
        counts = (0, 0) if self._handle is None else self._handle.route_counts()
        return dict(zip(("plugin", "host"), counts, strict=True))


class GroupMember:
    """`WORLD` has all ranks. new_group gives `NON_GROUP_MEMBER` to those that it leaves out."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER = ProcessGroup(None, ProcessGroup.Options())


group = GroupMember


def chosen(given: ProcessGroup | None) -> ProcessGroup:
    found = GroupMember.WORLD if given is None else given
    if found is None:
        raise ValueError("there is no process group. Call init_process_group first.")
    if not isinstance(found, ProcessGroup):
        raise TypeError(f"expected a group that new_group has made, not {type(found).__name__}")
    return found


def _options(
    backend: str | None,
    timeout: timedelta | float | None,
    options: ProcessGroup.Options,
) -> ProcessGroup.Options:
    if backend not in (None, "mpi", "gloo", "nccl"):
        raise ValueError(f"there is no backend {backend!r}: mpi, gloo and nccl all mean MPI")
    return options if timeout is None else dataclasses.replace(options, timeout=timeout)


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return GroupMember.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    pg_options: ProcessGroup.Options | None = None,
    device_id: object = None,
) -> None:
    """Joins the job that a launcher has started. Without one, this process is the whole job.

    The launcher has found the other ranks, so an `init_method` but "env://" warns. `device_id` is
    not needed: a collective runs on the device of its tensors.
    """
    check_init_method("init_process_group", init_method)
    options = _options(backend, timeout, pg_options or ProcessGroup.Options())
    handle = _C._init_process_group(options._fields())
    try:
        check_place("init_process_group", (rank, world_size), (handle.rank(), len(handle.ranks())))
    except ValueError:
        handle.destroy()
        raise
    GroupMember.WORLD = ProcessGroup(handle, options)


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | float | None = None,
    backend: str | None = None,
    pg_options: ProcessGroup.Options | None = None,
) -> ProcessGroup:
    """Every rank of the job calls it, with the same `ranks`. It starts from the world's options."""
    world = chosen(None)
    assert world._handle is not None
    options = _options(backend, timeout, pg_options or world.options)
    members = world._ranks if ranks is None else sorted(ranks)
    handle = world._handle.new_group(members, options._fields())
    return GroupMember.NON_GROUP_MEMBER if handle is None else ProcessGroup(handle, options)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Waits for the group's operations, and ends it on this rank. The world ends all groups.

    A receive that no send has matched yet fails.
    """
    ended = chosen(group)
    if ended._handle is not None:
        ended._handle.destroy()
    if ended is GroupMember.WORLD:
        GroupMember.WORLD = None


def get_backend(group: ProcessGroup | None = None) -> str:
    """It is "mpi", by whichever name it was asked for."""
    chosen(group)
    return "mpi"


def get_rank(group: ProcessGroup | None = None) -> int:
    """Within the group, or -1 outside it."""
    return chosen(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """Of the group, or -1 outside it."""
    return chosen(group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    return list(chosen(group)._ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    if global_rank not in group._ranks:
        raise ValueError(f"rank {global_rank} is not in the group of {group._ranks}")
    return group._ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    if not 0 <= group_rank < len(group._ranks):
        raise ValueError(f"the group of {group._ranks} has no rank {group_rank}")
    return group._ranks[group_rank]


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among the job's on its machine, by which to choose a device."""
    for rank in (_C._node_local_rank(), fallback_rank):
        if rank is not None:
            return rank
    raise RuntimeError("the launcher does not say which rank of its machine this is")
