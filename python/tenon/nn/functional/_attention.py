"""Attention."""

from tenon import _C, Tensor
from tenon._overriding import overridable

__all__ = ["multi_head_attention_forward", "scaled_dot_product_attention"]

scaled_dot_product_attention = _C.scaled_dot_product_attention


@overridable
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What nn.MultiheadAttention computes, on [length, batch, features] or without a batch."""
    name = "multi_head_attention_forward"
    if query.shape[-1:] != (embed_dim_to_check,):
        raise RuntimeError(
            f"{name}: expected a query of {embed_dim_to_check} features, not {list(query.shape)}"
        )
    apart = (q_proj_weight, k_proj_weight, v_proj_weight)
    if any(weight is None for weight in (apart if use_separate_proj_weight else [in_proj_weight])):
        needed = "q_, k_ and v_proj_weight" if use_separate_proj_weight else "in_proj_weight"
        raise RuntimeError(f"{name}: needs {needed}")
    if (bias_k is None) != (bias_v is None):
        raise RuntimeError(f"{name}: needs both bias_k and bias_v, or neither")
    projections = (None if use_separate_proj_weight else in_proj_weight, *apart, in_proj_bias)
    flags = (add_zero_attn, False, need_weights, average_attn_weights, is_causal)
    return _C._multi_head_attention(
        (query, key, value),
        (*projections, bias_k, bias_v, out_proj_weight, out_proj_bias, static_k, static_v),
        (key_padding_mask, attn_mask),
        num_heads,
        dropout_p if training else 0,
        [bool(flag) for flag in flags],
    )
