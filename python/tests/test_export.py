"""tenon.export and `tenon program`. core/program has the tests of damaged files."""

import json
import zlib

import pytest
from export_cases import CASES, SHAPES, SIZES, assert_same, random_program, sample
from processes import TENON, run
from safetensors import safe_open

import tenon
from tenon import nn
from tenon.export import Dim, ExportError, export, load, save
from tenon.nn import functional as F

N = Dim("n", max=40)


@pytest.fixture(autouse=True)
def no_grad():
    tenon.manual_seed(0)
    with tenon.no_grad():
        yield


def reloaded(program, folder, device=None):
    save(program, folder / "program.tenon")
    return load(folder / "program.tenon", device)


def of_length(function, dim=N, example=5):
    return export(function, (tenon.randn(example, 3),), dynamic_shapes=[{0: dim}])


@pytest.mark.parametrize("name", CASES)
def test_a_saved_program_gives_the_eager_results_at_any_size(name, tmp_path):
    program = export(CASES[name], (sample(2, 9),), dynamic_shapes=SHAPES)
    for device, sizes in [("reference", SIZES[:3]), ("cpu", SIZES[3:4]), ("npu", SIZES[:1])]:
        loaded = reloaded(program, tmp_path, device)
        for x in (sample(*size) for size in sizes):
            assert_same(loaded(x), CASES[name](x), 1e-3 if device == "npu" else 2e-5)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_give_the_eager_results(seed):
    function = random_program(seed)
    program = export(function, (sample(2, 9),), dynamic_shapes=SHAPES).to("reference")
    for size in SIZES[:3]:
        assert_same(program(sample(*size)), function(sample(*size)))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(11, 4), nn.Linear(4, 11)
        self.head.weight = self.table.weight
        self.unused = nn.Parameter(tenon.arange(6.0).view(2, 3).t())
        self.register_buffer("scale", tenon.tensor(0.5))

    def forward(self, ids):
        return self.head(self.table(ids) * self.scale * tenon.tensor([1, 2, 3, 4]))


@pytest.fixture
def tied(tmp_path):
    model = Tied()
    save(export(model, (tenon.arange(3),), dynamic_shapes={"ids": [N]}), tmp_path / "tied.tenon")
    return model, tmp_path / "tied.tenon"


def test_each_tensor_is_stored_once_and_listed_under_all_its_names(tied):
    model, path = tied
    with safe_open(path, "np") as file:
        keys = set(file.keys())
        description = file.metadata()["tenon.program"]
        assert file.metadata()["tenon.program.crc32"] == str(zlib.crc32(description.encode()))
        sums = {key: zlib.crc32(file.get_tensor(key).tobytes()) for key in keys}
    assert keys == {"table.weight", "head.bias", "scale", "constant.0", "constant.1"}
    assert dict(json.loads(description)["tensors"]) == sums
    program = load(path)
    listed = dict(program.named_parameters())
    expected = dict(model.named_parameters(remove_duplicate=False))
    assert list(listed) == list(expected)
    assert_same(listed.values(), expected.values(), 0)
    assert [name for name, _ in program.named_buffers()] == ["scale"]
    listed["head.weight"].zero_()
    assert not listed["table.weight"].any()
    assert_same(program(tenon.arange(2)), model.head.bias.expand(2, 11))


@pytest.mark.parametrize("dtype", [tenon.complex64, tenon.complex128])
def test_complex_constants_inputs_and_results_are_kept(dtype, tmp_path):
    phases = tenon.tensor([1j, -1, 2 - 3j], dtype=dtype)

    def function(z):
        turned = z * phases + tenon.tensor([0.5j], dtype=dtype) * phases.clone()
        return turned, turned.abs(), tenon.fft.fft(z, dim=0), phases

    program = export(function, (tenon.randn(4, 3, dtype=dtype),), dynamic_shapes=[{0: N}])
    for length in (1, 13):
        z = tenon.randn(length, 3, dtype=dtype)
        assert_same(reloaded(program, tmp_path)(z), function(z))


def test_equal_constants_are_stored_once(tmp_path):
    reloaded(
        of_length(lambda x: x * tenon.tensor([1.0, 2, 3]) - tenon.tensor([1.0, 2, 3])), tmp_path
    )
    assert list(tenon.io.load_file(tmp_path / "program.tenon")) == ["constant.0"]


@pytest.mark.parametrize("source", ["sim", "npu"])
def test_the_device_at_export_does_not_bind_the_program(source, tmp_path):
    layer = nn.Linear(3, 2)
    x = tenon.randn(17, 3)
    expected = layer(x).relu()
    model = nn.Sequential(layer, nn.ReLU()).to(source)
    program = export(model, (x[:4].to(source),), dynamic_shapes=[{0: N}])
    assert program(x).device == program.device == tenon.device(source)
    for target in ("cpu", "sim", "npu", "reference"):
        result = reloaded(program, tmp_path, target)(x)
        assert result.device == tenon.device(target)
        assert_same(result, expected, 1e-3)


