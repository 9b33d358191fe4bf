"""Layers, optimizers, autocast and loss scaling, beside PyTorch's CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def convolutional():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)]
    layers += [nn.ConvTranspose2d(8, 4, 2, 2), nn.GroupNorm(2, 4), nn.SiLU(), nn.AvgPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(36, 5))


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2)


MODELS = {
    "convolutional": (convolutional, (4, 3, 8, 8)),
    "channels-last": (lambda: convolutional().to(memory_format=torch.channels_last), (4, 3, 8, 8)),
    "encoder": (encoder, (2, 5, 8)),
    "lstm": (lambda: nn.LSTM(4, 6, 2, bidirectional=True), (5, 3, 4)),
    "gru": (lambda: nn.GRU(4, 6, 2), (5, 3, 4)),
    "gru without bias": (lambda: nn.GRU(4, 6, bias=False), (5, 3, 4)),
}


def pair(make):
    torch.manual_seed(0)
    model = make()
    return model, copy.deepcopy(model).to("tenon")


def assert_same(ours, theirs):
    assert_close(list(ours), list(theirs), check_device=False, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_outputs_gradients_and_buffers_agree(name, training):
    make, shape = MODELS[name]
    theirs, ours = pair(make)
    x = torch.randn(shape)
    found = []
    for model, device in (ours, "tenon"), (theirs, "cpu"):
        given = x.to(device, copy=True).requires_grad_()
        y = model.train(training)(given)
        y = y[0] if isinstance(y, tuple) else y
        (y * torch.linspace(-1, 1, y.numel()).view(y.shape).to(device)).sum().backward()
        with torch.inference_mode():
            again = model(given)[0]
        gradients = [p.grad for p in model.parameters()]
        found.append([y, again, given.grad, *gradients, *model.buffers()])
    assert_same(*found)


OPTIMIZERS = [
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("AdamW", {"maximize": True}),
]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, settings | way) for name, settings in OPTIMIZERS for way in ({}, {"fused": True})),
        *((name, {}) for name in ("RMSprop", "Adagrad", "Adadelta", "NAdam", "RAdam", "Adamax")),
    ],
)
def test_optimizers_take_the_same_steps(name, settings):
    models = pair(lambda: nn.Linear(6, 3))
    x = torch.randn(8, 6)
    for model in models:
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.01, **settings)
        for _ in range(4):
            optimizer.zero_grad()
            model(x.to(model.weight.device)).square().mean().backward()
            optimizer.step()
    assert_same(models[1].parameters(), models[0].parameters())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_follows_cudas_lists(dtype):
    theirs, ours = pair(lambda: nn.Linear(16, 4))
    x = torch.randn(8, 16)
    with torch.autocast("tenon", dtype=dtype):
        y = ours(x.to("tenon"))
        results = [y, y.relu(), y.softmax(1), y.sum(), y.exp(), y.atan2(y.float()), y.norm()]
        assert y.sum(dtype=dtype).dtype == dtype and theirs(x).dtype == torch.float32
    assert [r.dtype for r in results] == [dtype] * 2 + [torch.float32] * 5
    results[3].backward()
    theirs(x).sum().backward()
    assert_close(ours.weight.grad.cpu(), theirs.weight.grad, rtol=0.03, atol=0.03)


@pytest.mark.parametrize("fused", [False, True])
def test_the_scaler_skips_the_same_steps(fused, request):
    # The scaler inverts its scale in float64.
    if torch.float64 not in torch.accelerator.get_device_capability()["supported_dtypes"]:
        request.getfixturevalue("fallback_allowed")
    models = pair(lambda: nn.Linear(6, 3))
    x = torch.randn(8, 6)
    for model in models:
        device = model.weight.device
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, fused=fused)
        scaler = torch.amp.GradScaler(device.type, init_scale=8, growth_interval=2)
        scales = []
        for factor in 1, 1, torch.inf, 1, torch.nan, 1, 1:
            optimizer.zero_grad()
            scaler.scale(model(x.to(device)).square().mean() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        assert scales == [8, 16, 8, 8, 4, 4, 8]
    assert_same(models[1].parameters(), models[0].parameters())


def test_checkpointing_replays_dropout():
    x = torch.ones(1000, device="tenon", requires_grad=True)
    y = checkpoint(lambda v: nn.functional.dropout(v * v, 0.25), x, use_reentrant=False)
    y.sum().backward()
    assert_close(x.grad, 2 * y)
    assert 650 < y.count_nonzero() < 850


def test_second_derivatives_agree():
    theirs, ours = pair(lambda: nn.Sequential(nn.Conv1d(2, 3, 3), nn.GELU(), nn.LayerNorm(4)))
    x = torch.randn(2, 2, 6)
    for model, device in (ours, "tenon"), (theirs, "cpu"):
        given = x.to(device, copy=True).requires_grad_()
        (slope,) = torch.autograd.grad(model(given).sin().sum(), given, create_graph=True)
        slope.tanh().sum().backward()
    assert_close(ours[0].weight.grad.cpu(), theirs[0].weight.grad, rtol=1e-3, atol=1e-4)


def test_moving_a_module_keeps_its_parameters_ties_and_optimizer():
    model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 4), nn.LazyLinear(2))
    weight = model[1].weight = model[0].weight
    before = weight.detach().clone()
    optimizer = torch.optim.SGD([weight], lr=1)
    model.to("tenon")(torch.arange(4, device="tenon")).sum().backward()
    optimizer.step()
    model.cpu()
    assert model[0].weight is model[1].weight is weight
    assert weight.grad.count_nonzero() > 0
    assert_close(weight, before - weight.grad)
