"""Tables of vectors."""

from typing import Any, Self

from tenon import Tensor
from tenon.nn import functional as F
from tenon.nn import init
from tenon.nn._layers.base import Device, DType, new_parameter, settings_text
from tenon.nn._module import Module
from tenon.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    def _make_table(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        given: Tensor | None,
        freeze: bool,
        device: Device,
        dtype: DType,
    ) -> None:
        rows, self.embedding_dim = shape
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise ValueError(f"padding_idx {padding_idx} is out of range for {rows} embeddings")
        if given is not None and given.shape != shape:
            raise ValueError(f"the weight has the shape {list(given.shape)}, not {list(shape)}")
        self.num_embeddings = rows
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        if given is None:
            self.weight = new_parameter(shape, device, dtype).requires_grad_(not freeze)
            self.reset_parameters()
        else:
            self.weight = Parameter(given, not freeze)

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """A layer over the given table. Other arguments are those after `embedding_dim`."""
        if embeddings.dim() != 2:
            raise ValueError(f"from_pretrained: needs a matrix, not {list(embeddings.shape)}")
        make: Any = cls
        made: Self = make(*embeddings.shape, *args, _weight=embeddings, **kwargs)
        return made.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def extra_repr(self) -> str:
        changed = settings_text(self, padding_idx=None, max_norm=None, scale_grad_by_freq=False)
        return f"{self.num_embeddings}, {self.embedding_dim}, {changed}".removesuffix(", ")


class Embedding(_Table):
    """A table of vectors, looked up by index. Its gradient is dense, so `sparse` warns."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        shape = (num_embeddings, embedding_dim)
        self._make_table(shape, padding_idx, _weight, _freeze, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of each bag of embeddings."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode, self.include_last_offset = mode, include_last_offset
        shape = (num_embeddings, embedding_dim)
        self._make_table(shape, padding_idx, _weight, False, device, dtype)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
