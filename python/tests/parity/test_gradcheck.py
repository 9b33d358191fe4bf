"""First and second derivatives match finite differences."""

import pytest
import torch
from torch.utils._pytree import tree_map

import tenon

from . import entries
from .checks import REFUSALS
from .transfer import Copy, TenonCopy, leaves

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = 3
LARGE = 12
DIRECTIONS = 4

LEFT_OUT = {
    # Their results are rounded to fewer bits than a finite difference needs.
    *("bfloat16", "cfloat", "float", "half"),
    # The gradient of a draw is defined to be zero.
    *("bernoulli", "normal", "normal.number_mean"),
}
# They read one triangle, and their gradient is symmetric.
OF_SYMMETRIC_MATRICES = ("linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh")

DIFFERENTIABLE = [
    name
    for name, entry in entries.SHARED.items()
    if torch.float64 in entries.differentiable_dtypes(entry) and name not in LEFT_OUT
]


def _size(sample):
    tensors = [leaf for leaf in leaves(sample) if isinstance(leaf, torch.Tensor)]
    return sum(tensor.numel() for tensor in tensors if tensor.requires_grad)


def _candidates(entry):
    """A spread of the samples that are small but not single numbers, then the next in size."""
    samples = [s for s in entries.samples_of(entry, torch.float64, True) if _size(s)]
    small = [s for s in samples if 1 < _size(s) <= 64]
    step = max(1, len(small) // SAMPLES)
    spread = [s for start in range(step) for s in small[::-1][start::step]]
    others = sorted((s for s in samples if not 1 < _size(s) <= 64), key=_size)
    return spread[: 3 * SAMPLES] + others[:SAMPLES]


def _as_function(library, op, copy):
    """The sample's call as a function of its variables alone, and the point to check it at.

    A large variable moves, and a large result is seen, along a few random directions only.
    """
    variables = [v for v in copy.variables if v.layout == library.strided]

    def directions(tensor):
        generator = torch.Generator().manual_seed(0)
        matrix = torch.rand(DIRECTIONS, tensor.numel(), dtype=torch.float64, generator=generator)
        return library.from_dlpack(matrix - 0.5)

    def lift(variable, value):
        if variable.numel() <= LARGE:
            return value
        return variable.detach() + (value @ directions(variable)).view(variable.shape)

    def project(result):
        return result if result.numel() <= LARGE else directions(result) @ result.reshape(-1)

    def function(*values):
        given = {id(v): lift(v, value) for v, value in zip(variables, values, strict=True)}
        args, kwargs = tree_map(lambda x: given.get(id(x), x), (copy.args, copy.kwargs))
        library.manual_seed(0)
        results = [
            library.view_as_real(r.resolve_conj()) if r.is_complex() else r.to_dense()
            for r in leaves(op(*args, **kwargs))
        ]
        return tuple(project(r) for r in results if r.is_floating_point())

    point = [v.detach() if v.numel() <= LARGE else v.new_zeros(DIRECTIONS) for v in variables]
    return function, tuple(value.contiguous().clone().requires_grad_() for value in point)


def _on_its_domain(name, op):
    if name not in OF_SYMMETRIC_MATRICES:
        return op
    return lambda a, *args, **kwargs: op((a + a.mT) / 2, *args, **kwargs)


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
    form = form._replace(
        ours=_on_its_domain(name, form.ours), theirs=_on_its_domain(name, form.theirs)
    )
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
        assert passed > 0, f"no sample is smooth to order {order}"
