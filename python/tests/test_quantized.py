"""Quantized tensors and the int8 product, against PyTorch."""

import copy
import math
import pickle

import pytest
import torch
from narrow_dtypes import assert_same, each_backend, ours, without_fallback

import tenon

device = each_backend(without_fallback)
pytestmark = pytest.mark.filterwarnings("ignore:.*quantize_per")
NAMES = ["qint8", "quint8"]
VALUES = torch.linspace(-9, 9, 60).view(3, 4, 5)


def near_halves(scale):
    x = (torch.arange(-300, 300) + 0.5) * scale
    return torch.cat([x, x.nextafter(x + 1), x.nextafter(x - 1), torch.tensor([1e10, -math.inf])])


def per_tensor(device, x=VALUES, scale=0.1, zero_point=3, name="qint8"):
    return (
        tenon.quantize_per_tensor(ours(x, device), scale, zero_point, getattr(tenon, name)),
        torch.quantize_per_tensor(x, scale, zero_point, getattr(torch, name)),
    )


def per_channel(device, x=VALUES, axis=1, name="qint8", scales=None):
    points = torch.arange(x.size(axis)) * 3
    scales = 0.07 + points / 100 if scales is None else scales
    given = [ours(t, device) for t in (x, scales, points)]
    return (
        tenon.quantize_per_channel(*given, axis, getattr(tenon, name)),
        torch.quantize_per_channel(x, scales, points, axis % x.dim(), getattr(torch, name)),
    )


def assert_same_quantized(got, expected):
    assert got.is_quantized
    assert f"{got.dtype} {got.qscheme()}".replace("tenon", "torch") == (
        f"{expected.dtype} {expected.qscheme()}"
    )
    assert_same(got.int_repr(), expected.int_repr())
    assert_same(got.dequantize(), expected.dequantize())
    if expected.qscheme() == torch.per_tensor_affine:
        assert (got.q_scale(), got.q_zero_point()) == (expected.q_scale(), expected.q_zero_point())
    else:
        assert got.q_per_channel_axis() == expected.q_per_channel_axis()
        assert got.q_per_channel_scales().tolist() == expected.q_per_channel_scales().tolist()
        assert_same(got.q_per_channel_zero_points(), expected.q_per_channel_zero_points())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("scale", "zero_point"), [(0.1, 3), (0.0123, 127), (0.5, 0)])
def test_per_tensor_rounds_as_pytorch_does(device, name, scale, zero_point):
    x = torch.cat([torch.tensor([math.nan, math.inf]), near_halves(scale)])
    assert_same_quantized(*per_tensor(device, x, scale, zero_point, name))


@pytest.mark.parametrize("name", NAMES)
def test_per_channel_rounds_as_pytorch_does(device, name):
    scales = torch.tensor([0.1, 0.37, 0.0123])
    x = torch.stack([near_halves(scale) for scale in scales])
    assert_same_quantized(*per_channel(device, x, 0, name, scales))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("x", [VALUES, VALUES.permute(2, 0, 1), VALUES[:1, ::2], VALUES[:, :0]])
def test_per_channel_takes_any_axis_and_layout(device, x, axis):
    assert_same_quantized(*per_channel(device, x, axis))


def test_float64_scales_are_kept():
    scales = torch.tensor([0.1, 0.37, 0.0123], dtype=torch.float64)
    assert_same_quantized(*per_channel("cpu", VALUES, 0, scales=scales))


def test_a_list_is_dequantized_in_order(device):
    mine, expected = zip(per_tensor(device), per_channel(device), strict=True)
    for got, wanted in zip(tenon.dequantize(mine), torch.dequantize(expected), strict=True):
        assert_same(got, wanted)
    assert tenon.dequantize([]) == ()


MOVES = {
    "views": lambda t, q: q.transpose(0, 2)[1:, 2],
    "reshape": lambda t, q: q.transpose(0, 1).reshape(-1),
    "indices": lambda t, q: q[[2, 0], :, [1, 1]],
    "cat": lambda t, q: t.cat([q, q[:1]]),
    "copy floats": lambda t, q: q.clone().copy_(q.dequantize() / 3),
}


@pytest.mark.parametrize("move", MOVES)
def test_one_scale_moves_with_the_elements(device, move):
    got, expected = per_tensor(device)
    assert_same_quantized(MOVES[move](tenon, got), MOVES[move](torch, expected))


