"""Norms, products, factorisations and linear systems."""

from collections.abc import Sequence

from tenon import _C, Tensor, _overriding, _types
from tenon._errors import LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cross",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "multi_dot",
    "norm",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vecdot",
    "vector_norm",
]

cholesky = _C.linalg_cholesky
cholesky_ex = _C.linalg_cholesky_ex
cross = _C.linalg_cross
diagonal = _C.linalg_diagonal
eigh = _C.linalg_eigh
eigvalsh = _C.linalg_eigvalsh
inv = _C.linalg_inv
matmul = _C.matmul
matrix_power = _C.matrix_power
multi_dot = _C.linalg_multi_dot
qr = _C.linalg_qr
solve = _C.linalg_solve
solve_triangular = _C.linalg_solve_triangular
svd = _C.linalg_svd
svdvals = _C.linalg_svdvals
vecdot = _C.linalg_vecdot
vector_norm = _C.linalg_vector_norm


@_overriding.overridable
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The norm of each matrix in the two dimensions `dim`: "fro", "nuc", or ±1, ±2 or ±inf."""
    return _C.linalg_matrix_norm(input, ord, dim, keepdim, dtype, out=out)


@_overriding.overridable
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """vector_norm over one dimension, and matrix_norm over two. By default, the 2-norm of all."""
    if ord is None:
        return vector_norm(input, 2, dim, keepdim, dtype, out=out)
    dims = tuple(range(input.dim())) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    if len(dims) == 1 and not isinstance(ord, str):
        return vector_norm(input, ord, dims, keepdim, dtype, out=out)
    return matrix_norm(input, ord, dims, keepdim, dtype=dtype, out=out)
