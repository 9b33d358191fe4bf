"""Compiled modules: they act as the module, are guarded, and train as the eager ones do."""

import contextlib
import copy
import gc
import pickle
import weakref

import pytest
from compiling import Probe, assert_same

import tenon
from tenon import nn
from tenon.compiler import CaptureWarning, explain
from tenon.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(3, 3), nn.Dropout(0.0)
        self.layers = nn.ModuleList([nn.Tanh()])
        self.register_buffer("shift", tenon.ones(3))
        self.settings, self.unread = {"scale": 2.0, "unread": 0}, 0

    def forward(self, x):
        for i, layer in enumerate(self.layers):
            x = layer(x) + i
        return self.drop(self.fc(x)) * self.settings["scale"] + self.shift


def test_a_compiled_module_acts_as_the_module():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    compiled = tenon.compile(model)
    assert isinstance(compiled, nn.Sequential) and compiled._orig_mod is model
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert next(iter(nn.ModuleList([compiled]).state_dict())) == "0.0.weight"
    assert [id(p) for p in compiled.parameters()] == [id(p) for p in model.parameters()]
    assert (len(compiled), repr(compiled), compiled[0]) == (2, repr(model), model[0])
    assert compiled.eval() is compiled and not model.training and not model[1].training
    compiled.note = "shared"
    assert model.note == "shared" and tenon.compile(compiled)._orig_mod is model
    assert type(tenon.compile(nn.ModuleList([model]))[:1]) is nn.ModuleList


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_compiled_and_has_parameters_of_its_own(duplicate, in_place):
    model, x = Net(), tenon.randn(3)
    expected = model(x)
    compiled = model.compile() or model if in_place else tenon.compile(model)
    compiled(x)
    other = duplicate(compiled)
    nn.init.zeros_(model.fc.weight)
    assert_same([other(x), other(x)], [expected, expected])
    assert (explain(other).name, explain(other).graph_calls) == ("Net", 1)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_compiled_module_is_freed_without_the_collector(in_place):
    gc.disable()
    try:
        model = Net()
        compiled = model.compile() or model if in_place else tenon.compile(model)
        for _ in range(2):
            compiled(tenon.ones(3))
        references = [weakref.ref(value) for value in (model, model.fc, model.fc.weight)]
        del model, compiled
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def probe_of(model, in_place=False):
    probe = Probe(model)
    if in_place:
        model.compile(fullgraph=True)
        probe.compiled, probe.function = model, model._call_eagerly
    probe.compiles()
    return probe


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.eval(), "`self.drop.training` is False, not True"),
        (lambda m: m.settings.update(scale=3.0), "`self.settings['scale']` is 3.0, not 2.0"),
        (lambda m: m.fc.weight.requires_grad_(False), "`self.fc.weight` does not require grad"),
        (lambda m: setattr(m.fc, "bias", None), "`self.fc.bias` is None, not a Parameter"),
        (lambda m: setattr(m, "shift", tenon.ones(1)), "`self.shift` has the shape [1], not [3]"),
        (lambda m: setattr(m, "fc", nn.ReLU()), "`self.fc` is a ReLU, not a Linear"),
        (lambda m: m.layers.append(nn.ReLU()), "self.layers._modules"),
        (lambda m: setattr(m.fc, "forward", tenon.cos), "`self.fc.forward` now exists"),
        (lambda m: m.register_forward_hook(lambda m, x, y: -y), "`self._hooks` now exists"),
        (lambda m: m.fc.register_forward_pre_hook(lambda m, x: -x[0]), "`self.fc._hooks` now"),
    ],
)
def test_a_change_to_a_module_is_named(change, cause, in_place):
    model = Net()
    probe = probe_of(model, in_place)
    change(model)
    assert cause in probe.compiles()


def test_new_values_and_unread_attributes_need_no_new_graph():
    model = Net()
    probe = probe_of(model)
    model.load_state_dict(Net().state_dict())
    probe.hits()
    model.fc, model.shift, model.unread = nn.Linear(3, 3), tenon.randn(3), 1
    model.settings = {"scale": 2.0}
    probe.hits()


