"""Dropout of elements and of channels."""

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.nn.functional._arguments import applied

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


@overridable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zeroes each element with probability `p`, and scales up the rest."""
    return applied(_C.dropout, input, inplace, p, training)


@overridable
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """dropout of whole channels of sequences."""
    return applied(_C.dropout1d, input, inplace, p, training)


@overridable
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """dropout of whole channels of images."""
    return applied(_C.dropout2d, input, inplace, p, training)


@overridable
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """dropout of whole channels of volumes."""
    return applied(_C.dropout3d, input, inplace, p, training)


@overridable
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout that goes with selu: it keeps a mean of 0 and a variance of 1."""
    return applied(_C.alpha_dropout, input, inplace, p, training)


@overridable
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """alpha_dropout of whole channels."""
    return applied(_C.feature_alpha_dropout, input, inplace, p, training)
