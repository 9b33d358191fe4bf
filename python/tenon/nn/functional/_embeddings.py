"""Tables that are looked up by index."""

from tenon import _C, Tensor, _notices
from tenon._overriding import overridable

__all__ = ["embedding", "embedding_bag", "one_hot"]

one_hot = _C.one_hot


@overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The gradient is dense, so `sparse` warns."""
    if sparse:
        _notices.warn("embedding: sparse=True has no effect. The gradient is dense.")
    return _C.embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)


@overridable
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag of embeddings. The gradient is always dense."""
    if sparse:
        _notices.warn("embedding_bag: sparse=True has no effect. The gradient is dense.")
    return _C.embedding_bag(
        input,
        weight,
        offsets,
        max_norm,
        norm_type,
        scale_grad_by_freq,
        mode,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    )