def test_a_hook_that_is_removed_or_that_keeps_what_it_sees_is_noticed():
    model, seen = Net(), []
    with model.fc.register_forward_hook(lambda m, x, y: y * 2):
        probe = probe_of(model)
    probe.compiles()
    model.fc.register_forward_hook(lambda m, x, y: seen.append(y))
    compiled = tenon.compile(model)
    with pytest.warns(CaptureWarning, match="it changes `seen`"):
        for _ in range(3):
            compiled(tenon.ones(3))
    assert len(seen) == 3


def test_a_backward_hook_runs_once_in_each_backward_pass():
    model, seen = Net(), []
    model.fc.register_full_backward_hook(lambda m, inputs, outputs: seen.append(1))
    compiled = tenon.compile(model)
    with pytest.warns(CaptureWarning, match="a backward hook"):
        for _ in range(3):
            compiled(tenon.ones(3)).sum().backward()
    assert len(seen) == 3


def test_modes_are_guarded():
    probe = probe_of(Net())
    for mode, cause in [
        (tenon.no_grad(), "grad mode is off"),
        (tenon.inference_mode(), "inference mode is on"),
        (tenon.autocast(dtype=tenon.bfloat16), "autocast is bfloat16"),
    ]:
        with mode:
            probe.compiles()
        assert cause in explain(probe.compiled).graphs[-1].causes[0]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_compiled_module_inside_another_is_guarded_by_the_outer_one(in_place):
    model = Net()
    inner = model.compile() or model if in_place else tenon.compile(model)
    probe = Probe(lambda x: inner(x) + 1)
    probe.compiles()
    model.settings["scale"] = 5.0
    assert "settings['scale']` is 5.0, not 2.0" in probe.compiles()


def test_functional_call_is_captured():
    model = Net()
    probe = Probe(lambda x, values: tenon.func.functional_call(model, values, (x,)))
    for check in (probe.compiles, probe.hits):
        check({"fc.weight": tenon.randn(3, 3)})


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, num_layers=2, batch_first=True, dropout=0.25)

    def forward(self, x):
        output, (_, cell) = self.lstm(x)
        return output[:, -1] + cell[0]


MODELS = {
    "convolution": lambda: nn.Sequential(
        *(nn.Conv1d(3, 4, 2, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(4, 4)),
    ),
    "lstm": Recurrent,
    "transformer": lambda: nn.Sequential(
        nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2, activation="gelu", batch_first=True),
        *(nn.Flatten(), nn.Linear(12, 4)),
    ),
}


def trained(model, optimizer, mode, step=None):
    """The losses, the last gradients and the state after some steps, and then an evaluation."""
    tenon.manual_seed(1)
    losses = []
    for _ in range(4):
        optimizer.zero_grad()
        with mode:
            losses.append(F.cross_entropy(model(tenon.randn(5, 3, 4)), tenon.randint(4, (5,))))
        losses[-1].backward()
        (step or optimizer.step)()
    with tenon.no_grad():
        outputs = [model.eval()(tenon.randn(2, 3, 4)) for _ in range(2)]
    return losses, [p.grad for p in model.parameters()], model.state_dict(), outputs


@pytest.mark.parametrize("autocasts", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_training_gives_what_it_does_eagerly(name, autocasts):
    tenon.manual_seed(0)
    eager = MODELS[name]()
    compiled = tenon.compile(copy.deepcopy(eager), fullgraph=True)
    mode = tenon.autocast(dtype=tenon.bfloat16) if autocasts else contextlib.nullcontext()
    found, expected = (
        trained(model, tenon.optim.SGD(model.parameters(), lr=0.05), mode)
        for model in (compiled, eager)
    )
    # A few units in the last place of bfloat16, or what four steps make of float32's.
    assert_same(found, expected, 2**-5 if autocasts else 1e-4)
    assert (explain(compiled).graph_calls, len(explain(compiled).graphs)) == (4, 2)


def test_an_optimizers_step_is_captured_once_it_has_its_state():
    eager = MODELS["convolution"]()
    model, mode = copy.deepcopy(eager), contextlib.nullcontext()
    optimizers = [tenon.optim.SGD(m.parameters(), lr=0.05, momentum=0.9) for m in (model, eager)]
    step = tenon.compile(optimizers[0].step)
    with pytest.warns(CaptureWarning, match=r"it changes `self\.state"):
        found = trained(model, optimizers[0], mode, step)
    assert_same(found, trained(eager, optimizers[1], mode), 1e-4)
    assert explain(step).graph_calls == 2
