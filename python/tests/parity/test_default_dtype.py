"""The default dtype decides what it does in PyTorch, and nothing else."""

import contextlib

import pytest
import torch

import tenon

from . import entries
from .checks import call_ours
from .transfer import DTYPES, TenonCopy, leaves

pytestmark = pytest.mark.filterwarnings("ignore")


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    tenon.set_default_dtype(DTYPES[dtype])
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)
        tenon.set_default_dtype(tenon.float32)


CALLS = """tensor(1.5) tensor([[1,2.5]]) tensor([]) Tensor([1]) Tensor(2,3) zeros(2) empty(2) eye(2)
    full((2,),0.5) arange(0.5) arange(3) linspace(0,1,3) rand(2) randn(2) hann_window(4)
    scalar_tensor(1) normal(0,1,(2,)) arange(3).mul(0.5) arange(3).div(2) arange(3).exp()
    arange(3).rsqrt() arange(3).tan() arange(3).logsumexp(0) ones(2).float().mul(0.5)
    nn.Linear(2,2).weight nn.BatchNorm1d(2).running_var nn.LSTM(2,2).weight_hh_l0"""


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("call", CALLS.split())
def test_results_have_pytorchs_dtype(call, dtype):
    with default_dtype(dtype):
        assert eval(f"tenon.{call}").dtype == DTYPES[eval(f"torch.{call}").dtype]


def test_a_number_keeps_its_digits_and_prints_without_a_dtype():
    with default_dtype(torch.float64):
        assert tenon.get_default_dtype() is tenon.float64
        assert (tenon.tensor(0.1).item(), tenon.finfo().bits) == (0.1, 64)
        assert repr(tenon.tensor([0.5])) == repr(torch.tensor([0.5]))
    with pytest.raises(TypeError, match="floating-point dtype, not int32"):
        tenon.set_default_dtype(tenon.int32)


def _outcome(entry, sample):
    tenon.manual_seed(0)
    result = call_ours(entries.function_form(entry), TenonCopy(sample, "cpu"))
    tensors = [x.to_dense() for x in leaves(result) if isinstance(x, tenon.Tensor)]
    return [(x.dtype, entry.has_nondeterministic_output or repr(x.tolist())) for x in tensors]


def test_no_op_on_float32_operands_depends_on_it():
    def takes_floats(sample):
        first = leaves(sample[0])[:1]
        is_shared = all(x in DTYPES for x in leaves(sample) if isinstance(x, torch.dtype))
        return is_shared and any(getattr(x, "dtype", None) == torch.float32 for x in first)

    changed = set()
    for name, entry in entries.SHARED.items():
        if torch.float32 in entries.dtypes_of(entry):
            samples = list(filter(takes_floats, entries.samples_of(entry, torch.float32)))
            for sample in samples[:: max(1, len(samples) // 3)]:
                usual = _outcome(entry, sample)
                with default_dtype(torch.bfloat16):
                    if _outcome(entry, sample) != usual:
                        changed.add(name)
    assert changed == set()
