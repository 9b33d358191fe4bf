"""Dropout."""

from tenon.nn import functional as F
from tenon.nn._layers.base import RandomLayer, applies, settings_text

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


@applies()
class _Dropout(RandomLayer):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"{type(self).__name__}: {self.p} is no probability")

    def extra_repr(self) -> str:
        return settings_text(self, "p", "inplace")


@applies(F.dropout)
class Dropout(_Dropout):
    pass


@applies(F.dropout1d)
class Dropout1d(_Dropout):
    pass


@applies(F.dropout2d)
class Dropout2d(_Dropout):
    pass


@applies(F.dropout3d)
class Dropout3d(_Dropout):
    pass


@applies(F.alpha_dropout)
class AlphaDropout(_Dropout):
    pass


@applies(F.feature_alpha_dropout)
class FeatureAlphaDropout(_Dropout):
    pass
