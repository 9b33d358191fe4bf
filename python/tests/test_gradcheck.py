"""gradcheck and gradgradcheck."""

import math

import pytest

import tenon
from tenon.autograd import GradcheckError, gradcheck, gradgradcheck


def variable(*shape):
    values = tenon.arange(math.prod(shape), dtype=tenon.float64) / 5 + 0.3
    return values.reshape(shape).requires_grad_()


def square_with(derivative):
    class Square(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return derivative(*ctx.saved_tensors, grad)

    return Square.apply


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_right_gradients_pass_and_the_inputs_are_restored(check):
    a, b, unused = variable(3, 2).t(), variable(3).exp(), variable(1)
    before = a.tolist()

    def function(x, y, factor, _):
        return (x @ y).sin() * factor, x.argmax(), None, x, y[:0]

    assert check(function, (a, b, 2.5, unused))
    assert check(square_with(lambda x, grad: 2 * x * grad), b)
    assert a.tolist() == before
    b.sum().backward()


def test_a_parameter_can_be_reached_through_a_closure():
    w = variable(2)
    assert gradcheck(lambda _: w.exp(), [w])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (square_with(lambda x, grad: 2.01 * x * grad), "Jacobian mismatch"),
        (
            square_with(lambda x, grad: 2 * x * grad.flip(0)),
            r"output 0 at \[0\] .* input 0 at \[0\]",
        ),
        (square_with(lambda x, grad: grad * math.nan), "backward gives -?nan"),
        (square_with(lambda x, grad: None), "backward gives 0"),
        (square_with(lambda x, grad: (2 * x + 1e-9 * tenon.rand_like(x)) * grad), "nondet_tol"),
        (lambda x: square_with(lambda y, grad: 2 * y)(x.sum()), "not multiplied"),
        (lambda x: x.detach() * 2, "backward gives 0"),
    ],
)
def test_a_wrong_gradient_fails(function, message):
    with pytest.raises(GradcheckError, match=message):
        gradcheck(function, variable(2))
    assert not gradcheck(function, variable(2), raise_exception=False)


@pytest.mark.parametrize(
    "derivative",
    [
        lambda x, grad: 2 * x.detach() * grad,
        lambda x, grad: 2 * x * grad.detach(),
        lambda x, grad: (2 * x * grad).detach(),
    ],
)
def test_a_wrong_second_derivative_fails_only_gradgradcheck(derivative):
    def function(x, y):
        return square_with(derivative)(x), y.exp()

    assert gradcheck(function, (variable(2), variable(2)))
    with pytest.raises(GradcheckError, match="gradgradcheck: Jacobian mismatch"):
        gradgradcheck(function, (variable(2), variable(2)))


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
@pytest.mark.parametrize("strides", [(0, 1), (1, 1), (2, 1)])
def test_an_input_that_overlaps_itself_is_refused_by_name(check, strides):
    overlapping = variable(6).as_strided((2, 3), strides)
    with pytest.raises(RuntimeError, match=f"{check.__name__}: input 1 overlaps itself"):
        check(tenon.mul, (variable(3), overlapping), raise_exception=False)
    assert check(tenon.mul, (variable(3), overlapping.detach()))


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_stride_zero_on_a_dimension_of_size_one_is_accepted(check):
    x = variable(3).detach().as_strided((1, 3), (0, 1)).requires_grad_()
    assert x.stride() == (0, 1)
    assert check(tenon.sin, x)


def test_something_has_to_require_grad():
    with pytest.raises(ValueError, match="no input requires grad"):
        gradcheck(tenon.sin, tenon.ones(2, dtype=tenon.float64))
