"""Calls that PyTorch's op database does not pose."""

import pytest
import torch
from torch.testing import assert_close


def weight_norm_gradients(x):
    v, g = x.view(2, 2).clone().requires_grad_(), x[:2, None].clone().requires_grad_()
    return torch.autograd.grad(torch._weight_norm(v, g, 0), (v, g), x.flip(0).view(2, 2))


def batch_norm_in_bfloat16(x):
    statistics = x[:2].clone(), x[:2].clone()
    given = x.view(2, 2).bfloat16()
    return torch.ops.aten._batch_norm_with_update(given, x[:2], x[2:], *statistics, 0.1, 1e-5)[:3]


@pytest.mark.parametrize(
    "program",
    [
        lambda x: torch.sum((x * 15000).half(), 0, out=x.new_empty(0)),
        lambda x: torch.cumprod((x * 300).half(), 0, out=x.new_empty(0)),
        lambda x: torch.sum(x, 0, out=x.new_empty(0, dtype=torch.int32)),
        lambda x: torch.arange(4.0, out=x.view(2, 2)),
        lambda x: torch.bernoulli(x.gt(2).float(), out=x),
        lambda x: x[:1].expand(3).fill_(5),
        lambda x: x * torch.tensor(2, dtype=torch.float64),
        lambda x: torch.nn.functional.embedding(x[:1].long(), x.view(2, 2), max_norm=1),
        weight_norm_gradients,
        batch_norm_in_bfloat16,
    ],
)
def test_agrees_with_the_cpu(program):
    actual, expected = (program(torch.arange(1.0, 5, device=where)) for where in ("tenon", "cpu"))
    assert_close(actual, expected, check_device=False)


def test_a_fallback_keeps_to_the_device(fallback_allowed):
    x = torch.ones(2, device="tenon")
    assert torch.div(1j, x).device == x.device
    with pytest.raises(RuntimeError, match="same device"):
        torch.histogram(x, torch.arange(3.0))
    log = torch.zeros(2)
    log[1].fill_(x.sum())
    assert log.tolist() == [0, 2]


def test_histc_counts_integers_as_on_cuda():
    counts = torch.tensor([0, 2, 2], dtype=torch.int32, device="tenon").histc(3, 0, 2)
    assert (counts.dtype, counts.tolist()) == (torch.int32, [1, 0, 2])


def test_a_failed_assertion_has_its_message():
    with pytest.raises((RuntimeError, IndexError), match="no rows"):
        torch._assert_async(torch.tensor(False, device="tenon"), "no rows")
        torch.accelerator.synchronize()
