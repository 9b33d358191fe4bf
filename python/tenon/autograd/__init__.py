"""Backward passes, functions with a backward of their own, and checks of gradients."""

from collections.abc import Iterable, Mapping

from tenon import _C, Tensor, _notices, _overriding, zeros_like
from tenon._modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from tenon.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from tenon.autograd.function import Function

__all__ = [
    "Function",
    "GradcheckError",
    "backward",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]


def _listed(tensors: Tensor | Iterable[Tensor | None] | None) -> list[Tensor | None]:
    if tensors is None:
        return []
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


@_overriding.overridable
def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | Mapping[str, Tensor] | None = None,
) -> None:
    """Adds the gradients of `tensors` to the grad of the leaves below them, or only of `inputs`.

    `grad_tensors` weights them, and may hold None for a tensor of one element. The graph frees what
    it saved unless `retain_graph`, which defaults to `create_graph`.
    """
    _C._backward(_listed(tensors), _listed(grad_tensors), retain_graph, create_graph, inputs)


@_overriding.overridable
def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Returns the gradients of `outputs` by `inputs`, and changes no grad.

    An input that the outputs do not depend on is an error. With `allow_unused` it gets None, and
    with `materialize_grads` zeros. `only_inputs=False` only warns, as in PyTorch.
    """
    if not only_inputs:
        _notices.warn("grad: only_inputs=False has no effect. Use backward() to fill in grads.")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads needs allow_unused")
    variables = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    gradients = _C._grad(
        _listed(outputs),
        variables,
        _listed(grad_outputs),
        retain_graph,
        create_graph,
        bool(allow_unused or materialize_grads),
    )
    if materialize_grads:
        return tuple(
            zeros_like(variable, requires_grad=create_graph) if gradient is None else gradient
            for variable, gradient in zip(variables, gradients, strict=True)
        )
    return tuple(gradients)