def test_a_part_keeps_its_scale_and_a_whole_takes_that_of_the_source(device):
    (q, _), (other, expected) = per_tensor(device), per_tensor(device, scale=0.37)
    requantized = torch.quantize_per_tensor(expected.dequantize(), 0.1, 3, torch.qint8)
    assert_same_quantized(tenon.cat([q, other])[3:], requantized)
    assert_same_quantized(q.copy_(other), expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(1, 2, 0),
        lambda x: x[1:, 1::2, 2:],
        lambda x: x[:, 2],
        lambda x: x[:, 3:],
        lambda x: x[2, :, 4].expand(2, 4),
        lambda x: x.flip(1),
        lambda x: x.transpose(0, 1).reshape(4, 15),
        lambda x: x.diagonal(0, 1, 2),
    ],
)
def test_a_view_has_the_scales_of_its_channels(device, view):
    got, expected = per_channel(device)
    assert_same(view(got).dequantize(), view(expected.dequantize()))
    assert_same(view(got).clone().dequantize(), view(expected.dequantize()))


@pytest.mark.parametrize("make", [per_tensor, per_channel])
def test_copies_keep_the_scales(device, make):
    got, expected = make(device)
    for made in got.to("sim:1").to(device), copy.deepcopy(got), pickle.loads(pickle.dumps(got)):
        assert made.device is device
        assert_same_quantized(made, expected)
    assert_same_quantized(got.cpu().pin_memory(), expected)


@pytest.mark.parametrize("make", [per_tensor, per_channel])
def test_it_is_printed_as_in_pytorch(make):
    got, expected = make("cpu", VALUES[0, :2, :3])
    assert repr(got).split() == repr(expected).replace("torch.", "tenon.").split()
    assert got[1, 2].item() == pytest.approx(expected.dequantize()[1, 2].item())
    assert got.tolist() == expected.dequantize().tolist()


def test_comparisons_are_of_values(device):
    (a, expected_a), (b, expected_b) = per_tensor(device), per_channel(device)
    assert_same(a < b, expected_a.dequantize() < expected_b.dequantize())


def test_vmap_quantizes_and_dequantizes_each_example(device):
    got, expected = per_channel(device)
    parameters = got.q_per_channel_scales(), got.q_per_channel_zero_points(), 0, tenon.qint8
    quantize = tenon.vmap(lambda x: tenon.quantize_per_channel(x, *parameters).t().clone().t())
    assert_same_quantized(quantize(ours(VALUES, device)), expected)
    assert_same(tenon.vmap(tenon.dequantize, 1, 1)(got), expected.dequantize())
    with pytest.raises(RuntimeError, match="each example has a scale of its own"):
        tenon.vmap(lambda q: q.q_scale(), 1)(got)


def test_a_callback_can_read_what_it_is_given(device):
    seen = []
    handle = tenon.profiler.add_thread_callback(
        on_end=lambda record: seen.extend(map(repr, record.outputs)), needs_outputs=True
    )
    try:
        per_channel(device)[0].clone()
    finally:
        handle.remove()
    assert "per_channel_affine" in seen[-1]


