"""On complex operands, every OpInfo entry agrees with PyTorch or raises TypeError."""

import pytest
import torch

import tenon

from . import checks, entries
from .differences import DIFFERENCES
from .test_opinfo import ON_THE_HOST
from .transfer import Copy, TenonCopy, leaves, to_torch

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = 24
ENTRIES = entries.SHARED | {name: entries.ALL[name] for name in ("imag", "view_as_real")}
TAKE_COMPLEX = [n for n, e in ENTRIES.items() if torch.complex128 in e.supported_dtypes("cpu")]
# PyTorch refuses these, though they mean the same for complex numbers.
ALSO_TAKEN = (
    "deg2rad",
    "nanmean",
    "nansum",
    "nn.functional.max_unpool",
    "rad2deg",
    "unique_consecutive",
)
# PyTorch takes complex operands for these, and Tenon refuses some or all of their samples.
REFUSED = """
    acos acosh asin asinh atan atanh bfloat16 byte char corrcoef cov double float half int ldexp
    linalg.inv linalg.matrix_norm linalg.matrix_power linalg.norm linalg.norm.subgradients_at_zero
    linalg.svdvals log_softmax.with_dtype logaddexp logcumsumexp logsumexp long nn.functional.conv1d
    nn.functional.conv2d nn.functional.conv3d nn.functional.conv_transpose1d
    nn.functional.conv_transpose2d nn.functional.conv_transpose3d nn.functional.l1_loss
    nn.functional.normalize nn.functional.rms_norm nn.functional.softmin.with_dtype norm.nuc renorm
    short sinc softmax.with_dtype to linalg.cholesky linalg.cholesky_ex linalg.eigh linalg.eigvalsh
    linalg.qr linalg.solve linalg.solve_triangular linalg.svd pca_lowrank svd_lowrank to_sparse
"""
# PyTorch conjugates these lazily, in a view.
COPIED = ("H", "adjoint", "conj", "mH")


@pytest.fixture
def entry(request):
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow" if request.param.startswith(ON_THE_HOST) else policy)
    yield ENTRIES[request.param]
    tenon.set_fallback_policy(policy)


def some_samples(entry, dtype, requires_grad=False):
    samples = entries.samples_of(entry, dtype, requires_grad)
    return samples[:: len(samples) // SAMPLES + 1]


def calls_of(entry):
    function = entries.function_form(entry)
    for form in (function, *entries.other_forms(entry)):
        yield (
            form,
            torch.complex128,
            some_samples(entry, torch.complex128)[:: 1 if form is function else 4],
        )
    yield function, torch.complex64, some_samples(entry, torch.complex64)[::4]
    # PyTorch refuses the gradient of singular vectors, whose phase is free.
    is_defined = entry.supports_autograd and not entry.name.endswith("_lowrank")
    if is_defined and torch.complex128 in entry.supported_backward_dtypes("cpu"):
        gradient = function._replace(name="gradient")
        yield gradient, torch.complex128, some_samples(entry, torch.complex128, True)


def is_explained(name, failure):
    if name in COPIED:
        return "is a view of" in failure.error.what
    if name in ("pow", "__rpow__") and failure.error.what == "result: values":
        # The error of a power is relative to its magnitude, and not to each part.
        theirs = entries.function_form(ENTRIES[name]).theirs(*failure.args)
        is_close = torch.allclose(to_torch(failure.result), theirs, rtol=1e-5, atol=0)
        return failure.dtype == torch.complex64 and is_close
    return any(d.explains(failure) for d in DIFFERENCES if name in d.entries)


@pytest.mark.parametrize("entry", TAKE_COMPLEX, indirect=True)
def test_agrees_unless_it_is_listed_as_refused(entry):
    outcome = checks.run(entry, calls_of, lambda sample: True)
    assert outcome.compared > 0
    refused = [f for f in outcome.failures if f.error.what.startswith("DTypeError")]
    wrong = [f for f in outcome.failures if not f.error.what.startswith("DTypeError")]
    wrong = [f for f in wrong if not is_explained(entry.full_name, f)]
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


def raises(exceptions, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except exceptions:
        return True
    return False


def call_on_a_copy(form, sample):
    return checks.call_ours(form, TenonCopy(sample, "cpu"))


def test_what_pytorch_refuses_is_refused():
    refused, taken = set(), set()
    for name in ENTRIES.keys() - TAKE_COMPLEX:
        entry = ENTRIES[name]
        form = entries.function_form(entry)
        for sample in map(made_complex, some_samples(entry, entries.dtypes_of(entry)[0])[::3]):
            operands = [x for x in leaves(sample) if torch.is_tensor(x) and x.is_complex()]
            if not operands or not all(x.numel() > 1 for x in operands):
                continue
            theirs = Copy(sample)
            if raises(
                (*checks.REFUSALS, AssertionError), form.theirs, *theirs.args, **theirs.kwargs
            ):
                is_refused = raises(TypeError, call_on_a_copy, form, sample)
                (refused if is_refused else taken).add(name)
    assert {name for name in taken if not name.startswith(ALSO_TAKEN)} == set()
    assert len(refused) > 150
