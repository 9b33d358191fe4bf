"""What the transforms refuse, and what PyTorch's cannot check. See also parity/test_func.py."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import python, run

import tenon
from tenon import func, nn, vmap
from tenon.nn import functional as F
from tenon.utils.checkpoint import checkpoint

X = tenon.arange(6.0).view(2, 3)


def same(x):
    return x


def refuses(text, error=ValueError):
    return pytest.raises(error, match=re.escape(text))


@pytest.mark.parametrize(
    ("options", "arguments", "text"),
    [
        ({}, (), "nothing to map over"),
        ({"in_dims": None}, (X,), "nothing to map over"),
        ({}, (X, 3), "in_dims gives args[1] the dimension 0, but it is int"),
        ({}, ({"a": [X, None]},), "args[0]['a'][1] the dimension 0, but it is NoneType"),
        ({"in_dims": 2}, (X,), "args[0] the dimension 2, which its shape [2, 3] does not have"),
        ({"in_dims": -3}, (X,), "args[0] the dimension -3"),
        ({}, (X[0, 0],), "args[0] the dimension 0, which its shape [] does not have"),
        ({"in_dims": (0, 1)}, (X, X), "args[0] has 2 examples in dimension 0, and args[1] has 3"),
        ({"in_dims": "0"}, (X,), "in_dims is '0'"),
        ({"in_dims": (0, [True])}, (X,), "in_dims[1][0] is True"),
        ({"in_dims": {"a": 0}}, (X,), "in_dims is a dict"),
        ({"in_dims": (0, 0)}, (X,), "does not match the structure of args, (*,)"),
        ({"in_dims": ({"a": 0},)}, ({"b": X},), "structure of args, ({'b': *},)"),
        ({"out_dims": 0.0}, (X,), "out_dims is 0.0"),
        ({"out_dims": (0, 0)}, (X,), "does not match the structure of result"),
        ({"out_dims": None}, (X,), "gives result[0] no dimension, but it depends on the example"),
        ({"in_dims": (0, None)}, (X, "text"), "result[1] the dimension 0, but it is str"),
        ({"randomness": "some"}, (X,), "randomness is 'some'"),
        ({"chunk_size": 0}, (X,), "chunk_size is 0"),
    ],
)
def test_a_wrong_call_of_vmap_names_the_argument(options, arguments, text):
    with refuses(text):
        vmap(lambda *given: given, **options)(*arguments)


def test_an_out_dim_must_fit_the_result():
    with refuses("gives result, of the shape [3], the dimension 2; expected -2 to 1", IndexError):
        vmap(same, out_dims=2)(X)


@pytest.mark.parametrize(
    "write",
    [
        lambda y, x: y.add_(x),
        lambda y, x: y.copy_(x),
        lambda y, x: y.__setitem__(0, x[0]),
        lambda y, x: y.__setitem__(x.long() % 3, 1.0),
        lambda y, x: tenon.cumsum(x, 0, out=y),
        lambda y, x: y.addmv_(x.expand(3, 3), x),
        lambda y, x: y.uniform_(),
    ],
)
def test_a_batched_value_cannot_be_written_into_an_unbatched_tensor(write):
    y = tenon.zeros(3)
    with refuses("that is not batched", RuntimeError):
        vmap(lambda x: write(y, x), randomness="different")(X)
    assert y.tolist() == [0, 0, 0]


def test_a_tensor_of_the_outer_vmap_cannot_take_a_value_of_the_inner():
    with refuses("add cannot write its batched input `b`", RuntimeError):
        vmap(lambda x: vmap(x.clone().add_)(X))(X)


@pytest.mark.parametrize("read", ["item", "tolist", "numpy", "data_ptr", "__bool__", "__dlpack__"])
def test_a_batched_value_never_reaches_the_host(read):
    with refuses("vmap cannot hand a batched tensor's values to the host", Exception):
        vmap(lambda x: getattr(x[0], read)())(X)


def test_a_batched_tensor_cannot_be_saved(tmp_path):
    with refuses("vmap cannot hand", RuntimeError):
        vmap(lambda x: tenon.save({"x": x}, tmp_path / "x"))(X)
    assert not list(tmp_path.iterdir())


def test_a_batched_tensor_prints_all_its_examples():
    texts = []
    vmap(lambda x: (texts.append(repr(x)), x)[1])(X)
    assert texts == [f"BatchedTensor(shape=(3,), examples=\n{X!r})"]


def test_backward_is_refused_inside_vmap():
    w = tenon.ones(3, requires_grad=True)
    with refuses("Use func.grad inside it", RuntimeError):
        vmap(lambda x: (x @ w).backward())(X)
    assert w.grad is None


DRAWS = {
    "rand": lambda x: tenon.rand(64),
    "randn": lambda x: tenon.randn(64),
    "randint": lambda x: tenon.randint(1000, (64,)),
    "randperm": lambda x: tenon.randperm(64),
    "rand_like": lambda x: tenon.rand_like(tenon.ones(64)),
    "normal": lambda x: tenon.normal(0.0, 1.0, (64,)),
    "normal_": lambda x: x.new_empty(64).normal_(),
    "bernoulli": lambda x: tenon.full((64,), 0.5).bernoulli(),
    "multinomial": lambda x: tenon.ones(64).multinomial(32),
    "dropout": lambda x: F.dropout(tenon.ones(64)),
    "alpha_dropout": lambda x: F.alpha_dropout(tenon.ones(64), 0.5, training=True),
    "rrelu": lambda x: F.rrelu(-tenon.ones(64), training=True),
    "gumbel_softmax": lambda x: F.gumbel_softmax(tenon.ones(64)),
}


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("name", DRAWS)
def test_randomness_is_refused_shared_or_drawn_for_each(name, chunk_size):
    def draw(randomness):
        tenon.manual_seed(1)
        return vmap(DRAWS[name], randomness=randomness, chunk_size=chunk_size)(X).tolist()

    with refuses("Set randomness", RuntimeError):
        draw("error")
    tenon.manual_seed(1)
    assert (
        draw("same") == draw("same") == [(tenon.manual_seed(1), DRAWS[name](X[0]).tolist())[1]] * 2
    )
    first, second = draw("different")
    assert first != second


def test_nested_vmaps_each_have_their_own_randomness():
    draws = vmap(vmap(lambda x: tenon.rand(()), randomness="same"), randomness="different")(X)
    assert [len(set(row)) for row in draws.tolist()] == [1, 1]
    assert draws[0, 0] != draws[1, 0]


def test_an_element_promotes_as_it_would_in_a_loop():
    halves, x = tenon.tensor([1, 3], dtype=tenon.bfloat16), tenon.tensor([0.1, 257.0])
    mapped = vmap(lambda x: halves * x)(x)
    assert mapped.dtype == tenon.bfloat16
    assert mapped.tolist() == [(halves * element).tolist() for element in x]


def test_the_examples_of_a_host_element_join_another_device():
    found = vmap(lambda x: tenon.ones(2, device="sim") * x)(tenon.tensor([2.0, 3.0], device="cpu"))
    assert (found.device.type, found.tolist()) == ("sim", [[2, 2], [3, 3]])


def test_a_shared_weight_gets_one_gradient_and_not_one_for_each_example():
    weight, x = tenon.ones(512, 512, requires_grad=True), tenon.ones(64, 512)
    total = vmap(lambda x: F.linear(x, weight))(x).sum()
    tenon.accelerator.reset_peak_memory_stats()
    before = tenon.accelerator.memory_allocated()
    total.backward()
    assert tenon.accelerator.max_memory_allocated() - before < 4 * weight.numel() * 4
    assert weight.grad[0, 0].item() == 64


def test_forward_mode_keeps_no_more_for_a_longer_function():
    def peak(steps):
        def function(x):
            for _ in range(steps):
                x = x.sin() * x
            return x

        x = tenon.ones(4096)
        tenon.accelerator.reset_peak_memory_stats()
        func.jvp(function, (x,), (x,))
        return tenon.accelerator.max_memory_allocated()

    assert peak(100) == peak(3)


def test_transforms_leave_no_memory_behind():
    w = tenon.ones(3, requires_grad=True)
    before = tenon.accelerator.memory_allocated()
    vmap(func.jacfwd(func.hessian(lambda x: (x * w).exp().tanh().sum())))(X)
    assert tenon.accelerator.memory_allocated() == before


def test_transforms_work_in_inference_mode():
    with tenon.inference_mode():
        x = X + 1
        assert vmap(func.grad(lambda x: (x * x).sum()))(x).tolist() == (2 * x).tolist()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: func.grad(same)(X), "gives the shape [2, 3]; expected no dimensions"),
        (lambda: func.grad(lambda x: (x, x))(X), "returns tuple"),
        (lambda: func.grad(lambda x: x.sum(), has_aux=True)(X), "must return (result, aux)"),
        (lambda: func.grad(same)(X.long()), "args[0] is tenon.int64"),
        (lambda: func.grad(same)({"a": 1.0}), "args[0]['a'] is float"),
        (lambda: func.grad(same, 1)(X), "argnums has 1, and there are 1 arguments"),
        (lambda: func.grad(same, (0, -1))(X), "names argument 0 twice"),
        (lambda: func.grad(same, [0])(X), "argnums is [0]"),
        (lambda: func.grad(lambda x: x.mul_(2).sum())(X.clone()), "being differentiated in place"),
        (lambda: func.vjp(same, X)[1](X[0]), "cotangent 0 is [3]"),
        (lambda: func.vjp(same, X)[1]((X,)), "structure of the cotangents is (*,)"),
        (lambda: func.jvp(same, X, X), "primals must be a tuple"),
        (lambda: func.jvp(same, (X,), (X, X)), "structure of the tangents is (*, *)"),
        (lambda: func.jvp(same, (X,), (X[0],)), "tangent 0 is [3]"),
        (lambda: func.jacrev(lambda x: x.argmax())(X), "result is tenon.int64"),
    ],
)
def test_a_wrong_call_of_a_derivative_says_why(call, text):
    with refuses(text, RuntimeError):
        call()


def cube(backward):
    class Cube(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

    Cube.backward = staticmethod(backward)
    return Cube.apply


def test_a_custom_function_gets_its_tangents_from_its_backward():
    function = cube(lambda ctx, grad: 3 * ctx.saved_tensors[0] ** 2 * grad)
    x = X[1]
    assert func.jacfwd(function)(x).tolist() == tenon.diag(3 * x * x).tolist()
    twice = func.jacfwd(func.jacfwd(lambda x: function(x).sum()))(x)
    assert twice.tolist() == tenon.diag(6 * x).tolist()
    assert not twice.requires_grad


def test_a_backward_outside_autograd_gives_no_tangent_of_zero():
    with refuses("backward of Cube cannot be differentiated", RuntimeError):
        func.jvp(cube(lambda ctx, grad: grad.detach()), (X,), (X,))


def test_a_vendors_op_is_looped_over_with_one_warning_until_it_has_a_rule(tmp_path):
    source = """
        import sys
        swiglu, x = tenon.ops.sim.swiglu, tenon.arange(12.0).view(3, 4) / 8
        for _ in range(2):
            assert tenon.equal(tenon.vmap(swiglu, 1)(x.T, beta=2), swiglu(x, beta=2))
        print("with a rule", file=sys.stderr, flush=True)
        swiglu.register_vmap(lambda in_dims, x, beta: print(in_dims, x.shape[0]) or swiglu(x, beta))
        assert tenon.equal(tenon.vmap(swiglu)(x, beta=2), swiglu(x, beta=2))
    """
    done = run(tmp_path, python(source), TENON_BACKEND="sim")
    before, after = done.stderr.split("with a rule")
    assert before.count("vmap calls sim.swiglu once for each example") == 1
    assert (after.strip(), done.stdout) == ("", "(0,) 3\n")


def test_functional_call_keeps_ties_and_restores_the_module():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    weight = model[1].weight = model[0].weight
    three, x = tenon.full((1, 1), 3.0), tenon.ones(1)
    assert func.functional_call(model, {"0.weight": three}, x).item() == 9
    untied = {"0.weight": three, "1.weight": three + 1}
    assert func.functional_call(model, untied, x, tie_weights=False).item() == 12
    with refuses("0.weight and 1.weight are tied"):
        func.functional_call(model, untied, x)
    with refuses("missing ['0.weight', '1.weight'], and unexpected ['bias']", RuntimeError):
        func.functional_call(model, {"bias": three}, x, strict=True)
    with refuses("does not fit a weight", RuntimeError):
        func.functional_call(model, {"0.weight": X}, x)
    assert model[0].weight is model[1].weight is weight


def test_a_checkpoint_around_a_transform_gives_the_same_gradients():
    x = tenon.tensor([1.0, 2.0, 3.0], requires_grad=True)
    checkpoint(vmap(lambda x: (x + 0) ** 2), x).sum().backward()
    assert x.grad.tolist() == [2, 4, 6]
    diagonal = checkpoint(func.jacrev(lambda x: (x + 0) ** 3), x)
    assert tenon.autograd.grad(diagonal.sum(), x)[0].tolist() == [6, 12, 18]


def test_a_checkpoint_inside_vmap_keeps_each_examples_noise():
    x = tenon.ones(2, 4, requires_grad=True)
    noisy = functools.partial(checkpoint, lambda x: (x + tenon.randn_like(x)).exp())
    result = vmap(noisy, randomness="different")(x)
    result.sum().backward()
    assert x.grad.tolist() == result.tolist()


def test_a_checkpoint_inside_functional_call_uses_the_given_parameters():
    model = nn.Linear(1, 1, bias=False)
    model.forward = functools.partial(checkpoint, lambda x: (model.weight * x).exp().sum())
    gradient = func.grad(lambda w: func.functional_call(model, {"weight": w}, tenon.ones(1)))
    assert gradient(tenon.zeros(1, 1)).item() == 1


def test_jacrev_goes_through_a_checkpoint_that_draws():
    function = functools.partial(checkpoint, lambda x: F.dropout(x).square())
    tenon.manual_seed(3)
    kept = function(tenon.ones(16))
    tenon.manual_seed(3)
    assert func.jacrev(function)(tenon.ones(16)).tolist() == tenon.diag(2 * kept).tolist()


def test_a_write_to_one_result_does_not_falsify_the_gradient_of_another():
    x = tenon.ones(2, 2, requires_grad=True)
    whole, part = vmap(lambda x: (y := x * 2, y[0]))(x)
    whole.mul_(3)
    part.sum().backward()
    assert part.tolist() == x.grad[:, 0].tolist()


def test_a_batched_tensor_cannot_be_used_after_its_vmap():
    kept = []
    vmap(lambda x: (kept.append(x), x)[1])(X)
    with refuses("has outlived its vmap", RuntimeError):
        kept[0] + 1


def test_retain_grad_is_refused_inside_vmap():
    with refuses("retain_grad: inside vmap", RuntimeError):
        vmap(lambda x: x.sin().retain_grad())(X.clone().requires_grad_())


def test_a_gradient_on_another_thread_is_still_each_examples_own():
    def elsewhere(x):
        with ThreadPoolExecutor() as pool:
            return pool.submit(func.grad(lambda w: (w * x).sum()), tenon.ones(3)).result()

    assert vmap(elsewhere)(X).tolist() == X.tolist()


def test_chunks_share_the_draws_of_any_generator():
    generator = tenon.Generator().manual_seed(1)
    draw = vmap(lambda x: tenon.rand(8, generator=generator), randomness="same", chunk_size=1)
    first, second = draw(X).tolist()
    assert first == second != draw(X).tolist()[0]


def test_tangents_have_memory_of_their_own():
    v = tenon.ones(3)
    first, second = func.jvp(lambda x: (x + 1, x + 2), (X[0],), (v,))[1]
    first.zero_()
    assert second.tolist() == v.tolist() == [1, 1, 1]


def test_a_tensor_that_jvp_writes_to_has_no_history_afterwards():
    total = tenon.zeros(3)
    func.jvp(lambda x: total.add_(x) * 1, (X[1],), (X[1],))
    assert (total.requires_grad, total.tolist()) == (False, [3, 4, 5])


def test_a_backward_that_clips_gives_the_tangent_of_small_gradients():
    function = cube(lambda ctx, grad: grad.clamp(-0.5, 0.5))
    assert func.jvp(function, (X,), (X,))[1].tolist() == X.tolist()
