"""Complex tensors, beside PyTorch and NumPy. parity/test_complex_opinfo.py has each op's values."""

import copy
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import tenon

DEVICES = ["cpu", "reference", "sim", "npu", "primitives"]
WIDE = tenon.complex128


@pytest.fixture(autouse=True)
def on_the_device():
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("error")
    yield
    tenon.set_fallback_policy(policy)


def drawn(*shape, dtype=np.complex128):
    rng = np.random.default_rng(shape)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


def assert_close(ours, expected, tolerance=1e-12):
    expected = expected.detach().resolve_conj().numpy() if torch.is_tensor(expected) else expected
    found = ours.numpy(force=True)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def written_through_parts(t, z, w):
    z = z * 2
    z.real.mul_(w.imag)
    z[1:].imag = w[:1].abs()
    return z


def written_through_a_complex_view(t, z, w):
    pairs = t.view_as_real(z).clone()
    earlier = t.view_as_complex(pairs)[0]
    t.view_as_complex(pairs[:, 1:]).mul_(w[:, 1:])
    return t.view_as_complex(pairs) + earlier


def assigned(t, z, w):
    z = z.clone()
    z[0, 1] = 2 - 1j
    z[:, [2, 0]] = w[:, :2] * 1j
    return z


PROGRAMS = {
    "arithmetic": lambda t, z, w: (z + 2j) * w / (z - w) - 3 / w + z.real * w,
    "powers": lambda t, z, w: z**w + z**3 + z**-2 + z**0.5 + 2**w + z.abs() ** 1j,
    "functions": lambda t, z, w: z.exp().sin() + w.log().cos() * z.tanh() + w.sqrt().sigmoid(),
    "parts": lambda t, z, w: t.polar(z.abs(), w.angle()) + t.complex(z.imag, w.real).conj(),
    "sgn": lambda t, z, w: z.sgn() * w,
    "reductions": lambda t, z, w: z.sum(0) * w.prod(0) + z.cumprod(1) * w.mean() + z.var(),
    "products": lambda t, z, w: z @ w.mH + t.vdot(z[0], w[1]) + t.linalg.vector_norm(z),
    "selection": lambda t, z, w: t.cat([t.where(z.real > 0, z, 1j), w[[1, 1]]]),
    "assignment": assigned,
    "writes through parts": written_through_parts,
    "writes through a complex view": written_through_a_complex_view,
}
programs = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)


def operands(t, dtype=np.complex128, **where):
    values = drawn(2, 2, 3, dtype=dtype)
    return tuple(t.tensor(x, requires_grad=True, **where) for x in values)


@programs
@pytest.mark.parametrize("device", DEVICES)
def test_values_and_gradients_are_pytorchs_on_every_device(program, device):
    def run(t, **where):
        given = operands(t, np.complex64, **where)
        result = program(t, *given)
        (result * (1 + 2j)).real.sum().backward()
        return result, *(x.grad for x in given)

    for ours, theirs in zip(run(tenon, device=device), run(torch), strict=True):
        assert_close(ours, theirs, 1e-4)


@programs
def test_gradients_match_differences_to_the_second_order(program):
    assert tenon.autograd.gradcheck(lambda *x: program(tenon, *x), operands(tenon))
    assert tenon.autograd.gradgradcheck(lambda *x: program(tenon, *x), operands(tenon))


@programs
def test_jvp_matches_differences(program):
    at, step = drawn(2, 2, 3), drawn(3, 2, 3)[1:]

    def function(*x):
        return program(tenon, *x)

    _, found = tenon.func.jvp(function, tenon.tensor(at).unbind(), tenon.tensor(step).unbind())
    above, below = (function(*tenon.tensor(at + h * step)).numpy() for h in (1e-6, -1e-6))
    assert_close(found, (above - below) / 2e-6, 1e-6)


@programs
@pytest.mark.parametrize("dims", [(0, 0), (2, None)])
def test_vmap_of_a_gradient_is_a_loop(program, dims):
    gradient = tenon.func.grad(lambda z, w: program(tenon, z, w).abs().sum(), (0, 1))
    zs, ws = tenon.tensor(drawn(2, 4, 2, 3))
    ws = ws if dims[1] == 0 else ws[:1].expand_as(ws)
    found = tenon.vmap(gradient, dims)(zs.movedim(0, dims[0]), ws if dims[1] == 0 else ws[0])
    for i in range(4):
        for ours, expected in zip(found, gradient(zs[i], ws[i]), strict=True):
            assert_close(ours[i], expected.numpy(), 1e-10)


