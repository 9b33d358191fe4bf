"""Fourier transforms, beside NumPy's. parity/test_opinfo.py has PyTorch's samples."""

import numpy as np
import pytest

import tenon

NAMES = ["fft", "ifft", "rfft", "irfft"]


@pytest.fixture(autouse=True)
def on_the_host():
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow")
    yield
    tenon.set_fallback_policy(policy)


def signal(name, *shape):
    re, im = np.random.default_rng(shape).normal(size=(2, *shape))
    return re if name == "rfft" else re + 1j * im


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [1, 2, 3, 31, 37, 60, 74, 1024, 100_003])
def test_every_length_is_accurate(name, n):
    x = signal(name, 3, n)
    found = getattr(tenon.fft, name)(tenon.tensor(x), n, norm="ortho")
    np.testing.assert_allclose(found, getattr(np.fft, name)(x, n, norm="ortho"), atol=1e-13)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("device", ["cpu", "reference", "sim", "npu", "primitives"])
@pytest.mark.parametrize(("n", "norm"), [(None, None), (4, "forward"), (13, "ortho")])
def test_a_device_without_the_kernel_counts_one_fallback(name, device, n, norm):
    x = signal(name, 2, 6, 3).astype("float32" if name == "rfft" else "complex64")
    before = tenon.fallback_counts()
    found = getattr(tenon.fft, name)(tenon.tensor(x, device=device), n, 1, norm)
    more = {op: count - before.get(op, 0) for op, count in tenon.fallback_counts().items()}
    assert sum(more.values()) == more.get("fft", 0) == (device not in ("cpu", "reference"))
    assert found.device.type == device
    np.testing.assert_allclose(found.cpu(), getattr(np.fft, name)(x, n, 1, norm), atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [3, 4, 9])
def test_gradients_match_differences(name, n):
    def function(x):
        return getattr(tenon.fft, name)(x, n, 0)

    x = tenon.tensor(signal(name, 4, 2), requires_grad=True)
    assert tenon.autograd.gradcheck(function, [x])
    assert tenon.autograd.gradgradcheck(function, [x])


def test_no_lines_give_no_lines():
    assert tenon.fft.rfft(tenon.empty(0, 6)).shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: tenon.fft.fft(x, 0), RuntimeError, "at least one point"),
        (lambda x: tenon.fft.irfft(x[:1]), RuntimeError, "at least one point"),
        (lambda x: tenon.fft.ifft(x, norm="both"), RuntimeError, "the norm is"),
        (lambda x: tenon.fft.fft(x[0]), IndexError, "no dimension"),
        (lambda x: tenon.fft.fft(x.half()), TypeError, "float16"),
        (lambda x: tenon.fft.rfft(x * 1j), TypeError, "rfft does not take complex64"),
    ],
)
def test_a_bad_call_says_why(call, error, words):
    with pytest.raises(error, match=words):
        call(tenon.ones(4))
