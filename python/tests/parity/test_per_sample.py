"""call_for_per_sample_grads, beside a loop over single examples in PyTorch."""

import re

import pytest
import torch

import tenon
from tenon import nn
from tenon.nn.utils import call_for_per_sample_grads, register_per_sample_rule

from .transfer import to_tenon, to_torch

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

EXAMPLES = 3
# A layer that keeps its input's channels, and the shape of an example.
LAYERS = {
    "linear": (lambda nn: nn.Linear(4, 4), (4,)),
    "linear of sequences": (lambda nn: nn.Linear(4, 4, bias=False), (2, 3, 4)),
    "conv1d": (lambda nn: nn.Conv1d(4, 4, 3, 2, 1, 2, groups=2), (4, 15)),
    "conv1d same": (lambda nn: nn.Conv1d(2, 2, 4, padding="same"), (2, 6)),
    "conv2d": (lambda nn: nn.Conv2d(4, 4, (2, 3), (2, 1), (0, 2), (1, 2), groups=2), (4, 9, 5)),
    "conv2d of few windows": (
        lambda nn: nn.Conv2d(8, 8, (2, 3), (2, 1), (0, 1), (2, 1), 2),
        (8, 7, 1),
    ),
    "conv2d depthwise": (lambda nn: nn.Conv2d(3, 3, 3, groups=3, padding="valid"), (3, 6, 7)),
    "conv2d same": (lambda nn: nn.Conv2d(2, 2, (2, 3), 1, "same", (3, 2)), (2, 5, 4)),
    "conv2d reflect": (lambda nn: nn.Conv2d(2, 2, 3, 1, 1, padding_mode="reflect"), (2, 4, 4)),
    "conv2d pointwise": (lambda nn: nn.Conv2d(3, 3, 1, (2, 1), bias=False), (3, 5, 4)),
    "conv3d": (
        lambda nn: nn.Conv3d(2, 2, (1, 2, 2), (1, 2, 1), (1, 0, 1), (1, 1, 2)),
        (2, 3, 8, 4),
    ),
    "conv3d same": (lambda nn: nn.Conv3d(2, 2, 2, padding="same", groups=2), (2, 3, 3, 3)),
    "layer norm": (lambda nn: nn.LayerNorm((3, 4), eps=0.5), (2, 3, 4)),
    "rms norm": (lambda nn: nn.RMSNorm(4, eps=0.5), (3, 4)),
    "group norm": (lambda nn: nn.GroupNorm(2, 4, eps=0.5), (4, 3, 2)),
    "instance norm 1d": (lambda nn: nn.InstanceNorm1d(3, 0.5, affine=True), (3, 5)),
    "instance norm 3d": (lambda nn: nn.InstanceNorm3d(2, affine=True), (2, 2, 3, 2)),
    "instance norm of known statistics": (
        lambda nn: nn.InstanceNorm2d(3, affine=True, track_running_stats=True).eval(),
        (3, 2, 4),
    ),
}
ARRANGEMENTS = {
    "alone": lambda nn, make: make(nn),
    "behind another": lambda nn, make: nn.Sequential(make(nn), nn.ReLU(inplace=True), make(nn)),
    "twice": lambda nn, make: nn.Sequential(layer := make(nn), nn.Tanh(), layer),
}


def check(make, x, backend, reduction="sum"):
    torch.manual_seed(0)
    theirs, ours = make(torch.nn).double(), make(nn).to(backend, tenon.float64)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict({k: to_tenon(v, backend) for k, v in theirs.state_dict().items()})
    given = to_tenon(x, backend).requires_grad_(x.requires_grad)
    result = call_for_per_sample_grads(ours, loss_reduction=reduction)(given)
    getattr(result.sin().flatten(1).sum(1), reduction)().backward()

    each = [torch.autograd.grad(theirs(one[None]).sin().sum(), theirs.parameters()) for one in x]
    for parameter, expected in zip(ours.parameters(), zip(*each, strict=True), strict=True):
        torch.testing.assert_close(to_torch(parameter.grad_sample), torch.stack(expected))
        assert parameter.grad is None
    if x.requires_grad:
        loss = getattr(theirs(x).sin().flatten(1).sum(1), reduction)()
        torch.testing.assert_close(to_torch(given.grad), torch.autograd.grad(loss, x)[0])


@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize(("input_has_grad", "reduction"), [(False, "sum"), (True, "mean")])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_what_a_loop_does(name, arrangement, input_has_grad, reduction, backend):
    make, shape = LAYERS[name]
    x = torch.randn(EXAMPLES, *shape, dtype=torch.float64, requires_grad=input_has_grad)
    check(lambda nn: ARRANGEMENTS[arrangement](nn, make), x, backend, reduction)


