"""tenon.torch from the wheel, beside the PyTorch of the build's environment."""

import sys

import pytest

PROGRAM = """
import os, sys, torch, tenon.torch
assert tenon.__file__.startswith(sys.prefix)
torch.manual_seed(0)
model, x = torch.nn.Linear(512, 512), torch.randn(512, 512)
expected = model(x).tanh()
actual = model.to("tenon")(x.to("tenon")).tanh()
torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=1e-5)
print(len(os.listdir("/proc/self/task")))
"""


@pytest.fixture(scope="module")
def python(wheel, machine, work):
    folder = work / "with_torch"
    machine.run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder)
    machine.run(folder / "bin/python", "-m", "pip", "install", "--no-index", "--no-compile", wheel)
    return folder / "bin/python"


@pytest.mark.parametrize("backend", ["sim", "npu"])
def test_a_model_runs_on_a_simulator(machine, python, backend):
    machine.having(TENON_BACKEND=backend, TENON_FALLBACK="error").run(python, "-c", PROGRAM)


@pytest.mark.parametrize("first", ["import torch", "import tenon"])
def test_the_cpu_plugin_works_on_pytorchs_threads(machine, python, first):
    machine = machine.having(OMP_NUM_THREADS=2, TENON_NUM_THREADS=2)
    alone = machine.run(python, "-c", PROGRAM.replace('.to("tenon")', ""))
    assert machine.run(python, "-c", first + PROGRAM) == alone
