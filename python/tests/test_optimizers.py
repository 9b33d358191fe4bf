"""Optimizers and gradient clipping. Each scenario runs in Tenon and in PyTorch."""

import copy
import math

import numpy as np
import pytest
import torch

import tenon

SHAPES = [(3, 23), (5,), (), (0, 2)]
CONFIGURATIONS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.3, "maximize": True}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.4}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.7, 0.6), "eps": 0.01, "weight_decay": 0.2, "maximize": True}),
    ("Adam", {"lr": 0.1, "betas": (0.0, 0.5), "amsgrad": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "betas": (0.8, 0.5), "weight_decay": 0.3, "amsgrad": True}),
]
# These have no kernels.
COMPOSED = [
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.5, "eps": 0.1, "weight_decay": 0.2, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.3, "weight_decay": 0.2, "initial_accumulator_value": 0.5}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.6, "momentum": 0.7, "centered": True, "weight_decay": 0.2}),
]


def drawn(library, seed, dtype="float64", device="cpu", shapes=SHAPES):
    random = np.random.default_rng(seed)
    arrays = [np.array(random.normal(size=shape)) for shape in shapes]
    return [library.from_numpy(x).to(getattr(library, dtype)).to(device) for x in arrays]


def make(library, name, options, **where):
    params = [x.requires_grad_() for x in drawn(library, 0, **where)]
    groups = [{"params": params[:1], "lr": 0.05}, {"params": params[1:]}]
    return params, getattr(library.optim, name)(groups, **options)


def train(library, params, optimizer, steps, **where):
    for step in steps:
        for index, grad in enumerate(drawn(library, 1 + step, **where)):
            params[index].grad = None if (index, step) == (1, 2) else grad
        optimizer.step()


def assert_close(ours, theirs, tolerance=1e-12):
    for a, b in zip(ours, theirs, strict=True):
        assert str(a.dtype).split(".")[1] == str(b.dtype).split(".")[1]
        np.testing.assert_allclose(a.tolist(), b.tolist(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 2e-6)])
@pytest.mark.parametrize(("name", "options"), CONFIGURATIONS + COMPOSED)
def test_parameters_and_state_follow_pytorch(name, options, dtype, tolerance, device):
    params, optimizer = make(tenon, name, options, dtype=dtype, device=device)
    expected_params, expected = make(torch, name, options, dtype=dtype)
    train(tenon, params, optimizer, range(7), dtype=dtype, device=device)
    train(torch, expected_params, expected, range(7), dtype=dtype)
    assert_close(params, expected_params, tolerance)
    ours, theirs = optimizer.state_dict(), expected.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    assert ours["state"].keys() == theirs["state"].keys()
    for index, state in theirs["state"].items():
        assert ours["state"][index].keys() == state.keys()
        assert_close([ours["state"][index][key] for key in state], state.values(), tolerance)


@pytest.mark.parametrize(("dtype", "unit"), [("float16", 2**-11), ("bfloat16", 2**-8)])
@pytest.mark.parametrize(("name", "options"), CONFIGURATIONS[3::3])
def test_a_half_precision_step_rounds_once(name, options, dtype, unit):
    params, optimizer = make(tenon, name, options, dtype=dtype)
    train(tenon, params, optimizer, [0], dtype=dtype)
    wide, expected = make(torch, name, options)
    for param, value, grad in zip(
        wide, drawn(torch, 0, dtype), drawn(torch, 1, dtype), strict=True
    ):
        param.data, param.grad = value.double(), grad.double()
    expected.step()
    np.testing.assert_allclose(params[0].tolist(), wide[0].tolist(), rtol=unit, atol=1e-6)


def test_a_large_channels_last_parameter_with_a_contiguous_gradient_follows_pytorch():
    def run(library):
        value, grad = drawn(library, 0, shapes=[(7, 31, 17, 19)] * 2)
        param = value.contiguous(memory_format=library.channels_last).requires_grad_()
        optimizer = library.optim.Adam([param], lr=0.1, amsgrad=True)
        (param * param).sum().backward()
        optimizer.step()
        param.grad = grad
        optimizer.step()
        return [param]

    assert_close(run(tenon), run(torch))


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("name", "options"), CONFIGURATIONS[3::3] + COMPOSED[1::2])
def test_a_loaded_state_resumes_exactly_and_is_a_copy(name, options, flat):
    params, optimizer = make(tenon, name, options)
    train(tenon, params, optimizer, range(3))
    resumed_params, resumed = make(tenon, name, {})
    for target, source in zip(resumed_params, params, strict=True):
        target.detach().copy_(source.detach())
    if flat:
        resumed.load_flat_state_dict(*optimizer.flat_state_dict())
    else:
        resumed.load_state_dict(optimizer.state_dict())
    assert resumed.state_dict()["param_groups"] == optimizer.state_dict()["param_groups"]
    train(tenon, params, optimizer, range(3, 6))
    train(tenon, resumed_params, resumed, range(3, 6))
    assert_close(resumed_params, params, 0)


