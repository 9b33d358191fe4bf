"""A sampler that gives each rank its own share of a dataset."""

from collections.abc import Iterator, Sized

import tenon
from tenon import _C
from tenon.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """The shares are equally long: they repeat the first indices, or `drop_last` leaves some out.

    Call set_epoch before each epoch, for another order that is the same on all ranks.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = tenon.distributed.get_world_size()
        self.rank = tenon.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < num_replicas:
            raise ValueError(f"DistributedSampler: there is no rank {self.rank} of {num_replicas}")
        self.dataset, self.num_replicas = dataset, num_replicas
        self.shuffle, self.seed, self.drop_last = bool(shuffle), seed, bool(drop_last)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        seed = (self.seed + self.epoch) % 2**64
        size, replicas = len(self.dataset), self.num_replicas
        return iter(_C._shard(size, replicas, self.rank, self.shuffle, seed, self.drop_last))

    def __len__(self) -> int:
        return self.num_samples

    @property
    def total_size(self) -> int:
        """Of all shares together."""
        return self.num_samples * self.num_replicas

    @property
    def num_samples(self) -> int:
        whole, rest = divmod(len(self.dataset), self.num_replicas)
        return whole + (rest > 0 and not self.drop_last)
