"""First and second derivatives match finite differences."""

import pytest
import tenon
import torch
from torch.utils._pytree import tree_map

from . import entries
from .checks import REFUSALS
from .transfer import Copy, TenonCopy, leaves

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = 3

# Their results are rounded to fewer bits than a finite difference needs.
NARROWING = {"bfloat16", "float", "half"}

DIFFERENTIABLE = [
    name
    for name, entry in entries.SHARED.items()
    if torch.float64 in entries.differentiable_dtypes(entry) and name not in NARROWING
]


def _size(sample):
    tensors = [leaf for leaf in leaves(sample) if isinstance(leaf, torch.Tensor)]
    return sum(tensor.numel() for tensor in tensors if tensor.requires_grad)


def _candidates(entry):
    """The samples, with a spread of those that are small but not single numbers first."""
    samples = [s for s in entries.samples_of(entry, torch.float64, True) if _size(s)]
    small = [s for s in samples if 1 < _size(s) <= 64]
    step = max(1, len(small) // SAMPLES)
    spread = [s for start in range(step) for s in small[::-1][start::step]]
    return spread or sorted(samples, key=lambda s: (_size(s) == 1, _size(s)))[:SAMPLES]


def _as_function(library, op, copy):
    """The sample's call as a function of its variables alone, and dense copies of them."""
    variables = copy.variables

    def function(*values):
        given = {id(variable): value for variable, value in zip(variables, values, strict=True)}
        args, kwargs = tree_map(lambda x: given.get(id(x), x), (copy.args, copy.kwargs))
        library.manual_seed(0)
        return tuple(r for r in leaves(op(*args, **kwargs)) if r.is_floating_point())

    return function, tuple(v.detach().contiguous().clone().requires_grad_() for v in variables)


def _is_smooth(form, sample, order):
    """False at a kink, and where an op's gradient is by design not its derivative."""
    call = _as_function(torch, form.theirs, Copy(sample))
    try:
        if not torch.autograd.gradcheck(*call, raise_exception=False):
            return False
    except REFUSALS:
        return False
    try:
        return order == 1 or torch.autograd.gradgradcheck(*call, raise_exception=False)
    except REFUSALS:
        # PyTorch lacks some second derivatives, which excuses nothing.
        return True


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name):
    entry = entries.SHARED[name]
    form = entries.function_form(entry)
    candidates = _candidates(entry)
    for order, check in enumerate([tenon.autograd.gradcheck, tenon.autograd.gradgradcheck], 1):
        passed = 0
        for sample in candidates:
            try:
                assert check(*_as_function(tenon, form.ours, TenonCopy(sample, "cpu")))
                passed += 1
            except REFUSALS:
                if _is_smooth(form, sample, order):
                    raise
            if passed == SAMPLES:
                break
        assert passed > 0
