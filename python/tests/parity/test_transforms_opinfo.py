"""vmap, vjp and jvp of every OpInfo entry that Tenon has, alone and composed, beside torch.func."""

import contextlib
import functools

import pytest
import torch

import tenon

from . import entries
from .checks import REFUSALS, _brief, _is_shared
from .comparison import MismatchError, compare, tolerances
from .differences import DIFFERENCES
from .test_opinfo import ON_THE_HOST
from .transfer import Copy, TenonCopy, leaves, to_tenon

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = 6
# The host reads values of these, to know a shape or to return them.
READ_ON_THE_HOST = """
    __getitem__ allclose argwhere bincount equal index_put item linspace.tensor_overload
    logspace.tensor_overload masked_select narrow nn.functional.one_hot nonzero repeat_interleave
    tensor_split to_sparse unique unique_consecutive
"""
NORMS = "native_batch_norm nn.functional.batch_norm nn.functional.instance_norm"
# A storage offset counts from each example's own start, which a loop over views cannot say.
BY_OFFSET = ("as_strided", "as_strided.partial_views", "as_strided_copy")
# What vmap says as it refuses some ways to batch an entry.
REFUSED = {
    **dict.fromkeys(READ_ON_THE_HOST.split(), "values to the host"),
    **dict.fromkeys(NORMS.split(), "running statistics that are not batched"),
    **dict.fromkeys([*BY_OFFSET, "as_strided_scatter"], "examples are interleaved"),
    "resize_": "cannot resize a batched tensor",
}
# PyTorch's forward mode is inexact for the first, and gives zeros for the second.
BY_REVERSE_MODE = (
    *("logcumsumexp", "scatter_reduce.prod"),
    # For these it takes every tangent to be symmetric.
    *("linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh"),
)


def is_tensor(value):
    return isinstance(value, (torch.Tensor, tenon.Tensor))


