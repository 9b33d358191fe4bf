"""TENON_COMPARE, on correct backends and on those of conformance/faults."""

import re
import shlex
import sys

import pytest
from processes import TENON, TRAINING, faulty, python, run
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

SMALL_CNN = """
from tenon import nn
tenon.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(), nn.Linear(64, 5),
)
optimizer = tenon.optim.AdamW(model.parameters(), weight_decay=0.5)
for _ in range(2):
    optimizer.zero_grad()
    with tenon.profiler.record_function("step"):
        nn.functional.cross_entropy(model(tenon.randn(4, 3, 8, 8)), tenon.arange(4)).backward()
        optimizer.step()
print([parameter.tolist() for parameter in model.parameters()])
"""


def compared(folder, command, other="reference", **variables):
    done = run(folder, command, TENON_COMPARE=other, **variables)
    agreed = re.search(r"(\d+) kernel calls agreed with \w+:0, and 0 differed", done.stderr)
    return int(agreed[1]), done


@pytest.mark.parametrize("backend", ["cpu", "sim", "npu"])
def test_a_correct_backend_trains_a_transformer_under_autocast(tmp_path, backend):
    sizes = ["--steps", "2", "--batch", "2", "--width", "16", "--depth", "1"]
    agreed, _ = compared(tmp_path, [sys.executable, "-B", TRAINING, *sizes], TENON_BACKEND=backend)
    assert agreed > 200


@pytest.mark.parametrize(
    ("backend", "other"), [("cpu", "reference"), ("npu", "cpu"), ("sim", "npu"), ("narrow", "sim")]
)
def test_any_backend_can_judge_and_the_results_stay_the_same(tmp_path, backend, other):
    agreed, done = compared(tmp_path, python(SMALL_CNN), other, TENON_BACKEND=backend)
    assert agreed > 50
    assert done.stdout == run(tmp_path, python(SMALL_CNN), TENON_BACKEND=backend).stdout
    assert ("of random_bits" in done.stderr) == ("npu" in (backend, other))


@pytest.mark.parametrize(
    "fault",
    ["different_arithmetic", "declared_flushing", "declared_approximation", "declared_tf32_entry"],
)
def test_what_the_contract_allows_raises_no_alarm(tmp_path, fault):
    open_results = """
tenon.tensor([float("nan"), 1e30, -1.5]).to(tenon.int32)
tenon.tensor([1e-40, 1e-30]) * 1e-10
"""
    program = "tenon.set_float32_matmul_precision('high')" + SMALL_CNN + open_results
    assert compared(tmp_path, python(program), **faulty(fault))[0] > 50


@pytest.mark.parametrize(
    ("fault", "program", "found"),
    [
        ("L1_input_as_dense", "-tenon.randn(2, 3).t()[::2]", "neg in float32"),
        ("L9_tail_redone_in_place", "tenon.ones(19).add_(tenon.ones(19))", "written in place"),
        ("M6_input_as_scratch", "-tenon.ones(3)", "KERNEL-4: the input x was changed"),
        ("scalar_on_the_wrong_side", "1 - tenon.randn(3)", "a: the number 1"),
        ("V10_fill_by_clearing", "tenon.full((2,), -0.0)", "value=-0"),
        ("V6_bool_sum_is_two", "x = tenon.tensor([True]); x + x", "add in bool"),
        ("V8_hidden_bad_index", "tenon.ones(2).gather(0, tenon.tensor([2]))", "KERNEL-7"),
        ("M5_offset_is_ignored", SMALL_CNN, "random_bits in int32"),
        ("P5_tf32_convolution", SMALL_CNN, "step > convolution"),
        ("P5_tf32", SMALL_CNN, "step > MatmulBiasBackward > matmul"),
        ("M1_decay_is_never_decoupled", SMALL_CNN, "adam_step in float32"),
    ],
    ids=lambda value: value if re.fullmatch(r"\w+", value) else "",
)
def test_a_fault_is_found_and_its_case_fails_until_it_is_fixed(tmp_path, fault, program, found):
    cases = tmp_path / "it's here"
    settings = {"TENON_COMPARE": "reference", "TENON_COMPARE_DIR": cases}
    report = run(tmp_path, python(program), status=1, **settings, **faulty(fault)).stderr
    assert found in report and "and 1 differed" in report
    backend, *words = shlex.split(re.search(r"replay: TENON_BACKEND=(.*)", report)[1])
    words = words[words.index("tenon") + 1 :]
    assert backend == f"{faulty(fault)['TENON_BACKEND']}:0"
    assert [words[-1]] == [str(path) for path in cases.iterdir()]
    rule = re.search(r"KERNEL-\d", report)[0]
    assert rule in run(tmp_path, [TENON, *words], status=1, **settings, **faulty(fault)).stdout
    run(tmp_path, [TENON, *words], **faulty("none"))


