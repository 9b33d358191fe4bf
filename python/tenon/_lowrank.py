"""A few singular values or eigenvalues of a large matrix: dense, a batch, or sparse."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tenon import _C
from tenon._overriding import overridable
from tenon._tensor import Tensor

__all__ = ["get_approximate_basis", "lobpcg", "pca_lowrank", "svd_lowrank"]


@overridable
def get_approximate_basis(
    A: Tensor, q: int, niter: int | None = 2, M: Tensor | None = None
) -> Tensor:
    """`q` orthonormal columns Q for which Q @ Q.mT @ (A - M) is near A - M.

    This is algorithm 4.4 of Halko, Martinsson and Tropp (2009), with `niter` subspace iterations.
    """
    return _C._get_approximate_basis(A, q, 2 if niter is None else niter, M)


@overridable
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V, with `q` columns, for which U @ diag(S) @ V.mT is near A - M.

    This is their algorithm 5.1. Take `q` a little above the rank that you want.
    """
    return _C._svd_lowrank(A, 6 if q is None else q, 2 if niter is None else niter, M)


@overridable
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """svd_lowrank of A less the mean of its rows, if `center`. A sparse A stays sparse."""
    return _C._pca_lowrank(A, q, center, niter)


@overridable
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | Callable[[Tensor], Tensor] | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[[Any], object] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest eigenvalues of A x = e B x, and their vectors as columns.

    A is symmetric, and B positive definite. `n` vectors are iterated, from the columns of `X`.
    `iK` is a preconditioner: a matrix, or a function of columns. `method` is "ortho" or "basic".
    It raises LinAlgError unless the relative residuals fall below `tol` in `niter` steps.

    `tracker(state)` sees each step's `E`, `X`, `ivars["istep"]`, `ivars["converged_count"]` and
    `tvars["rerr"]`. Setting `bvars["force_stop"]` makes that state the result.
    """

    def track(step: int, converged: int, values: Tensor, vectors: Tensor, errors: Tensor) -> bool:
        state = SimpleNamespace(E=values, X=vectors, bvars={}, tvars={"rerr": errors})
        state.ivars = {"istep": step, "converged_count": converged}
        if tracker is not None:
            tracker(state)
        return bool(state.bvars.get("force_stop"))

    if k is None:
        k = 1 if X is None else X.shape[-1]
    limit = 1000 if niter is None else niter
    options = limit, tol, largest is None or largest, "ortho" if method is None else method
    return _C._lobpcg(A, k, B, X, n, iK, *options, None if tracker is None else track)
