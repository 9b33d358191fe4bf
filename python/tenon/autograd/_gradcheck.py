"""Checks of derivatives against central differences. The defaults suit float64 inputs."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import _C, Tensor
from tenon._C import GradcheckError as GradcheckError


def _tuple_of(values: object) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _tensors_in(values: object) -> list[Tensor | None]:
    return [value if isinstance(value, Tensor) else None for value in _tuple_of(values)]


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Compares the Jacobian of `func(*inputs)` with differences, for all that requires grad.

    A wrong gradient raises GradcheckError, or without `raise_exception` returns False. An input
    that overlaps itself is refused. The whole Jacobian is checked, whatever `fast_mode` says.
    """
    return _C._check_gradients(
        lambda: _tensors_in(func(*_tuple_of(inputs))),
        _tensors_in(inputs),
        None,
        eps,
        atol,
        rtol,
        raise_exception,
        nondet_tol,
    )


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """gradcheck of the gradients of `func`, by its inputs and by `grad_outputs`.

    Those are one for each output that requires grad, and random by default.
    """
    return _C._check_gradients(
        lambda: _tensors_in(func(*_tuple_of(inputs))),
        _tensors_in(inputs),
        [] if grad_outputs is None else _tensors_in(grad_outputs),
        eps,
        atol,
        rtol,
        raise_exception,
        nondet_tol,
    )
