"""Every entry of OpInfo, compiled: a graph that was captured on one sample's values gives eager's
results, writes and gradients on another's. So no function reads a value unseen."""

import pytest
import torch

import tenon

from . import entries
from .checks import call_ours
from .transfer import DTYPES, TenonCopy, leaves, to_torch

pytestmark = pytest.mark.filterwarnings("ignore")

# It can compile without a compiler, which would take minutes here.
BACKEND = "sim"
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNINITIALISED |= {"new_empty_strided", "resize_", "resize_as_"}


def _tensors(value):
    return [x for x in leaves(value) if isinstance(x, tenon.Tensor)]


def _observe(form, sample):
    """The results, the operands' memory afterwards, and the gradients."""
    copy = TenonCopy(sample, BACKEND)
    tenon.manual_seed(0)
    result = call_ours(form, copy)
    followed = [x for x in _tensors(result) if x.requires_grad and x.layout == tenon.strided]
    if followed:
        tenon.autograd.backward(followed, [tenon.randn_like(x) for x in followed])
    seen = leaves(result) + copy.storages + [x.grad for x in copy.variables]
    return [to_torch(x.to_dense()) if isinstance(x, tenon.Tensor) else x for x in seen]


def _pairs(entry, dtype):
    """A few samples, each with values from two seeds."""
    needs_grad = dtype in entries.differentiable_dtypes(entry)
    first, second = (entries.samples_of(entry, dtype, needs_grad, seed) for seed in (0, 1))
    pairs = [
        pair
        for pair in zip(first, second, strict=False)
        if all(x in DTYPES for x in leaves(pair) if isinstance(x, torch.dtype))
    ]
    return pairs[:: max(1, len(pairs) // 3)]


def _check(entry, first, second):
    """Whether a graph ran."""
    form = entries.function_form(entry)
    try:
        expected = _observe(form, second)
        _observe(form, first)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    compiled = tenon.compile(form.ours)
    _observe(form._replace(ours=compiled), first)
    found = _observe(form._replace(ours=compiled), second)
    for ours, eager in zip(found, expected, strict=True):
        if isinstance(eager, torch.Tensor):
            torch.testing.assert_close(ours, eager, rtol=2e-4, atol=2e-4, equal_nan=True)
        else:
            assert ours == eager
    return tenon.compiler.explain(compiled).graph_calls > 0


@pytest.mark.usefixtures("fallback_allowed")  # for the factorisations
def test_graphs_stand_for_other_values():
    replayed = set()
    failures = []
    for name, entry in entries.SHARED.items():
        dtypes = entries.dtypes_of(entry)
        dtype = torch.float32 if torch.float32 in dtypes else dtypes[0]
        for first, second in [] if name in UNINITIALISED else _pairs(entry, dtype):
            try:
                if _check(entry, first, second):
                    replayed.add(name)
            except Exception as error:
                failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)
    # The rest are sparse, seed a generator, or have other numbers in their second samples.
    assert len(replayed) >= 540
