"""Activation checkpointing, against the same code without it."""

import pytest

import tenon
from tenon.utils.checkpoint import checkpoint, checkpoint_sequential


def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


def outcome(wrap, scenario):
    """The scenario's results, and the random numbers that come after it."""
    tenon.manual_seed(3)
    x, w = (tenon.randn(4, 4).requires_grad_() for _ in range(2))

    def block(value, scale=1.0):
        hidden = (value @ w).tanh() * (tenon.rand(4, 4) > 0.3)
        return {"out": (hidden @ w).exp_() * scale, "other": 7}

    return [result.tolist() for result in (*scenario(wrap, block, x, w), tenon.rand(3))]


def backward_twice(wrap, block, x, w):
    loss = wrap(block, x, scale=0.5)["out"].sum() * tenon.rand(())
    loss.backward(retain_graph=True)
    loss.backward()
    return loss, x.grad, w.grad


def only_a_captured_parameter(wrap, block, x, w):
    return tenon.autograd.grad(wrap(block, x.detach())["out"].sum(), w)


def second_order(wrap, block, x, w):
    (first,) = tenon.autograd.grad(wrap(block, x * 2)["out"].sum(), x, create_graph=True)
    return first, *tenon.autograd.grad((first * first).sum(), [x, w])


def under_autocast(wrap, block, x, w):
    with tenon.autocast("cpu", dtype=tenon.float16):
        loss = wrap(block, x)["out"].float().sum()
    return tenon.autograd.grad(loss, [x, w])


def nested(wrap, block, x, w):
    def outer(value):
        return block(wrap(block, value.sin())["out"].sin())["out"]

    return tenon.autograd.grad(wrap(outer, x).sum(), [x, w])


def a_backward_pass_inside(wrap, block, x, w):
    def slope(value):
        return tenon.autograd.grad(block(value)["out"].sum(), value, create_graph=True)[0].sin()

    return tenon.autograd.grad(wrap(slope, x * 1).sum(), [x, w])


@pytest.mark.parametrize(
    "scenario",
    [
        backward_twice,
        only_a_captured_parameter,
        second_order,
        under_autocast,
        nested,
        a_backward_pass_inside,
    ],
)
def test_results_are_the_same_to_the_bit(scenario):
    assert outcome(checkpoint, scenario) == outcome(directly, scenario)


def test_the_function_runs_once_more_for_each_backward_pass():
    draws = []

    def function(x):
        draws.append(tenon.rand(()).item())
        return x.exp().sin()

    x = tenon.ones(2, requires_grad=True)
    with tenon.no_grad():
        checkpoint(function, x)
    y = checkpoint(function, x, preserve_rng_state=False)
    assert len(draws) == 2
    y.sum().backward()
    assert len(set(draws)) == len(draws) == 3


def test_all_segments_but_the_last_run_twice():
    calls = []
    layers = [lambda x, i=i: calls.append(i) or (x * 0.5).exp() for i in range(7)]
    x = tenon.ones(1, requires_grad=True)
    (expected,) = tenon.autograd.grad(checkpoint_sequential(layers, 1, x), x)
    calls.clear()
    checkpoint_sequential(layers, 3, x).backward()
    assert calls == [0, 1, 2, 3, 4, 5, 6, 2, 3, 0, 1]
    assert x.grad.item() == expected.item()


@pytest.mark.parametrize("changed", ["input", "parameter"])
def test_a_change_before_backward_is_an_error(changed):
    tensors = {"input": tenon.ones(2), "parameter": tenon.ones(2, requires_grad=True)}
    y = checkpoint(lambda x: (x + 1) * tensors["parameter"].sin(), tensors["input"])
    tensors[changed].detach().add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_saved_tensor_that_the_function_overwrites_is_an_error():
    y = checkpoint(lambda x: x.exp().add_(1), tenon.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


@pytest.mark.parametrize("again", [lambda x: x + 1, lambda x: x.exp().exp(), lambda x: x[:1].exp()])
def test_a_function_that_runs_other_ops_the_second_time_is_an_error(again):
    runs = iter([tenon.exp, again])
    y = checkpoint(lambda x: next(runs)(x), tenon.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="when it ran again"):
        y.sum().backward()
