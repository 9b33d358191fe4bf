"""What the tests of float8 and of quantized tensors share."""

import pytest
import torch

import tenon

each_backend = pytest.fixture(params=["cpu", "reference", "sim", "npu"])


def without_fallback(request):
    """The device, with the host forbidden to stand in for it."""
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("error")
    yield tenon.device(request.param)
    tenon.set_fallback_policy(policy)


def ours(tensor, device):
    return tenon.from_dlpack(tensor).to(device, copy=True)


def theirs(tensor):
    return torch.from_dlpack(tensor.detach().cpu().contiguous())


def assert_same(got, expected):
    torch.testing.assert_close(theirs(got), expected, rtol=0, atol=0, equal_nan=True)
