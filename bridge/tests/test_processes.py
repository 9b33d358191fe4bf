"""What needs a process of its own: importing, and the tools that watch a program."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tenon

BUILD = Path(tenon.__file__).parents[2]
PROGRAM = """
import torch, tenon.torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).to("tenon")
model(torch.ones(4, 8, device="tenon")).sum().backward()
torch.accelerator.synchronize()
"""


def run(source, *wrapper, status=0, **variables):
    command = [*wrapper, sys.executable, "-B", "-c", source]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("first", ["import torch", "import tenon; tenon.ones(1 << 20).exp()"])
def test_either_import_order_gives_one_library_and_one_openmp(first):
    output = run(f"{first}{PROGRAM}print(open('/proc/self/maps').read())")
    files = {line.split()[-1] for line in output.splitlines() if "/" in line}
    names = [Path(file).name for file in files]
    assert sum(name.startswith("libtenon.so") for name in names) == 1
    assert sum(name.startswith(("libgomp", "libomp", "libiomp")) for name in names) == 1


@pytest.mark.parametrize(
    ("before", "variables", "cause"),
    [
        ("import torch; torch.__version__ = '2.9.1'", {}, "PyTorch 2.14, and this is 2.9.1"),
        ("import sys; sys.modules['torch'] = None", {}, "needs PyTorch"),
        ("import torch; torch.utils.rename_privateuse1_backend('acme')", {}, "acme has it"),
        ("", {"TENON_BACKEND": "absent"}, "absent"),
    ],
)
def test_an_import_that_cannot_work_says_why(before, variables, cause):
    assert cause in run(f"{before}\nimport tenon.torch", status=1, **variables)


def test_tenon_run_ranks_the_kernels_that_a_model_needs():
    output = run(PROGRAM, BUILD / "bin/tenon", "run", "--", TENON_BACKEND="sim")
    assert "gelu_backward" in output and "matmul_bias" in output


def test_a_profile_has_atens_names_around_tenons_ops(tmp_path):
    run(PROGRAM, TENON_BACKEND="sim", TENON_PROFILE=str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"aten::addmm", "matmul_bias", "gelu_backward"} <= {event["name"] for event in events}
