"""torch.compile(backend="tenon"), beside PyTorch's eager results on its CPU."""

import copy
import re

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tenon
import tenon.torch

BACKEND = tenon.get_default_device().type
# What a chain of ops becomes.
MERGED = "subgraph[" if BACKEND == "npu" else "fused["


@pytest.fixture(autouse=True)
def afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, dynamic=False, **options):
    options = {"fullgraph": True, **options}
    return torch.compile(function, backend="tenon", dynamic=dynamic, options=options)


class Reports:
    """What `explain` says of the graphs that are made from now on."""

    def __init__(self):
        self.before = set(tenon.torch._replay._alive)

    def __str__(self):
        graphs = list(tenon.torch._replay._alive.items())
        text = "".join(graph.explain() for key, graph in graphs if key not in self.before)
        assert text in tenon.torch.explain()
        return text

    def captures(self, kind="forward"):
        return len(re.findall(f"^{kind} graph, as ", str(self), re.MULTILINE))


@pytest.fixture
def reports():
    tenon.torch.explain()
    return Reports()


def sent(*tensors):
    return [tensor.to("tenon") for tensor in tensors]


def assert_same(ours, theirs):
    assert_close(ours, theirs, check_device=False, rtol=2e-4, atol=5e-5)


class AtenCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        self.names.append(op.name())
        return op(*arguments, **(keywords or {}))


def test_a_chain_is_merged_and_later_calls_dispatch_no_aten_op(reports):
    def chain(x, w, b):
        return torch.softmax(torch.tanh(x @ w.t() + b) * 2 - b, -1)

    function = compiled(chain)
    for call in range(3):
        inputs = torch.randn(5, 8), torch.randn(6, 8), torch.randn(6)
        on_device = sent(*inputs)
        with AtenCalls() as calls:
            result = function(*on_device)
        assert ("aten::tanh" in calls.names) if call == 0 else calls.names == []
        assert_same(result, chain(*inputs))
    assert reports.captures() == 1
    assert MERGED in str(reports)
    assert ("subgraph[matmul" in str(reports)) == (BACKEND == "npu")


def convolutional():
    layers = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 5), nn.SiLU())


def encoder():
    return nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True)


@pytest.mark.parametrize(("make", "shape"), [(convolutional, (4, 3, 8, 8)), (encoder, (2, 5, 8))])
def test_training_follows_eager(make, shape, reports):
    theirs = make()
    ours = copy.deepcopy(theirs).to("tenon")
    sides = [(theirs, theirs, "cpu"), (compiled(ours), ours, "tenon")]
    optimizers = [torch.optim.SGD(model.parameters(), 0.05) for model in (theirs, ours)]
    for _ in range(3):
        x = torch.randn(shape)
        found = []
        for (function, model, device), optimizer in zip(sides, optimizers, strict=True):
            optimizer.zero_grad()
            result = function(x.to(device))
            result.sin().mean().backward()
            optimizer.step()
            found.append([result, [p.grad for p in model.parameters()], model.state_dict()])
        assert_same(found[1], found[0])
    assert (reports.captures("forward"), reports.captures("backward")) == (1, 1)
    assert all(MERGED in part for part in str(reports).split("backward graph"))


def test_inputs_are_changed_and_views_stay_views(reports):
    def update(x, y):
        x[1:].add_(y[:-1] * 2)
        made = x.exp() + 1
        return x[0], made, made.t()

    function = compiled(update)
    for _ in range(3):
        base, y = torch.randn(4, 6), torch.randn(4, 3)
        on_device, y_on_device = sent(base, y)
        row, made, transposed = function(on_device[:, ::2], y_on_device)
        assert_same([row, made, transposed, on_device], [*update(base[:, ::2], y), base])
        assert on_device._version > 0
        row.zero_(), made.fill_(7)
        assert on_device[0, 2].item() == 0 and transposed[1, 2].item() == 7
    assert reports.captures() == 1


def test_a_saved_input_that_changes_is_noticed():
    function = compiled(lambda x, w: (x.t() * w).sin())
    w = torch.ones(3, 2, device="tenon", requires_grad=True)
    function(torch.ones(2, 3, device="tenon"), w).sum().backward()
    x = torch.ones(2, 3, device="tenon")
    result = function(x, w)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_each_shape_is_captured_up_to_the_limit(reports):
    def scaled(x):
        return (x.reshape(-1, 2).sin() / x.size(0)).sum(1), x.size(0) + 1

    function = compiled(scaled, dynamic=True, fullgraph=False, recompile_limit=2)
    for length in (4, 6, 4, 6):
        x = torch.randn(length)
        assert_same(function(*sent(x)), scaled(x))
    assert reports.captures() == 2
    x = torch.randn(10)
    with pytest.warns(UserWarning, match="limit of 2, and now its sizes and numbers are 10"):
        assert_same(function(*sent(x)), scaled(x))


