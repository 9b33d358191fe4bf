"""Losses over classes, probabilities and differences."""

from tenon import _C, Tensor, tensor
from tenon._overriding import overridable
from tenon.nn.functional._arguments import Ints, reduction_of

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]

gaussian_nll_loss = _C.gaussian_nll_loss
huber_loss = _C.huber_loss


@overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target's class."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.nll_loss(input, target, weight, reduction, ignore_index)


@overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """nll_loss of log_softmax. The target names classes, or holds their probabilities."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.cross_entropy(input, target, weight, reduction, ignore_index, label_smoothing)


@overridable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities of two classes."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.binary_cross_entropy(input, target, weight, reduction)


@overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """binary_cross_entropy of sigmoid(input), without overflow."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


@overridable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean, over the last dimension, of binary_cross_entropy_with_logits."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.multilabel_soft_margin_loss(input, target, weight, reduction)


@overridable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input). The reduction may also be "batchmean"."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.kl_div(input, target, reduction, log_target)


@overridable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-likelihood of counts under a Poisson rate, or under its logarithm."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.poisson_nll_loss(input, target, log_input, full, eps, reduction)


@overridable
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.mse_loss(input, target, reduction, weight)


@overridable
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.l1_loss(input, target, reduction, weight)


@overridable
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """l1_loss less beta / 2, with its corner replaced by a parabola within `beta` of 0."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C.smooth_l1_loss(input, target, reduction, beta)


@overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Ints,
    target_lengths: Tensor | Ints,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negated log-probability that a sequence spells its target, without repeats and blanks."""

    def as_lengths(given: Tensor | Ints) -> Tensor:
        return given if isinstance(given, Tensor) else tensor(given, device="cpu")

    lengths = as_lengths(input_lengths), as_lengths(target_lengths)
    return _C.ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)