def test_steps_in_a_dtype_that_the_device_lacks_are_a_fallback():
    program = of_length(lambda x: x + tenon.arange(0, 0.25, 0.1)).to("npu")
    before = sum(tenon.fallback_counts().values())
    assert_same(program(tenon.zeros(1, 3)), tenon.tensor([[0, 0.1, 0.2]]))
    assert sum(tenon.fallback_counts().values()) > before
    with pytest.raises(TypeError, match=r"a result of float64, which npu.* does not have"):
        of_length(lambda x: x.double()).to("npu")(tenon.zeros(1, 3))


def test_nested_arguments_and_results_keep_their_form(tmp_path):
    def function(batch, scale, *, shift):
        x, y = batch["pair"]
        return {"sum": [x * scale + shift, None], 7: (y.max(0), "text")}

    def arguments(n, m):
        return {"tag": None, "pair": (tenon.ones(n), tenon.arange(2 * m + 1))}, 2.5

    shapes = {"batch": {"pair": [[N], [2 * Dim("m", max=9) + 1]]}, "shift": {-1: N}}
    program = export(function, arguments(3, 2), {"shift": tenon.ones(3)}, dynamic_shapes=shapes)
    program = reloaded(program, tmp_path)
    assert [(x.name, x.shape) for x in program.inputs] == [
        ("batch.pair.0", ("n",)),
        ("batch.pair.1", ("2*m + 1",)),
        ("shift", ("n",)),
    ]
    assert program.outputs[2].name == "output.7.0.indices"
    result = program(*arguments(2, 9), shift=tenon.ones(2))
    assert (result["sum"][0].tolist(), result["sum"][1], result[7][1]) == ([3.5, 3.5], None, "text")
    assert result[7][0].indices.item() == 18
    batch, _ = arguments(2, 1)
    for args, kwargs, cause in [
        ((batch, 2), {"shift": tenon.ones(2)}, r"exported with 2.5 as args\[1\], not 2"),
        ((batch, 2.5), {}, r"2 arguments by position and the keywords \['shift'\], .* 2 and \[\]"),
        ((batch, 2.5), {"shift": 1}, "needs a tensor as kwargs"),
        ((batch, 2.5), {"shift": tenon.ones(3)}, r'"shift" has the shape \[3\].* with n = 2'),
        (
            (batch | {"pair": [tenon.ones(2), tenon.arange(4)]}, 2.5),
            {"shift": tenon.ones(2)},
            "2\\*m",
        ),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            program(*args, **kwargs)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (tenon.ones(41, 3), r"\[41, 3\]; expected \[n, 3\] with n from 1 to 40"),
        (tenon.ones(0, 3), "with n from 1 to 40"),
        (tenon.ones(5, 4), r"expected \[n, 3\]"),
        (tenon.ones(5), r"expected \[n, 3\]"),
        (tenon.ones(5, 3).double(), "is float64; expected float32"),
        (tenon.ones(5, 3).to_sparse(), "is sparse"),
        (tenon.ones(5, 3, requires_grad=True), "requires a gradient"),
    ],
)
def test_inputs_outside_the_signature_are_refused(x, cause):
    program = of_length(lambda x: x + 1)
    with tenon.enable_grad(), pytest.raises((TypeError, ValueError), match=cause):
        program(x)


def test_results_share_no_memory_with_inputs_or_with_the_program():
    held = tenon.ones(3)
    program = of_length(lambda x: (x[0], held))
    held += 1
    x = tenon.ones(3, 5).t()
    for result in (*program(x), *program(x.contiguous())):
        assert result.tolist() == [1, 1, 1]
        result.zero_()
    assert x.all()


def test_a_part_may_be_empty_at_the_low_end_and_whole_at_the_high_end():
    table = tenon.randn(3, 40)

    def function(x):
        return tenon.cat([x[:1], x[1:] - x[:-1]]) * table[:, : len(x)].contiguous().t(), x[1:]

    program = of_length(function)
    for x in (tenon.randn(n, 3) for n in (1, 2, 39, 40)):
        assert_same(program(x), function(x))


