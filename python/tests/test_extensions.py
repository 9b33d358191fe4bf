"""A plugin's options, and its own ops."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from processes import BUILD

import tenon


def run(program, **variables):
    command = [sys.executable, "-c", f"import tenon\n{program}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_name_stands_for_the_build_that_is_selected_by_path(tmp_path):
    build = shutil.copy(BUILD / "lib" / "tenon" / "libtenon_sim.so", tmp_path)
    program = """
tenon.set_backend_option("sim", "memory", 2**20)
print(tenon.accelerator.get_memory_info()[1])
"""
    assert run(program, TENON_BACKEND=str(build)).stdout == "1048576\n"


def test_a_programs_option_overrides_the_variable_until_a_device_is_named():
    program = """
print(tenon.backend_options("sim"))
tenon.set_backend_option("sim", "memory", 2**20)
tenon.set_backend_option("sim", "uncached", True)
print(tenon.accelerator.get_memory_info("sim")[1], tenon.backend_options("sim")["uncached"])
tenon.set_backend_option("sim", "memory", "2M")
"""
    result = run(program, TENON_BACKEND="sim", TENON_OPTIONS="memory=64M")
    assert result.stdout == "{'delay': '0', 'memory': '64M', 'uncached': '0'}\n1048576 1\n"
    assert "SetupError: sim.memory=2M: it stays 1048576" in result.stderr


def test_swiglu_and_its_gradient_are_pytorchs():
    theirs = torch.linspace(-3, 2, 12).view(3, 4).requires_grad_()
    ours = tenon.tensor(theirs.tolist(), device="sim", requires_grad=True)
    a, b = theirs.chunk(2, -1)
    expected, result = torch.nn.functional.silu(a) * b, tenon.ops.sim.swiglu(ours)
    expected.square().sum().backward()
    result.square().sum().backward()
    torch.testing.assert_close(torch.tensor(result.tolist()), expected)
    torch.testing.assert_close(torch.tensor(ours.grad.tolist()), theirs.grad)


def test_arguments_go_by_position_or_name_and_several_outputs_are_a_tuple():
    x, ops = tenon.tensor([5.0, 6.0, 7.0], device="own_ops"), tenon.ops.own_ops
    assert ops.pick(x).tolist() == [5, 7]
    assert ops.pick(x, 1).tolist() == [6]
    assert ops.pick(wrap=False, places=(2, 2, 0), x=x).tolist() == [7, 7, 5]
    assert ops.product(x, x, 2).tolist() == [50, 72, 98]
    first, second, _ = ops.moments(x, centre=tenon.tensor(6.0, device="own_ops"))
    assert (first.item(), second.item(), ops.moments(x, None)[0].item()) == (0, 2, 18)
    assert tenon.ops.sim.swiglu.__doc__.startswith("sim.swiglu(x; beta: float = 1) -> out\n\na * ")


@pytest.mark.parametrize(
    ("args", "kwargs", "cause"),
    [
        ([[0], False, 3], {}, "4 arguments are too many"),
        ([[0]], {"places": [0]}, "places is given twice"),
        ([], {"place": [0]}, "place is no parameter"),
        ([[0.5]], {}, r"places must be ints, not \[0.5\]"),
        ([2**63], {}, "places must be ints"),
        ([], {"wrap": 1}, "wrap must be bool, not 1"),
    ],
)
def test_a_bad_argument_is_named_beside_the_signature(args, kwargs, cause):
    with pytest.raises(TypeError, match=r"own_ops\.pick\(x; places.*: " + cause):
        tenon.ops.own_ops.pick(tenon.tensor([1.0], device="own_ops"), *args, **kwargs)


def test_an_op_needs_tensors_on_its_own_plugin():
    with pytest.raises(TypeError, match="x is missing"):
        tenon.ops.sim.swiglu()
    with pytest.raises(TypeError, match="x must be a Tensor, not list"):
        tenon.ops.sim.swiglu([1.0, 2.0])
    with pytest.raises(RuntimeError, match="on cpu:0, and only sim has this op"):
        tenon.ops.sim.swiglu(tenon.ones(2, device="cpu"))
    with pytest.raises(AttributeError, match="no op glu: sim has swiglu, swiglu_backward"):
        _ = tenon.ops.sim.glu
    with pytest.raises(AttributeError, match=r"no libtenon_absent\.so"):
        _ = tenon.ops.absent


def test_a_registered_backward_gives_higher_orders_until_it_is_undone():
    swiglu = tenon.ops.sim.swiglu
    x = tenon.linspace(-2, 1, 8, dtype=tenon.float64, device="sim").view(2, 4).requires_grad_()

    @swiglu.register_backward
    def backward(call, grad):
        a, b = call.x.chunk(2, -1)
        gate = (call.beta * a).sigmoid()
        return tenon.cat(
            [grad * (b * gate + call.out * call.beta * (1 - gate)), grad * a * gate], -1
        )

    try:
        assert tenon.autograd.gradcheck(lambda x: swiglu(x, beta=0.5), x)
        assert tenon.autograd.gradgradcheck(lambda x: swiglu(x, beta=0.5), x)
        swiglu.register_backward(lambda call, grad: 1)
        with pytest.raises(TypeError, match="must return a Tensor or None"):
            swiglu(x).sum().backward()
    finally:
        swiglu.register_backward(None)
    assert tenon.autograd.gradcheck(swiglu, x)


def test_the_process_exits_cleanly_with_a_backward_registered():
    result = run("tenon.ops.sim.swiglu.register_backward(lambda call, grad: None)")
    assert (result.returncode, result.stderr) == (0, "")
