"""Taking batches out of a dataset, in whichever process."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import tenon
from tenon.utils.data.dataset import Dataset
from tenon.utils.data.sampler import BatchSampler


@dataclasses.dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool

    def at(self, index: Any) -> Any:
        """The batch of a list of indices, or if it is not batched the example of one."""
        if not self.is_batched:
            return self.collate(self.dataset[index])
        at_once = getattr(self.dataset, "__getitems__", None)
        return self.collate(at_once(index) if at_once else [self.dataset[i] for i in index])

    def stream(self) -> Iterator[Any]:
        """One pass over an IterableDataset."""
        if self.batch_size is None:
            return map(self.collate, self.dataset)
        return map(self.collate, BatchSampler(self.dataset, self.batch_size, self.drop_last))


def device_held_by(dataset: object) -> tenon.device | None:
    """A device other than the host on which it keeps a tensor, in attributes or containers."""
    pending, seen = [dataset], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, tenon.Tensor):
            if not item.is_cpu:
                return item.device
        elif isinstance(item, list | tuple):
            # A long list holds examples, which are alike.
            pending += item[:16]
        elif type(item) is dict:
            pending += itertools.islice(item.values(), 16)
        elif item is dataset or isinstance(item, Dataset):
            pending += getattr(item, "__dict__", {}).values()
    return None