@pytest.mark.parametrize(
    "formula",
    [
        lambda n: n * (n + 1) // 2,
        lambda n: n**3 - 2 * n + 5,
        lambda n: 3 * n // 4,
        lambda n: (n + 11) // 32,
        lambda n: ((n - 1) // 2 + 1) // 3 * n,
        lambda n: 16 * -(-n // 16) - 1,
        lambda n: 300 - n,
        lambda n: n / (n + 1),
        lambda n: (2 / n) ** 0.5,
        lambda n: 0.1 * n,
    ],
)
def test_a_formula_holds_at_every_size_of_the_range(formula):
    function = lambda x: tenon.full([], formula(len(x)), dtype=tenon.float64)  # noqa: E731
    program = of_length(function, Dim("n", max=200)).to("reference")
    for n in range(1, 201):
        assert program(tenon.zeros(n, 3)).item() == pytest.approx(formula(n), rel=1e-15)


def test_indices_that_are_too_large_at_small_sizes_do_not_stop_the_export():
    arguments = tenon.randn(30), tenon.tensor([29, 3])
    program = export(lambda x, i: x.gather(0, i), arguments, dynamic_shapes=[[N], None])
    assert program(tenon.arange(4.0), tenon.tensor([3, 1])).tolist() == [3, 1]
    with pytest.raises(IndexError):
        program(tenon.arange(4.0), tenon.tensor([4, 1]))


def test_an_ops_check_of_its_values_stays_in_the_program(tmp_path):
    program = of_length(lambda x: F.binary_cross_entropy(x.clamp(0, 2) * (x.abs() > 9), x * 0))
    program = reloaded(program, tmp_path)
    assert program(tenon.ones(2, 3)).item() == 0
    with pytest.raises(IndexError, match="binary_cross_entropy"):
        program(tenon.full([2, 3], 10.0))


def test_a_complex_view_of_an_input_is_right_wherever_that_starts():
    program = export(tenon.view_as_complex, (tenon.ones(2, 2),))
    assert program(tenon.arange(5.0)[1:].view(2, 2)).tolist() == [1 + 2j, 3 + 4j]


def test_a_vendors_op_is_refused_by_name():
    with pytest.raises(ExportError, match="swiglu, a vendor's op"):
        export(lambda x: tenon.ops.sim.swiglu(x), (tenon.ones(2, 4, device="sim"),))


def test_a_program_runs_inside_a_compiled_function_and_not_inside_vmap():
    program = of_length(lambda x: x * 2)
    compiled = tenon.compile(lambda x: program(x + 1) + 1)
    with pytest.warns(match="runs eagerly"):
        results = [compiled(tenon.full([1, 3], value))[0, 0].item() for value in (1.0, 2.0)]
    assert results == [5, 7]
    with pytest.raises(RuntimeError, match="vmap"):
        tenon.vmap(program)(tenon.ones(2, 4, 3))


def test_only_a_few_small_sizes_and_the_ends_are_run():
    lengths = []
    of_length(lambda x: lengths.append(len(x)) or x.softmax(0), Dim("n", max=10_000))
    assert {1, 10_000} <= set(lengths)
    assert len(lengths) <= 16
    assert sum(lengths) < 1.3 * 10_000


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.sin() if len(x) > 20 else x.cos(), "step 0 is sin at n = 2., and cos at n ="),
        (lambda x: x.sin() if len(x) % 4 else x.cos(), "what it does depends on the size"),
        (lambda x: x.sin() if len(x) > 1 else x.cos(), "cos at n = 1, where .* other results"),
        (lambda x: x.sin() if len(x) < 40 else x.cos(), "cos at n = 40, where .* other results"),
        (lambda x: x * (2 if len(x) > 1 else 3), "numbers at n = 1 .* other results"),
        (lambda x: sum(x.unbind()), "take the branch or the loop out"),
        (lambda x: x[:20] * 2, "a size in its call of mul depends on the size in a way that no"),
        (lambda x: x * 0.9 ** len(x), "a number in its call of mul depends on the size"),
        (
            lambda x: x * tenon.tensor([[i] for i in range(len(x))]),
            "a constant depends on the size",
        ),
        (lambda x: x * tenon.tensor([len(x), 1, 1]), "a constant depends on the size"),
        (lambda x: (x, len(x)), "what it returns beside tensors depends on the size"),
        (
            lambda x: x.view(5, 3),
            r"fails on inputs of the shapes \[\d+, 3\], which the range allows",
        ),
        (lambda x: x[3], "it fails at n = 2, which the range allows"),
        (lambda x: x if x[0, 0].item() else -x, 'reads the value of the input "x"'),
        (lambda x: x if (x > 0).any() else -x, r"reads the value of a tensor that it has computed"),
        (lambda x: x * x.sum().item(), "reads a floating-point value"),
        (lambda x: x.add_(1), 'writes to the input "x" with add'),
        (lambda x: F.dropout(x), r"draws random numbers \(random_bits\)"),
        (lambda x: x + tenon.empty(3), r"call 0 \(add\): it reads memory .* nothing has written"),
        (lambda x: x.to_sparse(), "export: .*(sparse|reads)"),
    ],
)
def test_what_no_program_can_stand_for_is_refused_with_the_cause(function, cause):
    with pytest.raises(ExportError, match=cause):
        of_length(function)


