"""Custom functions, hooks and backward passes. A test with `library` holds for PyTorch too."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tenon

both = pytest.mark.parametrize("library", [tenon, torch])


def leaf(library, *values):
    return library.tensor(values, dtype=library.float64, requires_grad=True)


def function(library, forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type("Custom", (library.autograd.Function,), members).apply


def saving_product(library):
    """x * exp(x), and exp(x): it saves an input and an output."""

    def forward(ctx, x):
        power = x.exp()
        ctx.save_for_backward(x, None, power)
        return x * power, "text", power

    def backward(ctx, grad, text, grad_power):
        x, nothing, power = ctx.saved_tensors
        assert text is None and nothing is None
        return (grad * (1 + x) + grad_power) * power

    return function(library, forward, backward)


@both
def test_saved_inputs_and_outputs_give_higher_orders(library):
    x = leaf(library, 0.0)
    y, text, _ = saving_product(library)(x)
    assert (text, y.grad_fn.name()) == ("text", "CustomBackward")
    for order in (1, 2, 3, 4):
        (y,) = library.autograd.grad(y, x, create_graph=True)
        assert y.item() == order


@both
def test_saved_tensors_are_checked_and_freed(library):
    y, _, power = saving_product(library)(leaf(library, 1.0))
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    y, _, power = saving_product(library)(leaf(library, 1.0))
    power.add_(1)
    with pytest.raises(RuntimeError, match=r"in ?place"):
        y.backward()


@both
def test_setup_context_and_needs_input_grad(library):
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[2]

    def backward(ctx, grad):
        assert ctx.needs_input_grad == (False, True, False)
        return None, grad * ctx.factor, None

    apply = function(
        library, lambda a, b, factor=3: a + b * factor, backward, setup_context=setup_context
    )
    b = leaf(library, 1.0)
    apply(library.zeros(4), b).sum().backward()
    assert b.grad.tolist() == [12]
    with library.no_grad():
        assert not apply(library.zeros(4), b).requires_grad


@both
@pytest.mark.parametrize("materializes", [False, True])
def test_outputs_without_a_gradient(library, materializes):
    seen = []

    def forward(ctx, x):
        constant = x * 0
        ctx.mark_non_differentiable(constant)
        ctx.set_materialize_grads(materializes)
        return x * 2, x * 3, constant, x.long()

    def backward(ctx, *grads):
        seen.extend(grad if grad is None else grad.tolist() for grad in grads)
        return grads[0] * 2

    outputs = function(library, forward, backward)(leaf(library, 1.0))
    assert [output.requires_grad for output in outputs] == [True, True, False, False]
    outputs[0].backward()
    assert seen == [[1], *[[0] if materializes else None] * 3]


@both
def test_a_dirty_input_gets_a_new_history_also_through_a_view(library):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        x.detach().numpy()[...] *= 5
        return x

    apply = function(library, forward, lambda ctx, grad: grad * 5)
    x = leaf(library, 1.0, 2.0)
    whole = x * 1
    stale = whole.sin()
    assert apply(whole) is whole
    apply(whole[1:])
    whole.sum().backward(retain_graph=True)
    assert (whole.tolist(), x.grad.tolist()) == ([5, 50], [5, 25])
    with pytest.raises(RuntimeError, match=r"in ?place"):
        stale.sum().backward()
    with pytest.raises(RuntimeError, match="leaf"):
        apply(x)


@both
def test_an_input_that_is_returned_keeps_its_own_history(library):
    x = leaf(library, 1.0)
    middle = x * 2
    reversed_ = function(library, lambda ctx, x: x, lambda ctx, grad: -3 * grad)(middle)
    (reversed_ + middle).backward()
    assert x.grad.item() == -4
    with pytest.raises(RuntimeError, match="view"):
        reversed_.mul_(2)


@both
@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, grad: (grad, grad), RuntimeError),
        (lambda ctx, grad: grad[:1], RuntimeError),
        (lambda ctx, grad: 1.0, RuntimeError),
        (lambda ctx, grad: {}["key"], KeyError),
    ],
)
def test_a_bad_backward_raises(library, backward, error):
    with pytest.raises(error):
        function(library, lambda ctx, x: x * 2, backward)(leaf(library, 1.0, 2.0)).sum().backward()


@both
def test_a_backward_can_run_a_backward_pass(library):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    def backward(ctx, grad):
        with library.enable_grad():
            (x,) = ctx.saved_tensors
            return library.autograd.grad(x**3, x, grad)

    x = leaf(library, 2.0)
    function(library, forward, backward)(x).backward()
    assert x.grad.item() == 12


@both
def test_once_differentiable_refuses_a_second_order(library):
    backward = library.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    x = leaf(library, 3.0)
    y = function(library, lambda ctx, x: x * 2, backward)(x) ** 2
    (first,) = library.autograd.grad(y, x, create_graph=True)
    assert first.item() == 24
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.backward()


def test_a_context_goes_with_its_graph_without_the_collector():
    contexts = []

    def forward(ctx, x):
        contexts.append(weakref.ref(ctx))
        y = x.exp()
        ctx.save_for_backward(x, y)
        return y

    gc.disable()
    try:
        y = function(tenon, forward, lambda ctx, g: g * ctx.saved_tensors[1])(leaf(tenon, 1.0))
        y.backward(retain_graph=True)
        assert contexts[0]() is not None
        del y
        assert contexts[0]() is None
    finally:
        gc.enable()


def test_threads_can_share_a_graph():
    x = leaf(tenon, 0.0)
    y = tenon.utils.checkpoint.checkpoint(saving_product(tenon), x * 1, preserve_rng_state=False)[0]
    y.register_hook(lambda grad: grad * 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: y.backward(retain_graph=True), range(200)))
    assert x.grad.item() == 400


@both
def test_hooks_see_the_whole_gradient_in_order_until_they_are_removed(library):
    x = leaf(library, 1.0)
    y = x * 2
    y.retain_grad()
    seen = []
    y.register_hook(lambda grad: grad + 1)
    handle = y.register_hook(lambda grad: grad * 10)
    x.register_hook(lambda grad: seen.append(grad.item()))
    loss = y + y * 3
    loss.backward(retain_graph=True)
    assert (y.grad.item(), x.grad.item()) == (50, 100)
    handle.remove()
    assert [library.autograd.grad(loss, by, retain_graph=True)[0].item() for by in (y, x)] == [
        5,
        10,
    ]
    assert seen == [100, 10]


@both
def test_a_hook_stays_with_the_value_that_it_was_registered_on(library):
    y = leaf(library, 1.0) * 1
    seen = []
    y.register_hook(lambda grad: seen.append(("before", grad.item())))
    y.mul_(7).register_hook(lambda grad: seen.append(("after", grad.item())))
    y.backward()
    assert seen == [("after", 1), ("before", 7)]


@both
def test_bad_hooks_are_errors(library):
    with pytest.raises(RuntimeError, match="require grad"):
        library.ones(1).register_hook(print)
    x = leaf(library, 1.0, 2.0)
    x.register_hook(lambda grad: grad[:1])
    with pytest.raises(RuntimeError, match="hook"):
        x.sum().backward()


@both
def test_backward_with_inputs_fills_only_those(library):
    x, w, unused = (leaf(library, value) for value in (2.0, 3.0, 4.0))
    middle = x * w
    (middle * 5).backward(inputs=[w, middle, w, unused], retain_graph=True)
    library.autograd.backward([middle], [library.ones_like(x)], inputs=w)
    assert (x.grad, unused.grad, w.grad.item()) == (None, None, 12)
    assert middle.grad is not None
    with pytest.raises(RuntimeError, match="empty"):
        (x * 2).backward(inputs=[])


@both
def test_unused_inputs_of_grad(library):
    x, unused = leaf(library, 2.0), leaf(library, 3.0)
    with pytest.raises(RuntimeError, match="allow_unused"):
        library.autograd.grad(x * x, [x, unused])
    assert library.autograd.grad(x * x, [x, unused], allow_unused=True)[1] is None
    assert library.autograd.grad(x * x, [x, unused], materialize_grads=True)[1].tolist() == [0]


def test_the_graph_can_be_walked_by_name():
    x = leaf(tenon, 2.0)
    inner = x.log_softmax(0)
    y = inner * x
    assert x.grad_fn is None
    assert y.grad_fn.name() == "MulBackward"
    (left, _), (right, _) = y.grad_fn.next_functions
    assert (left.name(), right.name()) == ("LogSoftmaxBackward", "AccumulateGrad")
    assert left == inner.grad_fn and len({left, right, inner.grad_fn}) == 2


def test_the_deterministic_mode_can_be_switched():
    def mode():
        warns = tenon.is_deterministic_algorithms_warn_only_enabled()
        return tenon.are_deterministic_algorithms_enabled(), warns

    tenon.use_deterministic_algorithms(True, warn_only=True)
    switched = mode()
    tenon.use_deterministic_algorithms(False)
    assert (switched, mode()) == ((True, True), (False, False))
