"""tenon.onnx.export, judged by onnx's checker, and by ONNX Runtime against eager."""

import collections
import itertools
import math
import operator

import onnx
import onnxruntime
import pytest
from export_cases import CASES, SHAPES, SIZES, TABLE, assert_same, random_program, sample
from processes import python, run

import tenon
from tenon import nn
from tenon.export import Dim, ExportError
from tenon.nn import functional as F
from tenon.onnx import _writing


@pytest.fixture(autouse=True)
def no_grad():
    with tenon.no_grad():
        yield


def in_runtime(model):
    """A function of tensors that gives a list of them."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)

    def call(*inputs):
        feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
        return [tenon.tensor(array) for array in session.run(None, feed)]

    return call


def listed(results):
    return [results] if isinstance(results, tenon.Tensor) else list(results)


def check(function, *inputs, tolerance=2e-5):
    actual = in_runtime(tenon.onnx.export(function, inputs))(*inputs)
    assert_same(actual, listed(function(*inputs)), tolerance)
    return actual


def check_at_all_sizes(function):
    model = in_runtime(tenon.onnx.export(function, (sample(2, 9),), dynamic_shapes=SHAPES))
    for size in SIZES:
        assert_same(model(sample(*size)), listed(function(sample(*size))))


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_the_eager_results_at_any_size(name):
    check_at_all_sizes(CASES[name])
    check(CASES[name], sample(3, 6))


@pytest.mark.parametrize("seed", range(100, 140))
def test_random_programs_give_the_eager_results(seed):
    check_at_all_sizes(random_program(seed))
    check(random_program(seed + 100), sample(3, 5))


INTEGERS = [tenon.uint8, tenon.int8, tenon.int16, tenon.int32, tenon.int64]


def pairs(firsts, seconds, dtype):
    return [
        tenon.tensor(x, dtype=dtype) for x in zip(*itertools.product(firsts, seconds), strict=True)
    ]


def telling_integers(dtype):
    low, high = tenon.iinfo(dtype).min, tenon.iinfo(dtype).max
    return [
        n for n in (low, low + 1, -7, -3, -2, -1, 1, 2, 3, 7, high // 3, high) if n >= low and n
    ]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_divisions_are_pythons(dtype):
    def divisions(a, b):
        return a // b, a % b, tenon.div(a, b, rounding_mode="trunc"), a.fmod(b), a / b, a // 3

    numbers = telling_integers(dtype)
    a, b = pairs([0, *numbers], numbers, dtype)
    floors, rests, truncated, _, true, thirds = (x.tolist() for x in check(divisions, a, b))
    for i, (x, y) in enumerate(zip(a.tolist(), b.tolist(), strict=True)):
        if x // y <= tenon.iinfo(dtype).max:
            assert (floors[i], rests[i], thirds[i]) == (x // y, x % y, x // 3)
            assert truncated[i] == abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        assert true[i] == pytest.approx(x / y, rel=1e-6)


@pytest.mark.parametrize("dtype", [*INTEGERS, tenon.bool])
def test_integer_ops_are_exact_and_wrap(dtype):
    ops = [operator.add, operator.mul, operator.and_, operator.or_, operator.xor, operator.le]
    ops += [operator.ne, tenon.maximum, tenon.minimum, lambda a, b: tenon.where(a < b, a, b)]
    ops += [lambda a, b: a.sum(), lambda a, b: b.amax(), lambda a, b: b.amin(), lambda a, b: ~a]
    ops += [lambda a, b: b.sort(stable=True).indices, lambda a, b: b.argmax()]
    ops += [lambda a, b: a.scatter_reduce(0, (b != 1).long(), b, "amax")]
    numbers = [False, True]
    if dtype != tenon.bool:
        numbers = [0, 30, 31, 62, 63, 64, *telling_integers(dtype)]
        ops += [operator.sub, operator.lshift, operator.rshift, operator.pow, lambda a, b: a**3]
        ops += [lambda a, b: -a.abs(), lambda a, b: b.relu(), lambda a, b: (a << 2) + (a >> 1)]
        ops += [lambda a, b: (b | 1).prod(), lambda a, b: a[None] @ b[:, None]]
    check(lambda a, b: [op(a, b) for op in ops], *pairs(numbers, numbers, dtype))


FLOATS = [
    -math.inf,
    -30.5,
    -2.5,
    -1,
    -1e-6,
    -0.0,
    0.0,
    1e-9,
    0.3,
    0.5,
    1,
    1.5,
    6,
    math.inf,
    math.nan,
]
UNARY = (
    "abs neg floor ceil round trunc sqrt rsqrt exp expm1 log log1p log2 sin cos tan tanh erf erfc "
    "sigmoid relu sign asin atan sinh reciprocal isnan isinf"
)
BINARY = "add sub mul div fmod remainder floor_divide pow atan2 maximum minimum eq lt ge hypot"


@pytest.mark.parametrize("name", UNARY.split() + BINARY.split())
def test_float_functions_keep_their_special_values_and_small_results(name):
    function = getattr(tenon, name)
    inputs = pairs(FLOATS, FLOATS, tenon.float32)[: 2 if name in BINARY.split() else 1]
    (actual,), expected = check(function, *inputs), function(*inputs)
    if name in ("expm1", "log1p", "erfc", "atan2"):
        assert tenon.allclose(actual, expected, rtol=2e-6, atol=0, equal_nan=True)


def test_reductions_and_sorts_treat_nan_as_the_greatest():
    x = tenon.tensor([[1, math.nan, math.inf, math.nan], [0.0, 5, -0.0, 5], [math.nan, 2, -1, 2]])
    check(lambda x: (x.amax(1), x.amin(1), x.argmax(1), x.cummax(1).values, *x.sort()), x)
    check(lambda x: (*x.sort(descending=True), x.scatter_reduce(1, (x > 1).long(), x, "amin")), x)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(tenon.float16, 2e-3), (tenon.bfloat16, 2e-2), (tenon.float64, 1e-7)]
)
def test_other_floats_keep_their_dtype(dtype, tolerance):
    model = nn.Sequential(nn.Linear(6, 5), nn.LayerNorm(5), nn.Softmax(-1)).to(dtype)
    function = lambda x: F.pad(model(x.to(dtype)).mT * 0.1, (1, 1)).float()  # noqa: E731
    check(function, sample(2, 4), tolerance=tolerance)


def test_gradients_that_the_function_computes_are_exported():
    def loss(x):
        return (F.gelu(x) + F.silu(x).relu() + F.gelu(x, approximate="tanh").softmax(1) * x).sum()

    check(tenon.func.grad(loss), sample(2, 4))


def ops_of(function, **options):
    model = tenon.onnx.export(function, (sample(2, 9),), **options)
    return collections.Counter(node.op_type for node in model.graph.node)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.permute(2, 0, 1), {"Transpose": 1}),
        (lambda x: x[:, 1:, ::2], {"Slice": 1}),
        (lambda x: x.flatten(1), {"Reshape": 1}),
        (lambda x: x.mT.exp().mT, {"Transpose": 2, "Exp": 1}),
        (lambda x: tenon.cat([x, x, x], 1), {"Concat": 1}),
        (lambda x: x + TABLE[0], {"Slice": 1, "Add": 1}),
        (
            lambda x: F.embedding(x[0, 0].long().abs(), TABLE),
            {"Slice": 1, "Reshape": 1, "Cast": 1, "Abs": 1, "Gather": 1},
        ),
        (nn.Linear(6, 4), {"Reshape": 2, "Gemm": 1}),
        (nn.LayerNorm(6), {"LayerNormalization": 1}),
        (
            nn.Sequential(nn.Conv1d(9, 2, 3), nn.BatchNorm1d(2)).eval(),
            {"Conv": 1, "BatchNormalization": 1},
        ),
    ],
)
def test_the_graph_reads_like_the_function(function, expected):
    assert ops_of(function) == expected


@pytest.mark.parametrize("name", ["views", "steps", "in_parts", "cached", "encoder", "joins"])
def test_dynamic_views_and_writes_need_no_gather_or_scatter(name):
    assert not {"Gather", "ScatterND"} & ops_of(CASES[name], dynamic_shapes=SHAPES).keys()


def test_names_and_dims_are_kept(tmp_path):
    model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 6, bias=False), nn.Flatten(0, 1))
    model[1].weight = model[0].weight
    names = {"input_names": ["x"], "output_names": ["y"]}
    tenon.onnx.export(model, sample(2, 9), tmp_path / "m.onnx", dynamic_shapes=SHAPES, **names)
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [t.name for t in graph.initializer if t.data_type == t.FLOAT] == ["0.weight", "0.bias"]
    shapes = {
        port.name: [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim]
        for port in (*graph.input, *graph.output)
    }
    assert shapes == {"x": ["b", "n", 6], "y": ["b*n", 6]}


def test_a_dim_that_no_input_has_alone_is_worked_out():
    def halves(x):
        return x[1:].view(-1, 2).sum(1) / (len(x) // 2)

    shapes = [[2 * Dim("m", max=30) + 1]]
    model = in_runtime(tenon.onnx.export(halves, tenon.ones(7), dynamic_shapes=shapes))
    assert model(tenon.arange(5.0))[0].tolist() == [1.5, 3.5]


def test_a_model_too_large_for_one_file_gets_a_second_or_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_writing, "LARGEST_MESSAGE", 1000)
    model, x = nn.Linear(6, 100), sample(1, 2)
    for options in ({}, {"f": tmp_path / "m.onnx", "external_data": False}):
        with pytest.raises(ExportError, match="over 2 GB"):
            tenon.onnx.export(model, x, **options)
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        tenon.onnx.export(model, x, tmp_path / "m.onnx")
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.pop("m.onnx") < 1000
    assert sizes == {"m.onnx.data": 4096 + 400}
    assert_same(in_runtime(str(tmp_path / "m.onnx"))(x), [model(x)])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (x * 1j).abs(), r"no complex tensors, and \w+ has one"),
        (lambda x: tenon.view_as_complex(x.view(2, -1, 2)), "complex"),
        (tenon.func.grad(lambda x: F.layer_norm(x, [6]).exp().sum()), "of layer_norm_backward"),
        (lambda x: x.view(tenon.int32) + 1, "add on float32 that is viewed as int32"),
        (lambda x: x.double().erfc(), "erfc of float64"),
        (lambda x: x[:, 4:] + 1, "add on a tensor that can be empty"),
        (lambda x: F.max_pool1d(x.mT, x.size(1)), "max_pool with an attribute .* dynamic size"),
    ],
)
def test_what_onnx_cannot_hold_is_refused_by_name(function, cause, tmp_path):
    with pytest.raises(ExportError, match=cause):
        tenon.onnx.export(
            function, sample(2, 9), tmp_path / "m.onnx", dynamic_shapes=[{1: SHAPES[0][1]}]
        )
    assert not list(tmp_path.iterdir())


def test_a_missing_package_is_named(tmp_path):
    source = "import sys; sys.modules['onnx'] = None; tenon.onnx.export(abs, tenon.ones(1))"
    assert "needs the package onnx" in run(tmp_path, python(source), status=1).stderr
