"""float8_e4m3fn and float8_e5m2, bit for bit against PyTorch."""

import copy
import math
import pickle

import pytest
import safetensors.torch
import torch
from narrow_dtypes import assert_same, each_backend, ours, theirs, without_fallback

import tenon

device = each_backend(without_fallback)
pytestmark = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])


def all_values(name):
    return torch.arange(256, dtype=torch.uint8).view(getattr(torch, name))


def assert_same_bytes(got, expected):
    assert got.dtype.name == str(expected.dtype).removeprefix("torch.")
    assert_same(got.view(tenon.uint8), expected.view(torch.uint8))


def boundaries(name):
    """Each value, each halfway point, their neighbours in float32, and what lies beyond them."""
    values = all_values(name).float()[:127]
    values = values[values.isfinite()]
    values = torch.cat([values, 2 * values[-1:] - values[-2:-1]])
    far = torch.tensor([1e-45, 1e-39, 1e-30, 1e5, 3e38, math.inf])
    powers = 2.0 ** torch.arange(-20, 18)[:, None] * torch.linspace(0.96, 1.01, 101)
    points = torch.cat([values, (values[1:] + values[:-1]) / 2, far, powers.flatten()])
    points = torch.cat([points, *(points.nextafter(torch.tensor(to)) for to in (0.0, math.inf))])
    return torch.cat([points, -points, torch.tensor([math.nan])])


def test_every_value_widens_to_the_bits_of_pytorch(name, device):
    got = theirs(ours(all_values(name), device).float())
    assert torch.equal(got.view(torch.int32), all_values(name).float().view(torch.int32))


@pytest.mark.parametrize("target", ["float16", "bfloat16", "bool", "float8_e4m3fn", "float8_e5m2"])
def test_every_value_converts_as_in_pytorch(name, target, device):
    values = all_values(name)[~all_values(name).float().isnan()]
    got = ours(values, device).to(getattr(tenon, target))
    assert_same(got.float(), values.to(getattr(torch, target)).float())


def test_rounding_is_that_of_pytorch_at_every_boundary(name, device):
    x = boundaries(name)
    assert_same_bytes(ours(x, device).to(getattr(tenon, name)), x.to(getattr(torch, name)))


def test_numbers_round_as_tensors_do(name):
    x = boundaries(name)
    made = tenon.tensor(x.tolist(), dtype=getattr(tenon, name), device="cpu")
    assert_same_bytes(made, x.to(getattr(torch, name)))


@pytest.mark.parametrize("source", [torch.float16, torch.bfloat16, torch.int16])
def test_every_sixteen_bit_value_rounds_as_in_pytorch(name, source, device):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(source)
    x = x[~x.isnan()]
    assert_same_bytes(ours(x, device).to(getattr(tenon, name)), x.to(getattr(torch, name)))


def test_float64_rounds_through_float32_and_nan_keeps_its_sign(name):
    x = torch.cat([boundaries(name).double() * (1 + 2**-40), -torch.tensor([math.nan])])
    assert_same_bytes(ours(x, "cpu").to(getattr(tenon, name)), x.to(getattr(torch, name)))


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_cast_can_change_the_device(name, device, non_blocking):
    x = torch.linspace(-9, 9, 35).view(5, 7).t()
    there = ours(x, "cpu").to(device, getattr(tenon, name), non_blocking)
    back = there.to("cpu", tenon.float32, non_blocking)
    assert_same(back, x.to(getattr(torch, name)).float())


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


MOVES = {
    "views": lambda t, x: x.t()[1::2, 3].unsqueeze(0).expand(2, -1),
    "reshape": lambda t, x: x.t().reshape(4, -1),
    "cat": lambda t, x: t.cat([x[:2], x.t()[:3]]),
    "stack": lambda t, x: t.stack([x[0], x[:, 0]], 1),
    "indices": lambda t, x: x[[3, 15, 3], 2:],
    "one element": lambda t, x: x[3, 4].clone(),
    "no elements": lambda t, x: x[:0].float().to(x.dtype),
    "assign a view": lambda t, x: assigned(x, 2, x[:, 1]),
    "assign floats": lambda t, x: assigned(x, 2, x[3].float() * 1.3),
    "assign at indices": lambda t, x: assigned(x, [4, 1], x[:2]),
    "where": lambda t, x: t.where(x.float() > 1, x, x.t()),
    "full": lambda t, x: t.full_like(x, -0.3),
    "zeros": lambda t, x: x.new_zeros(3),
}


@pytest.mark.parametrize("move", MOVES)
def test_elements_move_as_in_pytorch(name, move, device):
    x = all_values(name).view(16, 16)
    assert_same_bytes(MOVES[move](tenon, ours(x, device)), MOVES[move](torch, x))