def test_a_state_that_does_not_fit_changes_nothing():
    params, optimizer = make(tenon, "Adam", {})
    train(tenon, params, optimizer, [0])
    tensors, numbers = optimizer.flat_state_dict()
    changed = numbers | {"param_groups.0.lr": 7.0}
    for bad_tensors, bad_numbers, message in [
        (
            tensors | {"state.1.exp_avg": tenon.zeros(1)},
            changed,
            r"shape \[5\] has the shape \[1\]",
        ),
        (tensors | {"state.9.exp_avg": tenon.zeros(1)}, changed, "unknown parameter"),
        (tensors, changed | {"param_groups.1.size": 2.0}, "saved with 2"),
        (tensors, changed | {"param_groups.2.lr": 1.0}, "of 2 groups"),
        (tensors, changed | {"param_groups.1.betas.0": 1.0}, "a beta is 1"),
        (*make(tenon, "SGD", {})[1].flat_state_dict(), "has no param_groups.0.amsgrad"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_flat_state_dict(bad_tensors, bad_numbers)
        after_tensors, after_numbers = optimizer.flat_state_dict()
        assert after_numbers == numbers
        assert all(after_tensors[key] is tensor for key, tensor in tensors.items())


@pytest.mark.parametrize("library", [tenon, torch])
def test_a_closure_is_recorded_even_under_no_grad(library):
    w = library.tensor([3.0], requires_grad=True)
    optimizer = library.optim.SGD([("w", w)], lr=0.25)

    def closure():
        optimizer.zero_grad()
        loss = (w * w).sum()
        loss.backward()
        return loss

    with library.no_grad():
        assert [optimizer.step(closure).item() for _ in range(2)] == [9, 2.25]
    optimizer.zero_grad(set_to_none=False)
    assert (w.tolist(), w.grad.tolist()) == ([0.75], [0])
    assert optimizer.param_groups[0]["param_names"] == ["w"]


@pytest.mark.parametrize("library", [tenon, torch])
def test_bad_arguments_raise_what_pytorch_raises(library):
    w = library.ones(2, requires_grad=True)
    optim = library.optim
    for error, build in [
        (TypeError, lambda: optim.SGD(w)),
        (TypeError, lambda: optim.SGD([1.0])),
        (ValueError, lambda: optim.SGD([])),
        (ValueError, lambda: optim.SGD([w * 2])),
        (ValueError, lambda: optim.SGD([{"params": [w]}, {"params": [w]}])),
        (ValueError, lambda: optim.SGD([w], lr=-1)),
        (ValueError, lambda: optim.SGD([w], nesterov=True)),
        (ValueError, lambda: optim.Adam([w], betas=(0.9, 1.0))),
        (ValueError, lambda: optim.AdamW([w], eps=math.nan)),
    ]:
        with pytest.raises(error):
            build()


def test_a_state_that_lacks_a_moment_is_not_filled_in():
    params, optimizer = make(tenon, "Adam", {})
    train(tenon, params, optimizer, [0])
    del optimizer.state[params[0]]["exp_avg_sq"]
    with pytest.raises(RuntimeError, match="only some of"):
        optimizer.step()


def test_a_step_counts_as_a_change_of_a_saved_parameter():
    w = tenon.ones(2, requires_grad=True)
    loss = (w * w).sum()
    loss.backward(retain_graph=True)
    tenon.optim.SGD([w]).step()
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_an_optimizer_of_ones_own_saves_and_loads():
    class Counting(tenon.optim.Optimizer):
        @tenon.no_grad()
        def step(self):
            for param in self.param_groups[0]["params"]:
                state = self.state[param]
                state["count"] = state.get("count", 0) + 1
                state["total"] = state.get("total", 0) + param.sum()

    optimizer = Counting([tenon.ones(3, requires_grad=True)], {"name": "a"})
    optimizer.step()
    other = copy.deepcopy(optimizer)
    other.state.clear()
    other.load_flat_state_dict(*optimizer.flat_state_dict())
    other.step()
    state = other.state_dict()["state"][0]
    assert (state["count"], state["total"].item(), other.param_groups[0]["name"]) == (2, 6, "a")


@pytest.mark.parametrize("max_norm", [0.5, 1e3])
@pytest.mark.parametrize("norm_type", [1, 2, 3.5, "inf"])
def test_clipping_follows_pytorch(norm_type, max_norm):
    def run(library):
        params = [x.requires_grad_() for x in drawn(library, 0)[:3]]
        params[0].grad, _, params[2].grad, _ = drawn(library, 1)
        norm = library.nn.utils.clip_grad_norm_(iter(params), max_norm, norm_type)
        clipped = params[0].grad.clone()
        library.nn.utils.clip_grad_value_(params[0], 0.01)
        return norm, clipped, params[0].grad, params[2].grad

    assert_close(run(tenon), run(torch))


@pytest.mark.parametrize("library", [tenon, torch])
@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_a_norm_that_is_not_finite_is_an_error_only_on_request(library, bad):
    w = library.ones(2, requires_grad=True)
    assert library.nn.utils.clip_grad_norm_(w, 1).item() == 0
    w.grad = library.tensor([3, bad])
    with pytest.raises(RuntimeError, match="non-finite"):
        library.nn.utils.clip_grad_norm_(w, 1, error_if_nonfinite=True)
    assert w.grad[0].item() == 3
    np.testing.assert_equal(library.nn.utils.clip_grad_norm_(w, 1).item(), bad)
    np.testing.assert_equal(w.grad.tolist(), [0 if bad == math.inf else bad, math.nan])


@pytest.mark.parametrize(("name", "options"), COMPOSED[1::2])
def test_a_complex_parameter_is_a_pair_of_reals(name, options):
    def run(library):
        param = library.complex(*drawn(library, 0, shapes=[(3,)] * 2)).requires_grad_()
        optimizer = getattr(library.optim, name)([param], **options)
        for _ in range(3):
            (param * param.exp()).abs().sum().backward()
            optimizer.step()
        return [param]

    assert_close(run(tenon), run(torch))


@pytest.mark.parametrize("library", [tenon, torch])
@pytest.mark.parametrize(
    ("name", "option", "value"),
    [("Adadelta", "rho", 1.5), ("Adagrad", "lr_decay", -1), ("RMSprop", "eps", math.nan)],
)
def test_an_option_out_of_range_is_refused(library, name, option, value):
    with pytest.raises(ValueError, match=str(value)):
        make(library, name, {option: value})