def test_gradcheck_catches_a_missing_conjugate():
    class Square(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, z, conjugates):
            ctx.slope = 2 * (z.conj() if conjugates else z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.slope, None

    z = operands(tenon)[0]
    assert tenon.autograd.gradcheck(lambda z: Square.apply(z, True), [z])
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        tenon.autograd.gradcheck(lambda z: Square.apply(z, False), [z])


def test_a_complex_loss_is_refused():
    z = operands(tenon)[0]
    with pytest.raises(RuntimeError, match="loss must be real"):
        z.sum().backward()
    for transform in (tenon.func.grad, tenon.func.jacrev, tenon.func.jacfwd):
        with pytest.raises(TypeError, match="real"):
            transform(tenon.sum)(z)


def test_promotion_is_pytorchs():
    names = ["bool", "int64", "float32", "float64", "complex64", "complex128"]

    def table(t):
        tensors = [t.ones(shape, dtype=getattr(t, n)) for n in names for shape in ((), (1,))]
        return [str((a * b).dtype).split(".")[1] for a in tensors for b in (*tensors, 2.5, 1j)]

    assert table(tenon) == table(torch)
    assert (
        (tenon.ones(1).half() * 1j).dtype == (tenon.ones(1).bfloat16() * 1j).dtype == tenon.cfloat
    )


EDGES = [
    0,
    1e-30,
    -1e-30j,
    1e-6 + 1e-6j,
    1 + 1e-5j,
    -4,
    complex(-4, -0.0),
    3e37 - 3e37j,
    1e-3 + 60j,
]


@pytest.mark.parametrize("name", ["abs", "angle", "sqrt", "log", "log1p", "tanh", "reciprocal"])
def test_extreme_values_and_branch_cuts_lose_no_accuracy(name):
    z = np.array(EDGES[name in ("log", "reciprocal") :], np.complex64)
    wide = z.astype(np.complex128)
    expected = torch.tensor(wide).log1p().numpy() if name == "log1p" else getattr(np, name)(wide)
    np.testing.assert_allclose(getattr(tenon, name)(tenon.tensor(z)).numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z < z,
        lambda z: z.real >= 1j,
        lambda z: z.max(),
        lambda z: z.argmin(),
        lambda z: z.sort(),
        lambda z: tenon.maximum(z, z),
        lambda z: tenon.vmap(tenon.relu)(z),
    ],
)
def test_ordering_is_refused(call):
    with pytest.raises(TypeError, match="have no order"):
        call(tenon.tensor([1j, 2]))


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z.float(),
        lambda z: z.real.copy_(z),
        lambda z: z.real.add_(1j),
        lambda z: z.real.fill_(1j),
        lambda z: z.real.__setitem__(0, 1j),
        lambda z: float(z[0]),
        lambda z: tenon.tensor([1j], dtype=tenon.float32),
        lambda z: tenon.tensor([1j], dtype=tenon.int64),
        lambda z: tenon.arange(1j),
    ],
)
def test_nothing_drops_an_imaginary_part(call):
    with pytest.raises(TypeError):
        call(tenon.tensor([1j, 2]))


@pytest.mark.parametrize("length", [0, 1, 127, 128, 1001])
def test_lines_of_any_length_are_combined(length):
    values = np.exp(drawn(3, length) / 10)
    for name in ("sum", "prod", "cumsum", "cumprod"):
        assert_close(getattr(tenon.tensor(values), name)(1), getattr(values, name)(1))


def test_views_share_memory_and_refuse_other_layouts():
    pairs = tenon.arange(8.0).view(4, 2)
    tenon.view_as_complex(pairs)[1:3].imag = -1
    assert pairs[:, 1].tolist() == [1, -1, -1, 7]
    for bad in (pairs.t(), pairs.view(2, 4).t(), pairs.view(8)[1:3], pairs[0, 0]):
        with pytest.raises(RuntimeError, match="view_as_complex"):
            tenon.view_as_complex(bad)


def test_an_overlapping_output_is_as_if_the_input_were_copied():
    values = drawn(5)
    z = tenon.tensor(values)
    z[1:].mul_(z[:-1])
    assert_close(z[1:], values[1:] * values[:-1])
    z = tenon.tensor(values)
    assert_close(z.copy_(z.imag), values.imag + 0j)


def test_a_device_without_float64_has_no_complex128():
    assert tenon.device("npu").supports(tenon.complex64)
    with pytest.raises(TypeError, match="has no complex128"):
        tenon.zeros(1, dtype=WIDE, device="npu")
    assert (tenon.ones(2, device="npu") * tenon.tensor(1j, dtype=WIDE)).tolist() == [1j, 1j]


def test_numbers_and_lists_go_in_and_out():
    z = tenon.tensor([[1, 2.5], [True, np.complex64(3 - 4j)]])
    assert (z.dtype, z.tolist()) == (tenon.complex64, [[1, 2.5], [1, 3 - 4j]])
    assert complex(z[1, 1]) == z[1, 1].item() == 3 - 4j
    assert tenon.full((1,), 0.1j, dtype=complex).tolist() == [0.1j]
    assert 3 - 4j in z and bool(tenon.tensor(1j))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_numpy_and_pytorch_share_the_memory(dtype):
    array = drawn(3, 4, dtype=dtype)
    z = tenon.from_numpy(array[:, ::-2])
    expected = array[:, ::-2] * 1j
    z.mul_(1j)
    np.testing.assert_array_equal(array[:, ::-2], expected)
    assert np.shares_memory(z.numpy(), array)
    assert torch.from_dlpack(tenon.from_numpy(array)).data_ptr() == array.ctypes.data


