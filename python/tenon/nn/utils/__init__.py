"""Per-sample gradients, packed sequences, and clipping, which skips absent gradients."""

from collections.abc import Iterable

from tenon import _C, Tensor, _overriding
from tenon.nn.utils import rnn as rnn
from tenon.nn.utils._per_sample import call_for_per_sample_grads, register_per_sample_rule

__all__ = [
    "call_for_per_sample_grads",
    "clip_grad_norm_",
    "clip_grad_value_",
    "register_per_sample_rule",
]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


@_overriding.overridable
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients in place so that their norm, as one vector, is at most `max_norm`.

    Returns the norm that they had. If that is NaN or infinite, `error_if_nonfinite` raises
    RuntimeError before anything changes. `foreach` has no effect.
    """
    return _C._clip_grad_norm(
        _listed(parameters), float(max_norm), float(norm_type), error_if_nonfinite
    )


@_overriding.overridable
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps the gradients in place to [-clip_value, clip_value]. `foreach` has no effect."""
    _C._clip_grad_value(_listed(parameters), float(clip_value))
