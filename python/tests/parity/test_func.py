"""Programs of transforms, each run on PyTorch and on every backend. `t` is the library."""

import collections

import pytest
import torch

import tenon

from .comparison import compare, tolerances
from .transfer import BACKENDS, to_tenon

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = []
Pair = collections.namedtuple("Pair", "left right")


def program(*shapes):
    def register(function):
        PROGRAMS.append(pytest.param(function, shapes, id=function.__name__))
        return function

    return register


def loss(w, x):
    return (x @ w).tanh().square().sum()


def network(t, x):
    nn = t.nn
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.GroupNorm(2, 4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.LayerNorm(16),
        nn.Linear(16, 3),
    ).to(x.device, x.dtype)
    with t.no_grad():
        for p in model.parameters():
            p.copy_(t.arange(p.numel(), dtype=x.dtype, device=x.device).sin().view_as(p))
    return model


@program((3, 4), (4, 3), (4,))
def dims_follow_structures(t, a, b, c):
    def function(given, scale, *, shift):
        total = given["a"] * given["rest"][0] + given["rest"][1] * scale + shift
        return {"pair": Pair(total, total.sum()), "same": given["rest"][1] * 2}

    mapped = t.vmap(
        function,
        in_dims=({"a": 0, "rest": [-1, None]}, None),
        out_dims={"pair": Pair(-1, 0), "same": None},
    )
    found = mapped({"a": a, "rest": [b, c]}, 2.0, shift=c)
    return found["pair"], found["same"]


@program((2, 3, 4), (3, 4), (2, 4))
def vmaps_nest(t, a, b, c):
    inner = t.vmap(lambda a, b, c: (a @ b) * c, (0, 0, None), 1)
    return t.vmap(inner, (0, None, 0))(a, b, c), t.vmap(lambda c: t.vmap(c.dot)(b))(c)


@program((7, 3), (3,))
def chunks_change_nothing(t, x, w):
    mapped = t.vmap(t.func.grad_and_value(loss), (None, 0), chunk_size=3)
    return mapped(w, x), t.func.jacrev(t.sin, chunk_size=4)(x)


@program((0, 3), (3, 2))
def a_batch_may_be_empty(t, x, w):
    return t.vmap(lambda x: (x @ w).softmax(0))(x)


@program((3, 4))
def a_result_may_be_the_same_for_all(t, x):
    return t.vmap(lambda row: (x[0] * 2, t.ones_like(row), row.new_zeros(2).add_(row[0])))(x)


@program((3,), (4,))
def elements_promote_as_tensors_of_no_dimensions(t, x, y):
    return t.vmap(lambda x: x.float() * 2 + (x > 0))(x), t.vmap(lambda x: x * y)(x)


@program((3, 4), (4,))
def writes_reach_the_argument_and_its_history(t, x, w):
    x, w = x.requires_grad_(), w.requires_grad_()
    y = x * 2
    row = y[1]
    t.vmap(lambda column, scale: column[1:].add_(scale.exp()), (1, 0))(y, w)
    return y, t.autograd.grad(y.square().sum() + row.sum(), (x, w))


@program((5, 3), (3, 2))
def backward_goes_through_vmap(t, x, w):
    x, w = x.requires_grad_(), w.requires_grad_()
    (first,) = t.autograd.grad(t.vmap(loss, (None, 0))(w, x).sum(), w, create_graph=True)
    first.square().sum().backward()
    return first, x.grad, w.grad


@program((5, 3), (3, 2))
def backward_goes_through_per_sample_gradients(t, x, w):
    w.requires_grad_()
    t.vmap(t.func.grad(loss), (None, 0))(w, x).square().sum().backward()
    return w.grad


@program((), ())
def nested_derivatives_keep_apart(t, x, y):
    grad, jvp, one = t.func.grad, t.func.jvp, t.ones_like(x)
    return (
        grad(lambda x: x * grad(lambda y: x * y * y)(x))(x),
        jvp(lambda x: x * jvp(lambda y: x * y * y, (x,), (one,))[1], (x,), (y,))[1],
        grad(grad(grad(t.sin)))(x),
        grad(t.mul, (0, 1))(x, x),
    )


@program((3,))
def every_order_gives_the_hessian(t, x):
    def function(x):
        y = t.zeros_like(x)
        y[1:] = x[:-1].exp() * x[1:]
        y.mul_(x.cumsum(0)).add_(x.softmax(0))
        return t.cat([y, x]).norm()

    ways = t.func.jacrev, t.func.jacfwd
    return [a(b(function))(x) for a in ways for b in ways], t.func.hessian(function)(x)


@program((2, 3), (3,))
def jacobians_follow_structures(t, a, b):
    def function(pair, k, c):
        return [pair[0] @ pair[1] * k, c.sum() * pair[1]], {"aux": pair[1] + 1}

    found = [
        way(function, (0, 2), has_aux=True)((a, b), 2, b) for way in (t.func.jacrev, t.func.jacfwd)
    ]
    return [(jacobians, aux["aux"]) for jacobians, aux in found]