@pytest.mark.parametrize(
    "values", [[1 + 2j, -3j], [[0.5 - 1e-7j], [1e5 + 2j]], 1j, list(drawn(30).tolist())]
)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_printing_is_pytorchs(values, dtype):
    ours, theirs = (repr(t.tensor(values, dtype=getattr(t, dtype))) for t in (tenon, torch))
    assert ours == theirs.replace("torch.", "tenon.")


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_files_and_pickles_keep_every_bit(tmp_path, device):
    wide = tenon.tensor(drawn(2, 3), device=device).t()
    given = {"wide": wide, "narrow": wide.cfloat()}
    tenon.io.save_file(given, tmp_path / "both")
    for copied in (
        tenon.io.load_file(tmp_path / "both", device=device),
        pickle.loads(pickle.dumps(given)),
        copy.deepcopy(given),
    ):
        assert all(copied[k].dtype == z.dtype and copied[k].equal(z) for k, z in given.items())
    tenon.io.save_file({"z": given["narrow"]}, tmp_path / "one")
    assert_close(given["narrow"], safetensors.torch.load_file(tmp_path / "one")["z"], 0)


def test_random_parts_are_independent_and_share_the_variance():
    tenon.manual_seed(0)
    parts = tenon.view_as_real(tenon.randn(100_000, dtype=tenon.complex64)).numpy()
    np.testing.assert_allclose(np.cov(parts.T), np.eye(2) / 2, atol=0.01)
    parts = tenon.view_as_real(tenon.empty(10_000, dtype=WIDE).uniform_(2, 4)).numpy()
    np.testing.assert_allclose([parts.min(0), parts.max(0)], [[2, 2], [4, 4]], atol=0.01)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {"momentum": 0.9}), ("Adam", {"amsgrad": True}), ("AdamW", {})]
)
def test_optimizers_step_as_pytorchs_do(name, options):
    def trained(t):
        z, w = operands(t)
        optimizer = getattr(t.optim, name)([z], lr=0.1, weight_decay=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            (z * w - 1j).abs().sum().backward()
            t.nn.utils.clip_grad_norm_([z], 1.0)
            optimizer.step()
        return z

    assert_close(trained(tenon), trained(torch), 1e-9)


def test_per_sample_gradients_of_a_linear_layer_add_up_to_its_gradient():
    layer = tenon.nn.Linear(3, 2, dtype=WIDE)
    x = tenon.tensor(drawn(4, 3))
    (expected,) = tenon.autograd.grad(layer(x).abs().sum(), layer.weight)
    tenon.nn.utils.call_for_per_sample_grads(layer)(x).abs().sum().backward()
    assert_close(layer.weight.grad_sample.sum(0), expected.numpy())


def test_the_profiler_sees_the_real_calls_inside():
    z = tenon.tensor([1j])
    names = []
    with tenon.profiler.add_thread_callback(lambda call: names.append(call.name)):
        z.exp()
    assert {"exp", "sin", "cos"} <= set(names)


@pytest.mark.parametrize("shape", [(), (0,), (3, 2)])
def test_other_readers_see_complex128_as_pairs(tmp_path, shape):
    z = torch.randn(shape, dtype=torch.complex128)
    tenon.io.save_file({"z": tenon.from_dlpack(z), "x": tenon.ones(2).double()}, tmp_path / "file")
    assert safetensors.torch.load_file(tmp_path / "file")["z"].equal(torch.view_as_real(z))
    loaded = tenon.io.load_file(tmp_path / "file")
    assert (loaded["z"].shape, loaded["x"].dtype) == (shape, tenon.float64)
    assert_close(loaded["z"], z, 0)


def test_a_mark_from_another_file_does_not_make_a_tensor_complex(tmp_path):
    tenon.io.save_file({"x": tenon.ones(2).double()}, tmp_path / "file", {"tenon.complex128.x": ""})
    assert tenon.io.load_file(tmp_path / "file")["x"].dtype == tenon.float64


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "polar"])
def test_autocast_widens_what_becomes_complex(name):
    def result(t):
        a = t.arange(8.0).view(2, 4)
        with t.autocast("cpu", dtype=t.bfloat16):
            product = a @ t.eye(4)
            return t.polar(product, a) if name == "polar" else getattr(t.fft, name)(product)

    assert_close(result(tenon), result(torch), 1e-5)


def test_under_autocast_a_mixed_product_names_the_dtypes_that_it_was_given():
    with (
        tenon.autocast("cpu", dtype=tenon.bfloat16),
        pytest.raises(TypeError, match="a is float32 and b is complex64"),
    ):
        tenon.eye(2) @ tenon.eye(2).cfloat()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_sqrt_takes_the_largest_and_the_smallest_numbers(dtype):
    limits = np.finfo(dtype)
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1, 1j], dtype)
    z = np.concatenate([corners * limits.max, corners * limits.smallest_subnormal])
    expected = np.sqrt(z.astype(np.clongdouble)).astype(dtype)
    np.testing.assert_allclose(tenon.tensor(z).sqrt().numpy(), expected, rtol=4 * limits.eps)