ONE, PAIR, ZEROS = tenon.ones(2), tenon.tensor([0.5, 0.25]), tenon.zeros(2, dtype=tenon.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda q, c: q + q, "add does not take qint8. Use dequantize"),
        (lambda q, c: q.floor(), "floor does not take qint8"),
        (lambda q, c: q.float(), "qint8 cannot be converted to float32"),
        (lambda q, c: ONE.to(tenon.qint8), "without a scale"),
        (lambda q, c: q.int_repr().view(tenon.qint8), "needs a scale"),
        (lambda q, c: tenon.empty_like(q).dequantize(), "has no scale"),
        (lambda q, c: q.requires_grad_(), "not qint8"),
        (lambda q, c: tenon.to_dlpack(q), "DLPack has no qint8"),
        (lambda q, c: q.q_per_channel_axis(), "quantized per tensor"),
        (lambda q, c: c.q_scale(), "quantized per channel"),
        (lambda q, c: ONE.q_scale(), "expected a quantized tensor"),
        (lambda q, c: c.flatten().dequantize(), "no one dimension runs through the channels"),
        (lambda q, c: tenon.cat([c, c]), "cannot be joined"),
        (lambda q, c: tenon.cat([q, q == q]), "qint8 and bool have no common dtype"),
        (lambda q, c: tenon.cat([q == q, q]), "bool and qint8 have no common dtype"),
        (lambda q, c: c.to_sparse(), "a sparse tensor cannot hold qint8"),
        (lambda q, c: tenon.eye(4).to_sparse() @ q[0], "convert one with dequantize"),
        (lambda q, c: tenon.addmm(ONE[0], tenon.eye(4), q[0]), "convert with dequantize"),
        (lambda q, c: tenon.linalg.solve(tenon.eye(4), q[0]), "convert one with dequantize"),
        (lambda q, c: tenon.fft.fft(q), "with dequantize"),
        (lambda q, c: tenon.quantize_per_tensor(q, 1, 0, q.dtype), "convert it with dequantize"),
        (lambda q, c: c[:, [1, 0]], "one scale and zero point"),
        (lambda q, c: tenon.quantize_per_tensor(ONE, 0, 0, q.dtype), "a scale is 0"),
        (lambda q, c: tenon.quantize_per_tensor(ONE, math.nan, 0, q.dtype), "a scale is nan"),
        (lambda q, c: tenon.quantize_per_tensor(ONE, 1, 128, q.dtype), "128 is out of the range"),
        (lambda q, c: tenon.quantize_per_tensor(ONE, 1, 0, tenon.int8), "qint8 or quint8"),
        (lambda q, c: tenon.quantize_per_tensor(ONE.half(), 1, 0, q.dtype), "must be float32"),
        (lambda q, c: tenon.quantize_per_channel(ONE, PAIR[:1], ZEROS, 0, q.dtype), "needs 2"),
        (lambda q, c: tenon.quantize_per_channel(ONE, PAIR, PAIR, 0, q.dtype), "integers as zero"),
        (lambda q, c: tenon.quantize_per_channel(ONE, -PAIR, ZEROS, 0, q.dtype), "scale is -0.5"),
        (lambda q, c: tenon._int_mm(ONE.char(), ONE.char()), "expected two matrices"),
        (lambda q, c: tenon._int_mm(ONE[None], ONE[:, None]), "does not take float32"),
    ],
)
def test_what_cannot_be_done_says_why(call, message):
    with pytest.raises((RuntimeError, BufferError), match=message):
        call(per_tensor("cpu")[0], per_channel("cpu")[0])


def test_saving_is_refused_before_a_file_is_made(tmp_path):
    with pytest.raises(TypeError, match='"w" is qint8, which safetensors lacks'):
        tenon.save({"w": per_tensor("cpu")[0]}, tmp_path / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("low", "high"), [(-128, 128), (-128, -120), (120, 128)])
@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 2501, 19), (21, 2501, 1), (18, 2501, 35), (2, 0, 3)])
def test_int_mm_is_exact(device, m, k, n, transposes, low, high):
    torch.manual_seed(0)
    a, b = (torch.randint(low, high, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))
    a, b = (
        x.t().contiguous().t() if flag else x for x, flag in zip((a, b), transposes, strict=True)
    )
    assert_same(tenon._int_mm(ours(a, device), ours(b, device)), (a.long() @ b.long()).int())


def test_vmap_multiplies_each_example_in_int32(device):
    a = torch.randint(-128, 128, (3, 4, 50), dtype=torch.int8)
    b = torch.randint(-128, 128, (50, 6), dtype=torch.int8)
    got = tenon.vmap(tenon._int_mm, (0, None))(ours(a, device), ours(b, device))
    assert_same(got, (a.long() @ b.long()).int())


def test_a_tensor_without_a_scale_can_be_printed():
    empty = tenon.empty_like(per_tensor("cpu")[0])
    assert repr(empty) == "tensor(..., size=(3, 4, 5), dtype=tenon.qint8)"


def test_a_shrunk_tensor_keeps_the_scale_of_its_storage_until_it_is_cloned():
    shrunk = per_tensor("cpu", scale=0.5)[0].resize_((1,))
    source = per_tensor("cpu", torch.tensor([100.0]), 1.0, 0)[0]
    assert shrunk.clone().copy_(source).item() == 100
    assert shrunk.copy_(source).item() == (127 - 3) * 0.5
