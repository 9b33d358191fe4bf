"""From examples to batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tenon
from tenon import Generator, Tensor
from tenon.utils.data.dataset import IterableDataset
from tenon.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert"]


def _is_array(value: object) -> bool:
    """A NumPy array or scalar of numbers."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("b", "i", "u", "f")


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _like(model: Any, items: Iterable[Any]) -> Any:
    """As in PyTorch, a named tuple keeps its class, and any other sequence becomes a list."""
    return type(model)(*items) if hasattr(model, "_fields") else list(items)


def _each_leaf(function: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _each_leaf(function, item) for key, item in data.items()}
    if _is_list(data):
        return _like(data, (_each_leaf(function, item) for item in data))
    return function(data)


def default_convert(data: Any) -> Any:
    """One example, with its NumPy values as tensors on the host."""
    return _each_leaf(lambda x: tenon.as_tensor(x, device="cpu") if _is_array(x) else x, data)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks the examples' tensors, arrays and numbers, through dicts and sequences.

    Tensors stay on their device, and all else goes to the host. Floats become float64.
    """
    first = batch[0]
    if isinstance(first, Tensor) or _is_array(first):
        return tenon.stack([default_convert(example) for example in batch])
    if isinstance(first, int | float):
        return tenon.tensor(
            list(batch), dtype=tenon.float64 if isinstance(first, float) else None, device="cpu"
        )
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not _is_list(first):
        raise TypeError(f"default_collate: cannot batch a {type(first).__name__}. Pass collate_fn.")
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"default_collate: the examples have the lengths {sorted(lengths)}")
    return _like(first, map(default_collate, zip(*batch, strict=True)))


def _pinned(value: Any) -> Any:
    """A tensor on another device than the host has no copy left to speed up."""
    stays = isinstance(value, Tensor) and not value.is_cpu
    return value.pin_memory() if hasattr(value, "pin_memory") and not stays else value


class DataLoader[T]:
    """Batches of a dataset. With `batch_size=None`, its examples.

    It loads in the calling process, so the arguments that steer workers have no effect.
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
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        is_ordered = bool(shuffle) or sampler is not None
        if num_workers < 0:
            raise ValueError(f"DataLoader: num_workers is {num_workers}; expected 0 or more")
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

    def _example(self, index: Any) -> Any:
        return index if self._is_stream else self.dataset[index]

    def _examples(self, indices: Sequence[Any]) -> Any:
        at_once = None if self._is_stream else getattr(self.dataset, "__getitems__", None)
        return at_once(indices) if at_once else [self._example(index) for index in indices]

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            fetched = map(self._example, self.sampler)
        else:
            fetched = map(self._examples, self.batch_sampler)
        batches = map(self.collate_fn, fetched)
        return (_each_leaf(_pinned, batch) for batch in batches) if self.pin_memory else batches

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