def test_a_refused_module_keeps_its_buffers():
    norm = nn.BatchNorm1d(3)
    with pytest.raises(ExportError, match=r'writes to the buffer "\w+" .* call eval'):
        of_length(norm, Dim("n", min=2, max=9))
    assert (norm.running_mean.tolist(), norm.num_batches_tracked.item()) == ([0, 0, 0], 0)


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", tenon.zeros(3))
        self.register_buffer("table", None)

    def forward(self, x):
        self.total = self.total + x.sum(0)
        return self.total

    def scaled(self, x):
        if self.table is None:
            self.table = tenon.arange(3)
        return x * self.table


@pytest.mark.parametrize("shapes", [None, [{0: N}]])
def test_a_buffer_that_is_replaced_is_refused_and_put_back(shapes):
    model = nn.Sequential(Total())
    before = model[0].total
    with pytest.raises(ExportError, match=r'^export: it replaces the buffer "0.total"'):
        tenon.export.export(model, (tenon.ones(5, 3),), dynamic_shapes=shapes)
    assert model[0].total is before


def test_a_buffer_may_be_made_in_the_first_call():
    program = tenon.export.export(Total().scaled, (tenon.ones(3),))
    assert program(tenon.full((3,), 2.0)).tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"z": [N]}, "the entries"),
        ([{2: N}, None], "no axis 2"),
        ([[N], None], "2 entries"),
        ([{0: "n"}, None], "no Dim, None or 5"),
        ([{0: N}, {0: N}], 'n is 6 in the example of "y", and 5 before it'),
        ([{0: N}, {0: Dim("n", max=9)}], "two different dims have the name n"),
        ([{0: Dim("n", max=4)}, None], "which no n from 1 to 4 gives"),
        ([{0: 2 * N}, None], "which no n from 1 to 40 gives"),
        ([{0: N - 1}, None], "be 1 or more"),
        ([{0: Dim("n", min=0, max=9)}, None], "a min of 1 or more"),
        ([{0: Dim("a b", max=9)}, None], "no ASCII identifier"),
    ],
)
def test_dynamic_shapes_that_do_not_fit_are_refused(shapes, cause):
    with pytest.raises(ValueError, match=cause):
        export(lambda x, y: x, (tenon.ones(5, 3), tenon.ones(6)), dynamic_shapes=shapes)


def test_a_dim_needs_a_max():
    with pytest.raises(TypeError, match="needs a max"):
        Dim("n")


@pytest.mark.parametrize("nesting", ["[", "[" * 10**5, '[["tensor"],["tensor"]]', "[1,2]"])
def test_a_damaged_nesting_is_refused(tied, nesting):
    _, path = tied
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    text = json.dumps(json.loads(metadata["tenon.program"]) | {"nesting": nesting})
    metadata |= {"tenon.program": text, "tenon.program.crc32": str(zlib.crc32(text.encode()))}
    tenon.io.save_file(tenon.io.load_file(path), path, metadata)
    with pytest.raises(RuntimeError, match=r"cannot load .*: the nesting"):
        load(path)


def test_the_command_lists_a_program(tied, tmp_path):
    assert run(tmp_path, [TENON, "program", tied[1]]).stdout == (
        "dims\n  n: 1 to 40\ninputs\n  ids: int64 [n]\noutputs\n  output: float32 [n, 11]\n"
        "parameters\n  unused: float32 [3, 2]\n  table.weight: float32 [11, 4]\n"
        "  head.weight: float32 [11, 4]\n  head.bias: float32 [11]\nbuffers\n  scale: float32 []\n"
    )


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_the_command_runs_a_program_and_names_what_is_wrong(tied, tmp_path, backend):
    model, path = tied

    def attempt(inputs, status, program=path, outputs="out"):
        tenon.io.save_file(inputs, tmp_path / "in")
        command = [TENON, "program", program, "--inputs", "in", "--outputs", outputs]
        return run(tmp_path, command, status, TENON_BACKEND=backend).stderr

    ids = tenon.tensor([10, 0, 4, 4, 7])
    assert '"ids" is not in in' in attempt({}, 2)
    assert 'has "more", which is no input' in attempt({"ids": ids, "more": ids}, 2)
    assert "is int32; expected int64" in attempt({"ids": ids.int()}, 2)
    assert "it holds no program" in attempt({"ids": ids}, 2, program="in")
    assert "the program has failed" in attempt({"ids": ids + 1}, 1)
    assert not (tmp_path / "out").exists()
    for read in (path, "./in"):
        assert "--outputs would replace" in attempt({"ids": ids}, 2, outputs=read)
    attempt({"ids": ids}, 0)
    assert_same(tenon.io.load_file(tmp_path / "out")["output"], model(ids))