def test_comparisons_are_of_values(name, device):
    x = all_values(name)
    y, values = ours(x, device), x.float()
    assert_same(y[:, None] == y, values[:, None] == values)
    assert_same(y[:, None] < y, values[:, None] < values)
    assert_same(y == 0.3, x == 0.3)
    assert_same(y < 1000, values < 1000)
    for function in "isnan", "isinf", "isfinite":
        assert_same(getattr(y, function)(), getattr(values, function)())
    largest = torch.finfo(x.dtype).max
    assert_same(y.nan_to_num().float(), values.nan_to_num(0, largest, -largest))


def test_gradients_are_rounded_on_their_way_through(name, device):
    def gradient(t, x, weights):
        (x.requires_grad_().to(getattr(t, name)).t()[1:].float() * weights).sum().backward()
        return x.grad

    x, weights = torch.ones(2, 3), torch.tensor([[0.3, 1e-5], [-1000, 7.3]])
    got = gradient(tenon, ours(x, device), ours(weights, device))
    assert_same(got, gradient(torch, x, weights))


def test_a_leaf_gets_a_gradient_of_its_own_dtype(name, device):
    x = tenon.ones(2, dtype=getattr(tenon, name), device=device, requires_grad=True)
    (x.float() * 0.3).sum().backward()
    assert_same_bytes(x.grad, torch.full((2,), 0.3).to(getattr(torch, name)))


def test_vmap_casts_and_indexes_each_example(name, device):
    x = torch.linspace(-9, 9, 24).view(2, 3, 4)
    one = tenon.vmap(lambda row: row.to(getattr(tenon, name))[[2, 0]].float(), in_dims=1)
    expected = x.to(getattr(torch, name)).float().transpose(1, 2)[..., [2, 0]]
    assert_same(tenon.vmap(one)(ours(x, device)), expected)


def test_dlpack_shares_the_memory(name):
    x = all_values(name)
    shared = tenon.from_dlpack(x)
    assert shared.dtype is getattr(tenon, name)
    back = torch.from_dlpack(shared)
    assert (back.dtype, back.data_ptr()) == (x.dtype, x.data_ptr())


def test_files_go_both_ways(name, device, tmp_path):
    x = all_values(name).view(16, 16)
    safetensors.torch.save_file({"x": x}, tmp_path / "theirs")
    loaded = tenon.load(tmp_path / "theirs", device)["x"]
    tenon.io.save_file({"x": loaded.t()}, tmp_path / "ours")
    assert_same_bytes(loaded.t(), safetensors.torch.load_file(tmp_path / "ours")["x"])


def test_copies_and_pickles_keep_the_values(name, device):
    x = ours(all_values(name), device)
    for made in copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
        assert (made.dtype, made.device) == (x.dtype, device)
        assert_same(made.float(), all_values(name).float())


def test_it_is_read_and_printed_as_in_pytorch(name):
    x = torch.tensor([[0.3, -2.0], [40.0, 0.0]]).to(getattr(torch, name))
    y = ours(x, "cpu")
    assert (y.tolist(), y[0, 0].item(), y.is_floating_point()) == (x.tolist(), x[0, 0].item(), True)
    assert repr(y) == repr(x).replace("torch.", "tenon.")


def test_finfo_is_that_of_pytorch(name):
    got, expected = tenon.finfo(getattr(tenon, name)), torch.finfo(getattr(torch, name))
    for field in "bits", "eps", "max", "min", "tiny", "smallest_normal", "resolution", "dtype":
        assert getattr(got, field) == getattr(expected, field), field


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + x,
        lambda x: x * 2,
        lambda x: x.sum(),
        lambda x: x @ x,
        lambda x: x.floor(),
        lambda x: x.random_(),
        lambda x: x.numpy(),
        lambda x: tenon.rand_like(x),
        lambda x: tenon.cat([x, x.float()]),
        lambda x: tenon.where(x == 1, x, x.float()),
        lambda x: tenon.exp(x.float(), out=x),
        lambda x: tenon.vmap(tenon.exp)(x),
        lambda x: tenon.set_default_dtype(x.dtype),
    ],
)
def test_arithmetic_is_refused_by_the_name_of_the_dtype(name, call):
    with pytest.raises(TypeError, match=name):
        call(tenon.ones(2, 2, dtype=getattr(tenon, name)))


def test_not_even_bools_are_promoted(name):
    with pytest.raises(TypeError, match=f"{name} and bool have no common dtype"):
        tenon.cat([tenon.ones(2).to(getattr(tenon, name)), tenon.ones(2).bool()])
