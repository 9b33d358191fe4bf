"""Multi-head attention."""

from typing import Any

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.nn import init
from tenon.nn._layers.base import Device, DType, new_parameter
from tenon.nn._layers.linear import Linear
from tenon.nn._module import Module

__all__ = ["MultiheadAttention"]

# So that a subclass of Tensor comes through these layers as through any other.
_multi_head_attention = overridable(_C._multi_head_attention)


class MultiheadAttention(Module):
    """Attention in several heads, between projections."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: {embed_dim} features do not form {num_heads} heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def parameter(wanted: bool, *shape: int) -> Any:
            return new_parameter(shape, device, dtype, wanted)

        packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _projections(self) -> tuple[Tensor | None, ...]:
        return self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight

    def _reset_parameters(self) -> None:
        for fill, tensors in (
            (init.xavier_uniform_, self._projections()),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for tensor in tensors:
                if tensor is not None:
                    fill(tensor)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and with `need_weights` the probabilities.

        A bool mask is true where attention is forbidden, and any other is added to the scores.
        `is_causal` stands for the causal `attn_mask` if none is given.
        """
        biases = (self.in_proj_bias, self.bias_k, self.bias_v)
        flags = (
            self.add_zero_attn,
            self.batch_first,
            need_weights,
            average_attn_weights,
            is_causal,
        )
        return _multi_head_attention(
            (query, key, value),
            (*self._projections(), *biases, self.out_proj.weight, self.out_proj.bias, None, None),
            (key_padding_mask, attn_mask),
            self.num_heads,
            self.dropout if self.training else 0,
            [bool(flag) for flag in flags],
        )