def replaced(value, tensors):
    if isinstance(value, dict):
        return {key: replaced(item, tensors) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(replaced(item, tensors) for item in value)
    return next(tensors) if is_tensor(value) else value


def in_a_loop(function, in_dims):
    """PyTorch's vmap lacks many ops, and has faults of its own in a few."""

    def mapped(*args):
        pairs = list(zip(args, in_dims, strict=True))
        each = [function(*(x if d is None else x.select(d, i) for x, d in pairs)) for i in (0, 1)]
        return tuple(map(torch.stack, zip(*each, strict=True)))

    return mapped


def by_reverse_mode(function, primals, tangents):
    results, pull_back = torch.func.vjp(function, *primals)
    return results, torch.func.vjp(pull_back, results)[1](tangents)[0]


class Side:
    """One sample as a function of its tensors, in one library."""

    def __init__(self, library, function, copy, vmap, jvp):
        self.t, self.func, self.vmap, self.jvp = library, library.func, vmap, jvp
        self._function, self._arguments = function, (copy.args, copy.kwargs)
        given = list(filter(is_tensor, leaves(self._arguments)))
        self.varied = [i for i, x in enumerate(given) if x.requires_grad]
        self.inputs = [x.detach() for x in given]
        self.primals = tuple(self.inputs[i] for i in self.varied)

    def __call__(self, *tensors):
        args, kwargs = replaced(self._arguments, iter(tensors))
        results = filter(is_tensor, leaves(self._function(*args, **kwargs)))
        return tuple(x.to_dense() if x.is_sparse else x for x in results)

    def of_primals(self, *primals):
        given = dict(zip(self.varied, primals, strict=True))
        results = self(*(given.get(i, x) for i, x in enumerate(self.inputs)))
        return tuple(x for x in results if x.is_floating_point() or x.is_complex())

    def like(self, tensors, *examples):
        """Values that are the same in both libraries."""
        made = []
        for i, x in enumerate(tensors):
            values = torch.randn((*examples, *x.shape), generator=torch.Generator().manual_seed(i))
            values = values if self.t is torch else to_tenon(values, x.device)
            made.append(values.to(x.dtype))
        return tuple(made)

    def pulled_back(self, primals, cotangents):
        return self.func.vjp(self.of_primals, *primals)[1](cotangents)

    def batches(self, tensors, dims):
        def other(x):
            return x * 0.9375 if x.is_floating_point() and self.varied else x

        pairs = zip(tensors, dims, strict=True)
        return [x if d is None else self.t.stack([x, other(x)], d) for x, d in pairs]


def vmap(side, dims):
    return side.vmap(side, dims)(*side.batches(side.inputs, dims))


def vmap_of_vjp(side, dims):
    cotangents = side.like(side.of_primals(*side.primals))
    mapped = side.vmap(lambda *primals: side.pulled_back(primals, cotangents), dims)
    return mapped(*side.batches(side.primals, dims))


def vjp_of_vmap(side, dims):
    mapped = side.vmap(side.of_primals, dims)
    results, pull_back = side.func.vjp(mapped, *side.batches(side.primals, dims))
    return pull_back(side.like(results))


def jvp_of_vmap(side, dims):
    primals = tuple(side.batches(side.primals, dims))
    return side.jvp(side.vmap(side.of_primals, dims), primals, side.like(primals))


def rows(side):
    results, pull_back = side.func.vjp(side.of_primals, *side.primals)
    return side.vmap(lambda *v: pull_back(v), (0,) * len(results))(*side.like(results, 2))


def columns(side):
    def column(*tangents):
        return side.jvp(side.of_primals, side.primals, tangents)[1]

    return side.vmap(column, (0,) * len(side.primals))(*side.like(side.primals, 2))


def jvp_of_vjp(side):
    cotangents = side.like(side.of_primals(*side.primals))
    tangents = side.like(side.primals)
    return side.jvp(lambda *x: side.pulled_back(x, cotangents), side.primals, tangents)


def ways_to_batch(count):
    alone = [tuple(-1 if j == i else None for j in range(count)) for i in range(min(count, 4))]
    return [(0,) * count, *alone] if count else []


def programs(side):
    yield from ((vmap, dims) for dims in ways_to_batch(len(side.inputs)))
    if side.primals:
        for program in vmap_of_vjp, vjp_of_vmap, jvp_of_vmap:
            yield from ((program, dims) for dims in ways_to_batch(len(side.primals)))
        yield from [(rows,), (columns,), (jvp_of_vjp,)]


def samples_of(entry):
    differentiable = entries.differentiable_dtypes(entry)
    dtype = (differentiable or entries.dtypes_of(entry))[0]
    found = list(filter(_is_shared, entries.samples_of(entry, dtype, bool(differentiable))))
    return found[:: max(len(found) // SAMPLES, 1)]


@contextlib.contextmanager
def fallback_for(name):
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow" if name.startswith(ON_THE_HOST) else policy)
    try:
        yield
    finally:
        tenon.set_fallback_policy(policy)


def takes_tensors(entry):
    return any(any(map(is_tensor, leaves(sample))) for sample in samples_of(entry))


@pytest.mark.parametrize("name", [name for name, x in entries.SHARED.items() if takes_tensors(x)])
def test_op(name):
    entry = entries.SHARED[name]
    form = entries.function_form(entry)
    bounds = tolerances(entry)
    differs = entry.has_nondeterministic_output or any(name in d.entries for d in DIFFERENCES)
    our_vmap = functools.partial(tenon.vmap, randomness="different")
    their_vmap = torch.vmap if name in BY_OFFSET else in_a_loop
    their_jvp = by_reverse_mode if name in BY_REVERSE_MODE else torch.func.jvp
    failures, compared, refused = {}, 0, 0
    for number, sample in enumerate(samples_of(entry)):
        backend = ("cpu", "sim")[number % 2]
        theirs = Side(torch, form.theirs, Copy(sample), their_vmap, their_jvp)
        ours = Side(tenon, form.ours, TenonCopy(sample, backend), our_vmap, tenon.func.jvp)
        for program, *dims in programs(theirs):
            generator = torch.get_rng_state()
            try:
                expected = program(theirs, *dims)
            except (*REFUSALS, NotImplementedError, AssertionError):
                continue
            has_values = not differs and torch.equal(generator, torch.get_rng_state())
            # Its third derivative of logcumsumexp is NaN.
            has_values &= (name, program) != ("logcumsumexp", jvp_of_vjp)
            try:
                with fallback_for(name):
                    compare("result", program(ours, *dims), expected, bounds, values=has_values)
                compared += 1
            except (MismatchError, *REFUSALS) as error:
                if name in REFUSED and REFUSED[name] in str(error):
                    refused += 1
                else:
                    where = f"{program.__name__}{dims} on {backend}: {_brief(sample)}"
                    failures.setdefault(program, f"{where}\n  {error}")
    if failures:
        pytest.fail("\n".join(failures.values()), pytrace=False)
    assert refused > 0 if name in REFUSED else compared > 0
