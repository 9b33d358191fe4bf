"""Sparse tensors from Python's data."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon import _C, _types
from tenon._creation import as_tensor
from tenon._overriding import overridable
from tenon._tensor import Tensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _from_parts(
    factory: Callable[..., Tensor],
    indices: Sequence[Any],
    values: Any,
    size: Sequence[int] | None,
    dtype: _types.dtype | None,
    device: _types.DeviceLike,
) -> Tensor:
    stored = as_tensor(values, dtype, device)
    parts = [x if isinstance(x, Tensor) else as_tensor(x, device="cpu") for x in indices]
    return factory(*parts, stored) if size is None else factory(*parts, stored, size)


@overridable
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A COO tensor with values[i] at the coordinates indices[:, i]; or, of a size alone, zeros.

    Duplicates add up. Indices are checked whatever `check_invariants` says, and `is_coalesced`
    coalesces the tensor.
    """
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor: expected indices and values, or only a size")
        made = _C.sparse_coo_tensor(indices if size is None else size, dtype=dtype, device=device)
    else:
        made = _from_parts(_C.sparse_coo_tensor, [indices], values, size, dtype, device)
    made = made.coalesce() if is_coalesced else made
    return made.requires_grad_() if requires_grad else made


@overridable
def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A CSR matrix, whose row i has the entries from crow_indices[i] up to crow_indices[i + 1].

    The columns of each row must rise. Indices are checked whatever `check_invariants` says.
    """
    indices = [crow_indices, col_indices]
    made = _from_parts(_C.sparse_csr_tensor, indices, values, size, dtype, device)
    return made.requires_grad_() if requires_grad else made
