"""GradScaler. A test that takes `library` holds for PyTorch too."""

import copy
import math

import numpy as np
import pytest
import torch

import tenon

both = pytest.mark.parametrize("library", [tenon, torch])


def scaled_backward(scaler, optimizer, loss):
    optimizer.zero_grad()
    scaler.scale(loss.sum()).backward()


def test_defaults_and_state_dict_are_pytorchs():
    ours, theirs = tenon.amp.GradScaler().state_dict(), torch.amp.GradScaler("cpu").state_dict()
    assert ours == theirs
    assert {k: type(v) for k, v in ours.items()} == {k: type(v) for k, v in theirs.items()}


@pytest.mark.parametrize("enabled", [False, True])
def test_a_copy_has_the_same_state(enabled):
    scaler = tenon.amp.GradScaler(init_scale=8, growth_interval=3, enabled=enabled)
    assert copy.deepcopy(scaler).state_dict() == scaler.state_dict()


@pytest.mark.parametrize("init_scale", [1000.0, 1e38])
def test_the_scale_and_the_parameters_follow_pytorch(init_scale):
    def run(library):
        weights = [library.tensor([1.0, -2.0], requires_grad=True) for _ in range(2)]
        optimizers = [library.optim.Adam([w], lr=0.1) for w in weights]
        scaler = library.amp.GradScaler("cpu", init_scale, 1.7, 0.3, 2)
        states, values = [], []
        for factor in [0.1] * 7 + [math.inf, 0.1, math.nan, -math.inf, 0.1, 0.1, 0.1]:
            scaled_backward(scaler, optimizers[0], weights[0] * library.tensor([0.1, factor]))
            scaled_backward(scaler, optimizers[1], 0.1 * weights[1] ** 2)
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
            states.append(scaler.state_dict())
            values.append([w.tolist() for w in weights])
            scaler = library.amp.GradScaler("cpu")
            scaler.load_state_dict(states[-1])
        return states, values

    ours, theirs = run(tenon), run(torch)
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], atol=2e-6)


@both
def test_step_does_not_unscale_again(library):
    w = library.ones(1, requires_grad=True)
    optimizer = library.optim.SGD([w], lr=0.25)
    scaler = library.amp.GradScaler("cpu", init_scale=1024)
    scaled_backward(scaler, optimizer, 2 * w)
    assert w.grad.item() == 2048
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.step(optimizer)
    assert w.item() == 0.5


@both
@pytest.mark.parametrize("unscales", [False, True])
def test_a_skipped_step_changes_no_parameter_and_no_state(library, unscales):
    good, bad = (library.ones(2, requires_grad=True) for _ in range(2))
    optimizer = library.optim.AdamW([good, bad], lr=0.1)
    scaler = library.amp.GradScaler("cpu", init_scale=1024)

    def iterate(factor):
        scaled_backward(scaler, optimizer, good + bad * library.tensor([1, factor]))
        if unscales:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        return [[x.tolist() for x in (w, *optimizer.state[w].values())] for w in (good, bad)]

    assert iterate(1.0) == iterate(math.inf)
    assert (optimizer.state[good]["step"].item(), scaler.get_scale()) == (1, 512)


@both
def test_large_finite_gradients_are_not_taken_for_an_overflow(library):
    w = library.zeros(4, requires_grad=True)
    optimizer = library.optim.SGD([w], lr=1e-38)
    scaler = library.amp.GradScaler("cpu", init_scale=1)
    scaled_backward(scaler, optimizer, w * 3e38)
    scaler.step(optimizer)
    assert w.tolist() == pytest.approx([-3] * 4)


@both
def test_scaling_rescues_a_gradient_that_float16_would_lose(library):
    def gradient(enabled):
        w = library.ones(1, 1, requires_grad=True)
        optimizer = library.optim.SGD([w])
        scaler = library.amp.GradScaler("cpu", enabled=enabled)
        with library.amp.autocast("cpu", dtype=library.float16):
            y = w @ library.ones(1, 1)
        scaled_backward(scaler, optimizer, y.float() * 2**-30)
        scaler.step(optimizer)
        scaler.update()
        assert bool(scaler.state_dict()) == enabled
        return w.grad.item()

    assert (gradient(False), gradient(True)) == (0, 2**-30)


@both
def test_half_precision_losses_keep_pytorchs_dtypes(library):
    scaler = library.amp.GradScaler("cpu")
    single, several = scaler.scale([library.tensor(2.0).half(), library.tensor([0.25]).half()])
    assert (single.dtype, single.item()) == (library.float32, 131072)
    assert (several.dtype, several.item()) == (library.float16, 16384)


def test_misuse_is_refused():
    w = tenon.ones(1, dtype=tenon.float16, requires_grad=True)
    optimizer = tenon.optim.SGD([w])
    scaler = tenon.amp.GradScaler(init_scale=2)
    scaled_backward(scaler, optimizer, w)
    with pytest.raises(ValueError, match="float16 gradients"):
        scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="closure"):
        scaler.step(optimizer, lambda: w)
    with pytest.raises(RuntimeError, match="needs a step"):
        scaler.update()
    with pytest.raises(RuntimeError, match="empty"):
        scaler.load_state_dict({})
    with pytest.raises(ValueError, match="growth_factor"):
        scaler.load_state_dict(scaler.state_dict() | {"scale": 8.0, "growth_factor": 1.0})
    assert (w.grad.item(), scaler.get_scale()) == (2, 2)