def test_a_plain_loop_over_equal_terms_raises_no_alarm(tmp_path):
    program = python("tenon.full((1, 4096), 0.1) @ tenon.ones(4096, 1)")
    assert compared(tmp_path, program, **faulty("different_arithmetic"))[0] > 0


def test_a_call_that_could_not_have_failed_does_not_count_as_agreed(tmp_path):
    program = """
x = tenon.randn(1, 1, 8, 8)
mask = tenon.full((8, 8), -1e9).triu(1)
(x + mask).softmax(-1)
tenon.nn.functional.scaled_dot_product_attention(x, x, x, mask)
"""
    report = compared(tmp_path, python(program), **faulty("none"))[1].stderr
    assert re.findall(r"Not compared: 1 of (\w+)", report) == ["attention"]


@pytest.mark.parametrize("backend", ["sim", "npu"])
def test_fused_kernels_and_subgraphs_are_listed_as_not_compared(tmp_path, backend):
    program = "f = tenon.compile(lambda x: (x * 2).exp()); [f(tenon.ones(4)) for _ in range(3)]"
    report = compared(tmp_path, python(program), TENON_BACKEND=backend)[1].stderr
    assert "Not compared: 2 of compiled code" in report


@pytest.fixture
def saved_case(tmp_path):
    program = python("9 - tenon.ones(2)")
    run(tmp_path, program, status=1, TENON_COMPARE="cpu", **faulty("scalar_on_the_wrong_side"))
    (path,) = tmp_path.iterdir()
    return path


def test_a_saved_case_is_an_ordinary_safetensors_file(saved_case):
    assert {name: values.tolist() for name, values in load_file(saved_case).items()} == {
        "input.a": 9,
        "input.b": [1, 1],
        "expected.out": [8, 8],
        "actual.out": [-8, -8],
    }


def test_a_damaged_case_is_refused(saved_case):
    with safe_open(saved_case, "numpy") as file:
        metadata = file.metadata()
    tensors = load_file(saved_case)
    for key, value in {
        "tenon.operands.version": "2",
        "op": "einsum",
        "input.b.strides": "[-1]",
        "input.b.offset": "1 2",
        "output.out.layout": "absent",
    }.items():
        save_file(tensors, saved_case, metadata | {key: value})
        assert "cannot replay" in run(saved_case.parent, [TENON, "replay", saved_case], 2).stderr


def test_a_wrong_setting_is_refused_and_comparing_nothing_is_said(tmp_path):
    program = python("tenon.ones(1)")
    assert "TENON_COMPARE=acme: " in run(tmp_path, program, 1, TENON_COMPARE="acme").stderr
    unwritable = {"TENON_COMPARE": "reference", "TENON_COMPARE_DIR": "/dev/null/cases"}
    assert "TENON_COMPARE_DIR=" in run(tmp_path, program, 1, **unwritable).stderr
    assert "Nothing was compared" in run(tmp_path, program, TENON_COMPARE="cpu").stderr
