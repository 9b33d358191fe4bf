"""What needs a process of its own: importing, and the tools that watch a program."""

import json
import sys
from pathlib import Path

import pytest

from python.tests import processes

PROGRAM = """
import torch, tenon.torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).to("tenon")
model(torch.ones(4, 8, device="tenon")).sum().backward()
torch.accelerator.synchronize()
"""


@pytest.fixture
def run(tmp_path):
    def in_a_process(source, *wrapper, **settings):
        done = processes.run(tmp_path, [*wrapper, sys.executable, "-B", "-c", source], **settings)
        return done.stdout + done.stderr

    return in_a_process


@pytest.mark.parametrize("first", ["import torch", "import tenon; tenon.ones(1 << 20).exp()"])
def test_either_import_order_gives_one_library_and_one_openmp(run, first):
    output = run(f"{first}{PROGRAM}print(open('/proc/self/maps').read())")
    files = {line.split()[-1] for line in output.splitlines() if "/" in line}
    names = [Path(file).name for file in files]
    assert sum(name.startswith("libtenon.so") for name in names) == 1
    assert sum(name.startswith(("libgomp", "libomp", "libiomp")) for name in names) == 1


def test_dynamo_may_come_first_and_a_capture_may_make_the_first_draw(run):
    source = """
import torch._dynamo, tenon.torch
noisy = torch.compile(lambda x: torch.rand_like(x), backend="tenon", options={"fullgraph": True})
noisy(torch.ones(2, device="tenon"))
print(tenon.torch.explain())
"""
    assert "random_bits" in run(source)


@pytest.mark.parametrize(
    ("before", "variables", "cause"),
    [
        ("import torch; torch.__version__ = '2.9.1'", {}, "PyTorch 2.14, and this is 2.9.1"),
        ("import sys; sys.modules['torch'] = None", {}, "needs PyTorch"),
        ("import torch; torch.utils.rename_privateuse1_backend('acme')", {}, "acme has it"),
        ("", {"TENON_BACKEND": "absent"}, "absent"),
    ],
)
def test_an_import_that_cannot_work_says_why(run, before, variables, cause):
    assert cause in run(f"{before}\nimport tenon.torch", status=1, **variables)


def test_tenon_run_ranks_the_kernels_that_a_model_needs(run):
    output = run(PROGRAM, processes.TENON, "run", "--", TENON_BACKEND="sim")
    assert "gelu_backward" in output and "matmul_bias" in output


def test_a_profile_has_atens_names_around_tenons_ops(run, tmp_path):
    run(PROGRAM, TENON_BACKEND="sim", TENON_PROFILE=str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"aten::addmm", "matmul_bias", "gelu_backward"} <= {event["name"] for event in events}


def test_compare_finds_the_wrong_kernel_of_a_pytorch_program(run):
    assert "and 0 differed" in run(PROGRAM, TENON_COMPARE="reference")
    wrong = PROGRAM + "9 - torch.ones(2, device='tenon')"
    fault = processes.faulty("scalar_on_the_wrong_side")
    assert "TENON_COMPARE: sub" in run(wrong, status=1, TENON_COMPARE="cpu", **fault)


def test_a_full_device_raises_pytorchs_error_and_recovers(run):
    source = """
import torch, tenon.torch
x = torch.ones(1024, device="tenon")
try:
    x[:, None] * x
except torch.OutOfMemoryError as error:
    print(error)
print((x * 2).sum().item())
"""
    output = run(source, TENON_BACKEND="sim", TENON_OPTIONS="sim.memory=3M")
    assert output.startswith("aten::mul: ") and output.endswith("2048.0\n")