@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize("options", [{}, {"padding_idx": -4}, {"scale_grad_by_freq": True}])
@pytest.mark.parametrize("tokens", [[1, 4, 1], [[1, 1, 0], [4, 2, 4], [0, 1, 3]]])
def test_an_embedding_gives_what_a_loop_does_when_the_head_is_tied_to_it(tokens, options, backend):
    def make(nn):
        model = nn.Sequential(nn.Embedding(5, 3, **options), nn.Tanh(), nn.Linear(3, 5))
        model[2].weight = model[0].weight
        return model

    check(make, torch.tensor(tokens), backend)


def test_an_embedding_may_take_its_indices_from_another_layer():
    def make(nn):
        class Quantiser(nn.Module):
            def __init__(self):
                super().__init__()
                self.scores, self.codes = nn.Linear(4, 4), nn.Embedding(4, 4)

            def forward(self, x):
                scores = self.scores(x)
                return self.codes(scores.argmax(-1)) * scores + self.codes(scores.argmin(-1))

        return Quantiser()

    check(make, torch.randn(EXAMPLES, 2, 4, dtype=torch.float64, requires_grad=True), "cpu")


def scaling(nn):
    class Scaling(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 4, bias=False)

        def forward(self, x, power=2):
            return x * self.inner.weight.diagonal() ** power

    return Scaling()


def test_a_registered_rule_covers_a_layer_and_all_inside_it():
    def make(library):
        layer = scaling(library)
        if library is nn:

            @register_per_sample_rule(type(layer))
            def rule(module, args, grad):
                assert args[1] == 2, "a default is passed too"
                return {
                    "inner.weight": (
                        2 * module.inner.weight.diagonal() * args[0] * grad
                    ).diag_embed()
                }

        return library.Sequential(library.Linear(4, 4), layer, library.Tanh(), layer)

    check(make, torch.randn(EXAMPLES, 4, dtype=torch.float64), "cpu", "mean")


def refuses(text, error=RuntimeError):
    return pytest.raises(error, match=re.escape(text))


def test_a_rule_must_give_each_parameter_a_batch():
    layer = scaling(nn)
    register_per_sample_rule(type(layer))(lambda module, args, grad: {"inner.weight": grad})
    with refuses("the rule of Scaling gave parameter 0 [3, 4]; expected the shape [3, 4, 4]"):
        call_for_per_sample_grads(layer)(tenon.ones(3, 4)).sum().backward()
    assert "forward" not in vars(layer)


@pytest.mark.parametrize(
    ("make", "shape", "text"),
    [
        (lambda: scaling(nn), (3, 4), "diagonal has no rule"),
        (lambda: nn.ConvTranspose1d(4, 4, 1), (3, 4, 2), "conv_transpose1d has no rule"),
        (lambda: nn.BatchNorm1d(4), (3, 4), "batch_norm mixes the examples"),
        (lambda: nn.BatchNorm1d(4, affine=False), (3, 4), "batch_norm mixes the examples"),
        (lambda: nn.Linear(4, 4), (4,), "linear got the shape [4], which is one example"),
        (
            lambda: nn.Sequential(nn.Flatten(0, 1), nn.Linear(4, 4)),
            (3, 2, 4),
            "linear gives the shape [6, 4]; expected the 3 examples in dimension 0",
        ),
    ],
)
def test_an_op_without_a_rule_or_that_mixes_examples_is_named(make, shape, text):
    model = make()
    with refuses(text):
        call_for_per_sample_grads(model)(tenon.ones(shape))
    assert model(tenon.ones(shape)).numel() > 0, "ordinary calls work afterwards"


def two_layers(nn, between):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            return self.second(between(self.first(x).relu()))

    return Model()


@pytest.mark.parametrize(
    ("between", "name"),
    [
        (lambda h: h.softmax(0), "softmax"),
        (lambda h: h.flatten(0, 1).cumsum(0).view_as(h), "scan"),
        (lambda h: h - h.mean(0), "reduce"),
        (lambda h: h / h.square().sum().sqrt(), "reduce"),
        (lambda h: h[:, 0] @ h[:, 0].t() @ h[:, 0], "matmul"),
        (lambda h: h + h.transpose(0, 1), "add"),
        (lambda h: h.transpose(0, 1), "linear"),
        (
            lambda h: nn.functional.scaled_dot_product_attention(*[h.transpose(0, 1)] * 3),
            "attention",
        ),
    ],
)
def test_an_op_between_layers_that_mixes_examples_is_named(between, name):
    with refuses(f"{name} mixes the examples"):
        call_for_per_sample_grads(two_layers(nn, between))(tenon.ones(3, 3, 4))


