"""Indexing, joining and products against PyTorch, in cases that its OpInfo samples lack."""

import math
import random

import pytest
import torch

import tenon


def numbers(lib, *shape, start=0):
    """Small whole numbers, so that every sum and product of them is exact."""
    values = [(i * i + 3 * i) % 11 - 4.0 for i in range(start, start + math.prod(shape))]
    return lib.tensor(values, dtype=lib.float64).reshape(shape)


def outcome(lib, function, shapes):
    """The results, then the gradients of the first and second order."""
    inputs = [numbers(lib, *s, start=i).detach().requires_grad_() for i, s in enumerate(shapes)]
    results = function(lib, *inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    found = list(results)
    for _ in range(2):
        sums = [(r * r * numbers(lib, *r.shape)).sum() for r in results if r.requires_grad]
        if not sums:
            break
        grads = lib.autograd.grad(sum(sums), inputs, create_graph=True, allow_unused=True)
        results = [
            lib.zeros_like(x) if g is None else g for x, g in zip(inputs, grads, strict=True)
        ]
        found += results
    return [(tuple(x.shape), str(x.dtype).split(".")[1], x.tolist()) for x in found]


def agree(function, *shapes):
    assert outcome(tenon, function, shapes) == outcome(torch, function, shapes)


def random_subscript(rng, shape):
    """Entries in which a list stands for a tensor. No element is named twice."""
    entries, dim, length = [], 0, rng.choice([1, 2])
    while dim < len(shape) and rng.random() < 0.9:
        size = shape[dim]
        kind = rng.choice(["int", "slice", "slice", "list", "list", "mask", "none", "rest", "bool"])
        used = 1
        if kind == "int":
            entries.append(rng.randrange(-size, size))
        elif kind == "slice":
            entries.append(slice(*rng.choices([None, -7, -2, 0, 1, 3], k=2), rng.choice([1, 2])))
        elif kind == "list":
            picked = [i - rng.choice([0, size]) for i in rng.sample(range(size), length)]
            entries.append(picked if rng.random() < 0.7 else [[i] for i in picked])
        elif kind == "mask":
            sizes = shape[dim : dim + rng.choice([1, 2])]
            mask = torch.zeros(sizes, dtype=torch.bool)
            mask.view(-1)[rng.sample(range(mask.numel()), length)] = True
            entries.append(mask.tolist())
            used = len(sizes)
        elif kind == "rest":
            entries.append(...)
            return [*entries, rng.sample(range(shape[-1]), length)]
        else:
            entries.append(True if kind == "bool" else None)
            used = 0
        dim += used
    return entries


@pytest.mark.parametrize("seed", range(150))
def test_random_subscripts_read_and_assign(seed):
    rng = random.Random(seed)
    shape = (3, 4, 2, 3)
    entries = random_subscript(rng, shape)

    def key(lib):
        return tuple(lib.tensor(e) if isinstance(e, list) else e for e in entries)

    def assigned(lib, x, value):
        y = x.permute(3, 1, 2, 0).clone() if seed % 2 else x.clone()
        y[key(lib)] = value
        return y

    selected = tuple(torch.zeros(shape)[key(torch)].shape)
    agree(lambda lib, x: x[key(lib)], shape)
    agree(assigned, shape, selected[rng.randrange(len(selected) + 1) :])
    agree(lambda lib, x: assigned(lib, x, 2.5), shape)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 2), (2, 3, 5, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (3, 4, 2)]),
        ("i...j,j...->...i", [(2, 3, 1, 4), (4, 2)]),
        ("iij,jkk->ki", [(2, 2, 3), (3, 4, 4)]),
        ("iii", [(3, 3, 3)]),
        ("bA", [(2, 3)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ij,jk,kl,l->i", [(2, 3), (3, 2), (2, 4), (4,)]),
        ("i,j,ij->", [(2,), (3,), (2, 3)]),
        (" , i -> i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("...,...->", [(2, 3), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    agree(lambda lib, *x: lib.einsum(equation, *x), *shapes)


def pad(lib, *arguments):
    return lib.nn.functional.pad(*arguments)


def reshaped_in_place(lib, x):
    y = x * 2
    row = y[1]
    y.t_().unsqueeze_(1)
    row.unsqueeze_(0).mul_(x[0])
    return y, row


CASES = {
    "shapes in place": (reshaped_in_place, (2, 3)),
    "many pieces": (lambda lib, x: x.split(2, 1), (2, 43)),
    "many rows": (lambda lib, x: x.unbind(), (21, 2)),
    "empty chunks": (lambda lib, x: x.chunk(3), (0, 2)),
    "crossing splits": (lambda lib, x: x.tensor_split([4, 2, -1, 9]), (6,)),
    "cat with itself": (lambda lib, x, e: lib.cat([x, e, x.t(), x], 1), (2, 2), (0,)),
    "cat promotes": (lambda lib, x: lib.cat([lib.arange(2), x, x.float()]), (2,)),
    "diagonal of expanded": (lambda lib, x: x.expand(3, 3).diagonal(-1), (3,)),
    "diagonal outside": (lambda lib, x: x.diagonal(7), (2, 3)),
    "unfold twice": (lambda lib, x: x.unfold(0, 3, 1).unfold(1, 2, 3), (5, 6)),
    "reflect and crop": (lambda lib, x: pad(lib, x, (-2, 3, 2, -1), "reflect"), (2, 3, 5)),
    "circular whole": (lambda lib, x: pad(lib, x, (3, 3), "circular"), (1, 2, 3)),
    "triples": (lambda lib, x: lib.combinations(x, 3), (6,)),
    "triples again": (lambda lib, x: lib.combinations(x, 3, True), (4,)),
    "repeats of zero": (lambda lib, x: x.repeat_interleave(lib.tensor([0, 3, 0, 1, 0]), 1), (2, 5)),
    "far triangles": (
        lambda lib, x: tuple(
            f(3, 5, k) for f in (lib.tril_indices, lib.triu_indices) for k in range(-5, 8)
        ),
        (),
    ),
    "negative take": (lambda lib, x: x.t().take(lib.tensor([-1, 0, -6, 5])), (2, 3)),
    "accumulate": (
        lambda lib, x, v: x.index_put((lib.tensor([1, -2, 0]), lib.tensor(1)), v, True),
        (3, 2),
        (3,),
    ),
    "addmm in place": (lambda lib, x, y: x.clone().addmm_(y, y, beta=2), (2, 2), (2, 2)),
    "triu in place": (lambda lib, x: x.clone().triu_(1), (3, 4)),
    "powers": (lambda lib, x: tuple(x.matrix_power(n) for n in range(4)), (2, 2, 2)),
    "tensordot broadcast": (lambda lib, a, b: lib.tensordot(a, b, 2), (2, 1, 3), (4, 3, 2)),
    "bytes": (lambda lib, x: x[:, 1:].view(lib.uint8).view(lib.int32), (2, 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    agree(*CASES[name])


def test_product_by_index_has_second_derivatives_at_a_zero():
    x = tenon.tensor([0.0, 3.0], requires_grad=True)
    product = tenon.full((1,), 5.0).scatter_reduce(0, tenon.tensor([0, 0]), x, "prod")
    (grad,) = tenon.autograd.grad(product.sum(), x, create_graph=True)
    assert grad.tolist() == [15, 0]
    assert tenon.autograd.grad(grad[1], x)[0].tolist() == [5, 0]


@pytest.mark.parametrize("both", [False, True])
def test_cat_keeps_channels_last_if_all_have_it(both):
    def strides(lib):
        x = numbers(lib, 2, 3, 4, 5)
        last = x.contiguous(memory_format=lib.channels_last)
        return tuple(lib.cat([last[:, 1:], last if both else x], 1).stride())

    assert strides(tenon) == strides(torch)
