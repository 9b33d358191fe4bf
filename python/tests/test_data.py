import collections

import numpy as np
import pytest
import torch

import tenon
from tenon.utils import data

Pair = collections.namedtuple("Pair", "left right")
EXAMPLES = [
    {"a": np.full(2, i, "float32"), "b": (i, i / 2, f"n{i}"), "c": Pair(i > 1, np.int16(i))}
    for i in range(5)
]
LOADERS = [
    "DataLoader(examples, 2)",
    "DataLoader(examples, 2, drop_last=True)",
    "DataLoader(examples, None)",
    "DataLoader(examples, batch_sampler=[[4, 0], [1]])",
    "DataLoader(examples, 3, sampler=[3, 3, 1, 0], collate_fn=len)",
    "DataLoader(TensorDataset(rows, rows[:, 0]), 4)",
    "DataLoader(Subset(TensorDataset(rows), [4, 1]) + TensorDataset(rows), 3)",
    "DataLoader(examples, 2, num_workers=2)",
    "DataLoader(stream, 2)",
    "DataLoader(stream, None)",
]


def described(value):
    if isinstance(value, tenon.Tensor | torch.Tensor):
        return str(value.dtype).partition(".")[2], value.tolist()
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value), [described(item) for item in value]
    return value


@pytest.mark.parametrize("text", LOADERS)
def test_batches_and_their_count_are_pytorchs(text):
    def run(library):
        class Stream(library.utils.data.IterableDataset):
            def __iter__(self):
                return iter(EXAMPLES)

            def __len__(self):
                return len(EXAMPLES)

        names = {"examples": EXAMPLES, "rows": library.arange(10.0).view(5, 2), "stream": Stream()}
        loader = eval(text, vars(library.utils.data) | names)
        return len(loader), described(list(loader)), described(list(loader))

    assert run(tenon) == run(torch)


def test_each_epoch_is_another_permutation_that_the_generator_decides():
    def epochs(seed):
        generator = tenon.Generator().manual_seed(seed)
        loader = data.DataLoader(range(20), 6, shuffle=True, num_workers=2, generator=generator)
        return [tenon.cat(list(loader)).tolist() for _ in range(2)]

    first, second = epochs(1)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    assert epochs(1) == [first, second] != epochs(2)


@pytest.mark.parametrize("lengths", [[7, 0, 4], [0.5, 0.3, 0.2], [1]])
def test_a_split_has_pytorchs_sizes_and_every_example_once(lengths):
    parts = data.random_split(range(11), lengths)
    assert list(map(len, parts)) == list(
        map(len, torch.utils.data.random_split(range(11), lengths))
    )
    assert sorted(example for part in parts for example in part) == list(range(11))


def test_random_samplers_draw_what_they_should():
    tenon.manual_seed(0)
    longer = list(data.RandomSampler(range(4), num_samples=10))
    assert sorted(longer[:4]) == sorted(longer[4:8]) == [0, 1, 2, 3]
    assert len(longer) == 10
    assert set(data.RandomSampler(range(3), True, 100)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    counts = collections.Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert (counts[1], counts[2]) == (0, pytest.approx(3000, abs=150))


def test_factories_and_the_loader_pin_on_request():
    made = tenon.ones(2, requires_grad=True, layout=tenon.strided, pin_memory=True)
    assert made.is_pinned() and made.is_leaf and made.requires_grad
    assert (made.tolist(), made.layout) == ([1, 1], tenon.strided)
    assert tenon.tensor([1], pin_memory=True).is_pinned()
    for pins in (False, True):
        batch = next(iter(data.DataLoader(EXAMPLES, 2, pin_memory=pins)))
        assert batch["a"].is_pinned() == batch["c"].left.is_pinned() == pins
