"""On complex operands, every OpInfo entry agrees with PyTorch or raises TypeError."""

import functools

import pytest
import torch

import tenon

from . import checks, entries
from .comparison import MismatchError, compare, tolerances
from .test_opinfo import ON_THE_HOST
from .transfer import Copy, TenonCopy, leaves, to_tenon

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = 24
ENTRIES = entries.SHARED | {name: entries.ALL[name] for name in ("imag", "view_as_real")}
# PyTorch takes complex operands for these, and Tenon refuses some or all of their samples.
REFUSED = """
"""
# PyTorch conjugates these lazily, in a view.
COPIED = ("H", "adjoint", "conj", "mH")


@pytest.fixture
def entry(request):
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow" if request.param.startswith(ON_THE_HOST) else policy)
    yield ENTRIES[request.param]
    tenon.set_fallback_policy(policy)


def entries_that(take_complex):
    names = [
        name
        for name, entry in ENTRIES.items()
        if (torch.complex128 in entry.supported_dtypes("cpu")) == take_complex
    ]
    return pytest.mark.parametrize("entry", names, indirect=True)


def some_samples(entry, dtype, requires_grad=False):
    samples = entries.samples_of(entry, dtype, requires_grad)
    return samples[:: len(samples) // SAMPLES + 1]


def calls_of(entry):
    function = entries.function_form(entry)
    for form in (function, *entries.other_forms(entry)):
        yield form, torch.complex128, some_samples(entry, torch.complex128)[:: 1 if form is function else 4]
    yield function, torch.complex64, some_samples(entry, torch.complex64)[::4]
    if entry.supports_autograd and torch.complex128 in entry.supported_backward_dtypes("cpu"):
        gradient = function._replace(name="gradient")
        yield gradient, torch.complex128, some_samples(entry, torch.complex128, True)


@entries_that(take_complex=True)
def test_agrees_unless_it_is_listed_as_refused(entry):
    outcome = checks.run(entry, calls_of, lambda sample: True)
    assert outcome.compared > 0
    refused = [f for f in outcome.failures if f.error.what.startswith("DTypeError")]
    wrong = [f for f in outcome.failures if not f.error.what.startswith("DTypeError")]
    if entry.full_name in COPIED:
        wrong = [f for f in wrong if "is a view of" not in f.error.what]
    if wrong:
        pytest.fail(checks.summary(wrong), pytrace=False)
    if bool(refused) != (entry.full_name in REFUSED.split()):
        pytest.fail(f"REFUSED is out of date: {checks.summary(refused, 1)}", pytrace=False)


def made_complex(value):
    if isinstance(value, dict):
        return {key: made_complex(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(made_complex, value))
    if torch.is_tensor(value) and value.is_floating_point():
        return value.detach().double() * (1 + 0.5j)
    return value


@entries_that(take_complex=False)
def test_what_pytorch_refuses_is_refused(entry):
    form = entries.function_form(entry)
    dtypes = entries.dtypes_of(entry)
    for sample in map(made_complex, some_samples(entry, dtypes[0])[::3]):
        operands = [x for x in leaves(sample) if torch.is_tensor(x) and x.is_complex()]
        if not operands or not all(x.numel() > 1 for x in operands):
            continue
        theirs = Copy(sample)
        try:
            form.theirs(*theirs.args, **theirs.kwargs)
        except checks.REFUSALS:
            with pytest.raises(TypeError):
                checks.call_ours(form, TenonCopy(sample, "cpu"))