def test_random_numbers_are_new_in_each_call_and_those_of_eager(reports):
    def noisy(x):
        return nn.functional.dropout(x, 0.5) + torch.rand_like(x)

    x = torch.ones(64, device="tenon")
    runs = []
    for function in (noisy, compiled(noisy)):
        torch.manual_seed(3)
        runs.append([function(x).cpu() for _ in range(3)])
    assert_same(*runs)
    assert not torch.equal(runs[1][1], runs[1][2])
    assert reports.captures() == 1


def test_tensors_on_the_cpu_are_read_afresh_around_the_capture(reports):
    def mixed(x, step, rows):
        step.add_(1)
        y = (x * (0.5**step) + torch.tensor([1.0, 2.0], device=x.device)).tanh()[rows]
        return y, y.cpu().sum() + step

    function = compiled(mixed)
    steps = torch.tensor(0.0), torch.tensor(0.0)
    for _ in range(3):
        x, rows = torch.randn(5, 2), torch.randint(5, (3,))
        assert_same(function(x.to("tenon"), steps[0], rows), mixed(x, steps[1], rows))
    assert steps[0].item() == 3
    assert reports.captures() == 1
    assert MERGED in str(reports)


def test_a_branch_is_guarded_by_its_condition(reports):
    def branched(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() + 1, lambda x: x.cos() * 2, (x,))

    function = compiled(branched)
    for x in (torch.rand(4), -torch.rand(4), torch.rand(4), -torch.rand(4)):
        assert_same(function(*sent(x)), x.sin() + 1 if x.sum() > 0 else x.cos() * 2)
    assert reports.captures() == 2


def test_a_graph_that_is_all_on_the_cpu_says_so():
    x = torch.randn(3)
    with pytest.warns(UserWarning, match="it has no op on the device tenon"):
        assert_same(compiled(lambda x: x.sin() + 1, fullgraph=False)(x), x.sin() + 1)


@pytest.mark.usefixtures("fallback_allowed")
def test_an_op_of_the_fallback_runs_eagerly_and_says_why(reports):
    def special(x):
        return torch.special.airy_ai(x * 2) + 1

    function = compiled(special, fullgraph=False)
    x, y = torch.randn(2, 4)
    with pytest.warns(UserWarning, match="as aten::special_airy_ai runs on PyTorch's CPU"):
        assert_same(function(*sent(x)), special(x))
    assert_same(function(*sent(y)), special(y))
    assert reports.captures() == 0
    with pytest.raises(RuntimeError, match="cannot capture a forward graph, as aten::special_airy"):
        compiled(lambda x: special(x))(*sent(x))


@pytest.mark.usefixtures("fallback_allowed")
@pytest.mark.filterwarnings("ignore:tenon runs a forward graph eagerly")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(torch.int32) >> 23,
        lambda x: x.double().sin().float(),
        lambda x: torch.view_as_complex(x).abs(),
    ],
)
def test_an_input_may_be_read_as_another_dtype(function):
    for x in torch.randn(2, 3, 2):
        assert_same(compiled(function, fullgraph=False)(*sent(x)), function(x))


def test_a_librarys_op_runs_in_every_call():
    calls = []

    @torch.library.custom_op("test_compile::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(x)
        return x * len(calls)

    counted.register_fake(torch.empty_like)
    function = compiled(lambda x: counted(x) + 1, fullgraph=False)
    x = torch.ones(1, device="tenon")
    with pytest.warns(UserWarning, match="it calls test_compile.counted"):
        assert [function(x).item() for _ in range(3)] == [2, 3, 4]


def test_a_bad_index_is_an_error_in_the_capture_and_in_a_replay():
    function = compiled(lambda x, index: x.exp().gather(0, index) + 1)
    x, good, bad = sent(torch.zeros(3), torch.tensor([2]), torch.tensor([3]))
    for _ in range(2):
        with pytest.raises(IndexError, match="gather"):
            function(x, bad).cpu()
        assert function(x, good).item() == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"fuse": True}}, "no option 'fuse'"),
        ({"options": {"recompile_limit": 0}}, "expected 1 or more"),
        ({"mode": "max-autotune"}, "has no modes"),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="tenon", **settings)(torch.ones(1, device="tenon"))
