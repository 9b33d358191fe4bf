import ast
import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tenon


def output_of(program, **variables):
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_importing_and_computing_need_no_numpy():
    program = "import sys, tenon; print(tenon.tensor([1]) + 1, 'numpy' in sys.modules)"
    assert output_of(program) == "tensor([2]) False"


def test_tenon_backend_places_new_tensors():
    program = "import tenon; print(tenon.ones(1).device, tenon.tensor([1]).device)"
    assert output_of(program, TENON_BACKEND="reference") == "reference:0 reference:0"


def test_the_process_exits_cleanly_with_shared_memory_and_an_open_mode():
    program = """
import numpy, tenon
kept = tenon.from_numpy(numpy.ones(2)), tenon.ones(2).numpy(), tenon.ones(2).__dlpack__()
mode = tenon.autocast("cpu")
mode.__enter__()
print((tenon.ones(1, 1, requires_grad=True) @ tenon.ones(1, 1)).dtype)
"""
    assert output_of(program) == "tenon.bfloat16"


def test_the_stub_declares_all_that_the_extension_has():
    def declared(body):
        return {
            node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", None)
            for node in body
        }

    module = ast.parse(Path(tenon._C.__file__).with_name("_C.pyi").read_text()).body
    members = next(node.body for node in module if getattr(node, "name", None) == "TensorBase")
    for body, real in [(module, tenon._C), (members, tenon._C.TensorBase)]:
        assert {name for name in vars(real) if not name.startswith("__")} <= declared(body)


def test_a_device_has_one_object_however_it_is_named():
    cpu = tenon.device("cpu")
    assert cpu is tenon.device("cpu:0") is tenon.device("cpu", 0) is tenon.ones(1).device
    assert (str(cpu), cpu.type, repr(cpu)) == ("cpu", "cpu", "device(type='cpu')")
    for name in ("absent", "cpu:7"):
        with pytest.raises(tenon.SetupError, match=name):
            tenon.device(name)


@pytest.mark.parametrize("value", [tenon.half, tenon.channels_last, tenon.device("reference")])
def test_constants_survive_copying(value):
    assert copy.deepcopy(value) is value
    assert pickle.loads(pickle.dumps(value)) is value


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_finfo_is_pytorchs(name):
    ours, theirs = tenon.finfo(getattr(tenon, name)), torch.finfo(getattr(torch, name))
    for field in ("bits", "eps", "max", "min", "tiny", "smallest_normal", "dtype"):
        assert getattr(ours, field) == getattr(theirs, field)
    assert ours.resolution == pytest.approx(theirs.resolution, rel=1e-15, abs=0)


@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "int32", "int64"])
def test_iinfo_is_pytorchs(name):
    ours, theirs = tenon.iinfo(getattr(tenon, name)), torch.iinfo(getattr(torch, name))
    assert (ours.bits, ours.min, ours.max) == (theirs.bits, theirs.min, theirs.max)


def test_a_seed_repeats_the_numbers():
    def draw(seed):
        tenon.manual_seed(seed)
        return tenon.rand(4).tolist()

    assert draw(2**64 - 1) == draw(2**64 - 1) != draw(1)


def test_the_thread_count_can_be_set():
    before = tenon.get_num_threads()
    tenon.set_num_threads(before + 1)
    try:
        assert tenon.get_num_threads() == before + 1
    finally:
        tenon.set_num_threads(before)


def test_fallback_can_be_counted_or_forbidden():
    x, before = tenon.ones(2, device="bare"), tenon.get_fallback_policy()
    try:
        tenon.set_fallback_policy("allow")
        count = tenon.fallback_counts().get("exp", 0)
        x.exp()
        assert tenon.fallback_counts()["exp"] == count + 1
        tenon.set_fallback_policy("error")
        with pytest.raises(RuntimeError, match="exp"):
            x.exp()
        with pytest.raises(ValueError, match="allow"):
            tenon.set_fallback_policy("never")
    finally:
        tenon.set_fallback_policy(before)
