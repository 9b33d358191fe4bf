"""Losses and distances."""

from dataclasses import KW_ONLY
from typing import Any

from tenon import Tensor
from tenon.nn import functional as F
from tenon.nn._layers.base import FunctionLayer, applies

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PairwiseDistance",
    "PoissonNLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
]


class _Comparison(FunctionLayer):
    """Takes the tensors that its function does. Its weights are buffers."""

    def __post_init__(self) -> None:
        for name in ("weight", "pos_weight"):
            if name in vars(self):
                self.register_buffer(name, vars(self).pop(name))

    def forward(self, *tensors: Any, **named: Any) -> Any:
        return self._call(*tensors, **named)


@applies(F.l1_loss)
class L1Loss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.mse_loss)
class MSELoss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.smooth_l1_loss)
class SmoothL1Loss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    beta: float = 1.0


@applies(F.huber_loss)
class HuberLoss(_Comparison):
    reduction: str = "mean"
    delta: float = 1.0


@applies(F.nll_loss)
class NLLLoss(_Comparison):
    weight: Tensor | None = None
    size_average: bool | None = None
    ignore_index: int = -100
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.cross_entropy)
class CrossEntropyLoss(_Comparison):
    weight: Tensor | None = None
    size_average: bool | None = None
    ignore_index: int = -100
    reduce: bool | None = None
    reduction: str = "mean"
    label_smoothing: float = 0.0


@applies(F.binary_cross_entropy)
class BCELoss(_Comparison):
    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.binary_cross_entropy_with_logits)
class BCEWithLogitsLoss(_Comparison):
    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    pos_weight: Tensor | None = None


@applies(F.kl_div)
class KLDivLoss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    log_target: bool = False


@applies(F.poisson_nll_loss)
class PoissonNLLLoss(_Comparison):
    log_input: bool = True
    full: bool = False
    size_average: bool | None = None
    eps: float = 1e-8
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.gaussian_nll_loss)
class GaussianNLLLoss(_Comparison):
    _: KW_ONLY
    full: bool = False
    eps: float = 1e-6
    reduction: str = "mean"


@applies(F.soft_margin_loss)
class SoftMarginLoss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.multilabel_soft_margin_loss)
class MultiLabelSoftMarginLoss(_Comparison):
    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.multi_margin_loss)
class MultiMarginLoss(_Comparison):
    p: int = 1
    margin: float = 1.0
    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.multilabel_margin_loss)
class MultiLabelMarginLoss(_Comparison):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.hinge_embedding_loss)
class HingeEmbeddingLoss(_Comparison):
    margin: float = 1.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.ctc_loss)
class CTCLoss(_Comparison):
    blank: int = 0
    reduction: str = "mean"
    zero_infinity: bool = False


@applies(F.margin_ranking_loss)
class MarginRankingLoss(_Comparison):
    margin: float = 0.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.cosine_embedding_loss)
class CosineEmbeddingLoss(_Comparison):
    margin: float = 0.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.triplet_margin_loss)
class TripletMarginLoss(_Comparison):
    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


@applies(F.cosine_similarity)
class CosineSimilarity(_Comparison):
    dim: int = 1
    eps: float = 1e-8


@applies(F.pairwise_distance)
class PairwiseDistance(_Comparison):
    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False
