"""Functions of sparse tensors. Their gradients by a sparse operand are at its entries alone."""

from collections.abc import Sequence

from tenon import _C, _overriding, _types
from tenon._tensor import Tensor

__all__ = ["addmm", "mm", "sum"]

addmm = _C.addmm
mm = _C.sparse_mm


@_overriding.overridable
def sum(
    input: Tensor, dim: int | Sequence[int] | None = None, dtype: _types.dtype | None = None
) -> Tensor:
    """The sum over `dim`, or over all. It is sparse if a sparse dimension remains."""
    return _C.sum(input, dim, dtype=dtype)