@program((3,), (3,))
def aux_is_passed_on(t, x, v):
    def function(x):
        return x.sin().sum(), (x * 2, x.argmax())

    result, pull_back, aux = t.func.vjp(function, x, has_aux=True)
    return (
        t.func.grad(function, has_aux=True)(x),
        t.func.grad_and_value(function, has_aux=True)(x),
        t.func.jvp(function, (x,), (v,), has_aux=True),
        (result, pull_back(v[0]), pull_back(v[1]), aux),
    )


@program((3,), (2,))
def what_is_unused_has_a_derivative_of_zero(t, x, y):
    def function(x, y):
        with t.no_grad():
            constant = x * x
        return (x * constant).sum()

    return t.func.grad(function, (0, 1))(x, y), t.func.jvp(lambda x: y * 2, (x,), (x,))


@program((3,), (3,))
def results_have_a_history_only_if_it_is_of_use(t, x, w):
    def flags(x, w):
        function = lambda x: (x * w).sin().sum()  # noqa: E731
        ways = t.func.grad, t.func.jacrev, t.func.jacfwd, t.func.hessian
        return [way(function)(x).requires_grad for way in ways]

    plain, tracked = flags(x, w), flags(x, w.clone().requires_grad_())
    with t.no_grad():
        return plain, tracked, t.func.grad(lambda x: x.sin().sum())(x.requires_grad_())


@program((3,), (3,))
def a_tangent_follows_writes_to_values_that_backward_would_need(t, x, v):
    def function(x):
        y = x.exp()
        view = y[1:]
        y.mul_(y.flip(0))
        y[0] = 3
        return y, view.sin_()

    return t.func.jvp(function, (x,), (v,))


@program((3,), (3,))
def tangents_go_where_gradients_do_not(t, x, w):
    def function(x):
        with t.no_grad():
            square = (x * x * w)[1:]
            assert not t.is_grad_enabled()
        pulled = t.func.vjp(t.sin, x)[1](x, create_graph=False)[0]
        return square * x[1:], pulled, x.sort()

    w.requires_grad_()
    results, tangents = t.func.jvp(function, (x,), (x,))
    return results[:2], tangents[:2], tangents[2][0], results[2][1]


@program((2, 3, 4), (3,))
def a_batched_number_is_an_index(t, x, table):
    def function(x, i):
        written = x.clone()
        written[i] = 0
        return x[i], table[i], x[:, i], x[i, i - 1], x[0][x[0].argmax()], written

    return t.vmap(function)(x, t.tensor([2, -1], device=x.device))


@program((4, 2, 4, 4))
def per_sample_gradients_of_a_network(t, x):
    model = network(t, x)
    labels = t.tensor([0, 2, 1, 2], device=x.device)

    def of_example(parameters, x, label):
        logits = t.func.functional_call(model, parameters, x[None])
        return t.nn.functional.cross_entropy(logits, label[None])

    parameters = {name: p.detach() for name, p in model.named_parameters()}
    return list(t.vmap(t.func.grad(of_example), (None, 0, 0))(parameters, x, labels).values())


@program((4, 2, 4, 4))
def an_ensemble_trains(t, x):
    models = [network(t, x), network(t, x)]
    models[1][0].weight.data.neg_()
    state = t.func.stack_module_state(models)
    logits = t.vmap(lambda *state: t.func.functional_call(models[0], state, x))(*state)
    logits.square().sum().backward()
    return logits, [p.grad for p in state[0].values()]


@program((2, 4, 3))
def batched_running_statistics_move(t, x):
    mean, variance = x.new_zeros(2, 3), x.new_ones(2, 3)
    y = t.vmap(lambda *given: t.nn.functional.batch_norm(*given, training=True))(x, mean, variance)
    return y, mean, variance


@program((2, 3), (3,))
def custom_functions_compose(t, x, v):
    class Cube(t.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x**3)
        backward = staticmethod(lambda ctx, grad: 3 * ctx.saved_tensors[0] ** 2 * grad)
        jvp = staticmethod(lambda ctx, tangent: 7 * ctx.saved_tensors[0] * tangent)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(output)

    gradients = t.vmap(t.func.grad(lambda x: Cube.apply(x).sum()))(x)
    return gradients, t.vmap(lambda x: t.func.jvp(Cube.apply, (x,), (v,)))(x)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("function", "shapes"), PROGRAMS)
def test_the_program_gives_what_pytorch_does(function, shapes, backend):
    torch.manual_seed(0)
    operands = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    ours = function(tenon, *(to_tenon(x, backend) for x in operands))
    compare("result", ours, function(torch, *operands), tolerances())


@pytest.mark.parametrize("inside", [False, True])
def test_autocast_holds_on_either_side_of_vmap(inside):
    def run(t, x, w):
        def function(w, x):
            with t.autocast("cpu", t.bfloat16, enabled=True) if inside else t.enable_grad():
                y = x[None] @ w
            return y.float().sum(), y

        with t.autocast("cpu", t.bfloat16, enabled=not inside):
            return t.vmap(t.func.grad(function, has_aux=True), (None, 0))(w, x)

    x, w = torch.randint(-3, 4, (4, 3)) + 1 / 512, torch.randint(-3, 4, (3, 2)).float()
    expected = run(torch, x, w)
    assert expected[1].dtype == torch.bfloat16
    compare("result", run(tenon, to_tenon(x, "cpu"), to_tenon(w, "cpu")), expected, tolerances())