@pytest.mark.parametrize(
    "between",
    [
        lambda h: (h @ h.mT).softmax(-1) @ h - h.mean(1, keepdim=True),
        lambda h: h.flatten(0, 1).t().contiguous().softmax(0).t().reshape(h.shape),
        lambda h: h.transpose(0, 1).cumsum(0).transpose(0, 1)[:, ::2],
        lambda h: h[list(range(len(h))), -1] * h.amax((1, 2))[:, None],
    ],
)
def test_ops_that_only_move_the_examples_are_allowed(between):
    check(lambda nn: two_layers(nn, between), torch.randn(3, 3, 4, dtype=torch.float64), "cpu")


def test_a_module_may_return_its_loss_over_all_examples():
    model = nn.Linear(2, 1)
    model.forward = lambda x: nn.functional.linear(x, model.weight).mean() * 2
    call_for_per_sample_grads(model, None, "mean")(tenon.ones(3, 2)).backward()
    assert to_torch(model.weight.grad_sample).allclose(torch.full((3, 1, 2), 2.0))


def test_positions_are_not_taken_for_examples_when_they_are_as_many():
    model = nn.ModuleList([nn.Embedding(5, 4), nn.Embedding(3, 4)])
    model.forward = lambda x: model[0](x) + model[1](tenon.arange(3))
    with refuses("add mixes the examples"):
        call_for_per_sample_grads(model)(tenon.ones(3, 3, dtype=tenon.int64))


def test_a_gradient_penalty_is_refused():
    x = tenon.ones(3, 4, requires_grad=True)
    total = call_for_per_sample_grads(nn.Linear(4, 4))(x).sum()
    with refuses("cannot be differentiated again"):
        tenon.autograd.grad(total, x, create_graph=True)


def test_a_view_of_a_parameter_from_before_the_call_is_refused():
    layer = nn.Linear(4, 4)
    layer.forward = layer.weight.t().__rmatmul__
    with refuses("got a view of a parameter"):
        call_for_per_sample_grads(layer)(tenon.ones(3, 4))


def test_a_custom_function_of_a_parameter_is_named():
    class Product(tenon.autograd.Function):
        forward = staticmethod(lambda ctx, x, w: x @ w)

    layer = nn.Linear(4, 4)
    layer.forward = lambda x: Product.apply(x, layer.weight)
    with refuses("Product has no rule"):
        call_for_per_sample_grads(layer)(tenon.ones(3, 4))


def test_a_frozen_parameter_needs_no_rule_and_gets_nothing():
    model = nn.Sequential(nn.Linear(4, 4), scaling(nn).requires_grad_(False))
    model[0].bias.requires_grad_(False)
    call_for_per_sample_grads(model)(tenon.ones(3, 4)).sum().backward()
    assert [p.grad_sample is None for p in model.parameters()] == [False, True, True]


def test_inputs_must_agree_on_the_batch_size_unless_it_is_given():
    layer = nn.Linear(4, 4)
    layer.forward = lambda x, *, more: nn.functional.linear(x + more["shift"], layer.weight)
    x, more = tenon.ones(3, 4), {"shift": tenon.ones(4)}
    with refuses("args[0] has 3 examples in dimension 0, and kwargs['more']['shift'] has 4"):
        call_for_per_sample_grads(layer)(x, more=more)
    call_for_per_sample_grads(layer, batch_size=3)(x, more=more).sum().backward()
    assert layer.weight.grad_sample.tolist() == [[[2] * 4] * 4] * 3


def test_the_gradients_of_an_earlier_batch_must_be_cleared():
    layer, x = nn.Linear(4, 4), tenon.ones(3, 4)
    call = call_for_per_sample_grads(layer)
    for clear in layer.zero_grad, tenon.optim.SGD(layer.parameters(), 1).zero_grad:
        call(x).sum().backward()
        with refuses("weight still has the grad_sample of an earlier batch"):
            call(x)
        clear()
    assert layer.weight.grad_sample is None


def test_under_autocast_they_have_the_dtype_of_the_parameter():
    layer, x = nn.Linear(2, 1).to("cpu"), tenon.tensor([[1.0, 257.0], [2.0, 3.0]], device="cpu")
    with tenon.autocast("cpu", tenon.bfloat16):
        call_for_per_sample_grads(layer)(x).sum().backward()
    assert layer.weight.grad_sample.dtype == tenon.float32
    assert layer.weight.grad_sample.tolist() == [[[1, 256]], [[2, 3]]]


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"batch_size": 2.0}, {"loss_reduction": "none"}]
)
def test_a_wrong_option_is_named(options):
    with refuses(f"{next(iter(options))} is", ValueError):
        call_for_per_sample_grads(nn.Linear(1, 1), **options)
