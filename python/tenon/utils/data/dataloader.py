"""From a dataset to batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tenon
from tenon import Generator, _notices
from tenon.utils.data import _collate, _fetching, _workers
from tenon.utils.data._collate import default_collate, default_convert
from tenon.utils.data._workers import get_worker_info
from tenon.utils.data.dataset import IterableDataset
from tenon.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]


class DataLoader[T]:
    """Batches of a dataset. With `batch_size=None`, its examples.

    With `num_workers`, that many processes load ahead on the host, each with its own copy of the
    dataset. The batches come in the order in which they were asked for.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        is_ordered = bool(shuffle) or sampler is not None
        for name, amount in (("num_workers", num_workers), ("timeout", timeout)):
            if amount < 0:
                raise ValueError(f"DataLoader: {name} is {amount}; expected 0 or more")
        if prefetch_factor is not None and prefetch_factor < 1:
            raise ValueError(
                f"DataLoader: prefetch_factor is {prefetch_factor}; expected None, or 1 or more"
            )
        if not num_workers and (
            timeout or prefetch_factor or persistent_workers or multiprocessing_context
        ):
            raise ValueError(
                "DataLoader: timeout, prefetch_factor, persistent_workers and "
                "multiprocessing_context need num_workers"
            )
        if self._is_stream and (is_ordered or batch_sampler is not None):
            raise ValueError("DataLoader: an IterableDataset takes no shuffle and no sampler")
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: takes either shuffle or a sampler")
        if batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last):
            raise ValueError(
                "DataLoader: a batch_sampler takes the place of batch_size, shuffle, sampler and "
                "drop_last"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")

        if self._is_stream:
            # Its examples stand in for their own indices.
            sampler = dataset
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        self.batch_size = batch_size if batch_sampler is None else None
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        if self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, drop_last)
        default = default_convert if self.batch_sampler is None else default_collate
        self.dataset, self.collate_fn, self.generator = dataset, collate_fn or default, generator
        self.num_workers, self.pin_memory, self.drop_last = num_workers, pin_memory, drop_last
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.persistent_workers = persistent_workers
        self.multiprocessing_context = multiprocessing_context
        self._idle_workers: _workers.Workers | None = None

    def __iter__(self) -> Iterator[Any]:
        is_batched = self.batch_sampler is not None
        fetcher = _fetching.Fetcher(
            self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last
        )
        indices = self.batch_sampler if is_batched else self.sampler
        if self._uses_workers():
            batches = self._from_workers(
                fetcher, itertools.repeat(None) if self._is_stream else indices
            )
        else:
            batches = fetcher.stream() if self._is_stream else map(fetcher.at, indices)
        return map(_collate.pinned, batches) if self.pin_memory else batches

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_workers": None}

    def _uses_workers(self) -> bool:
        if not self.num_workers:
            return False
        if (device := _fetching.device_held_by(self.dataset)) is not None:
            _notices.warn(
                f"DataLoader: the dataset has tensors on {device}, which other processes cannot "
                "use, so it is loaded without workers"
            )
        return device is None

    def _from_workers(self, fetcher: _fetching.Fetcher, requests: Iterable[Any]) -> Iterator[Any]:
        workers, self._idle_workers = self._idle_workers, None
        if workers is None:
            seed = int(tenon.randint(2**62, [], device="cpu", generator=self.generator))
            workers = _workers.Workers(
                fetcher, self.num_workers, seed, self.worker_init_fn, self.multiprocessing_context
            )
        try:
            yield from workers.epoch(iter(requests), self.prefetch_factor or 2, self.timeout)
            if self.persistent_workers:
                self._idle_workers = workers
        finally:
            if self._idle_workers is not workers:
                workers.stop()
