def _get_approximate_basis(A: Tensor, q: int, niter: int, M: Tensor | None, /) -> Tensor: ...
def _svd_lowrank(
    A: Tensor, q: int, niter: int, M: Tensor | None, /
) -> tuple[Tensor, Tensor, Tensor]: ...
def _pca_lowrank(
    A: Tensor, q: int | None, center: bool, niter: int, /
) -> tuple[Tensor, Tensor, Tensor]: ...
def _lobpcg(
    A: Tensor,
    k: int,
    B: Tensor | None,
    X: Tensor | None,
    n: int | None,
    preconditioner: Tensor | Callable[[Tensor], Tensor] | None,
    niter: int,
    tol: float | None,
    largest: bool,
    method: str,
    tracker: Callable[[int, int, Tensor, Tensor, Tensor], bool] | None,
    /,
) -> tuple[Tensor, Tensor]: ...
