"""Low-rank problems on sparse matrices of 100,000 rows, as Tenon, PyTorch and SciPy solve them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
import scipy.sparse
import scipy.sparse.linalg

ROWS, WANTED = 100_000, 10
# From a setting of the effort to the values found.
type Solver = Callable[[Any], Any]


@dataclass(frozen=True)
class Problem:
    name: str
    matrix: Any
    values: Any
    # The most that a value may be off, relative to itself.
    accuracy: float
    # For a library: the name of each way, its solver, and its settings from the cheapest up.
    ways: Callable[[Any, Any], list[tuple[str, Solver, list[Any]]]]


def as_tensor(t: Any, matrix: Any) -> Any:
    parts = matrix.indptr.astype("int64"), matrix.indices.astype("int64"), matrix.data
    return t.sparse_csr_tensor(*map(t.tensor, parts), matrix.shape)


def forms(t: Any, matrix: Any) -> dict[str, Any]:
    csr = as_tensor(t, matrix)
    return {"CSR": csr, "COO": csr.to_sparse()}


TOLERANCES = [10 ** (-n / 2) for n in range(2, 13)]


def singular_ways(t: Any, matrix: Any) -> list[tuple[str, Solver, list[Any]]]:
    def by_scipy(solver: str) -> Solver:
        def solve(tol: float) -> Any:
            return scipy.sparse.linalg.svds(matrix, WANTED, tol=tol, solver=solver, rng=0)[1]

        return solve

    def randomized(a: Any) -> Solver:
        return lambda niter: t.svd_lowrank(a, 16, niter)[1][:WANTED].numpy()

    if t is scipy:
        return [(f"svds, {name}", by_scipy(name), TOLERANCES) for name in ("arpack", "propack")]
    return [(name, randomized(a), list(range(7))) for name, a in forms(t, matrix).items()]


def eigen_ways(t: Any, matrix: Any) -> list[tuple[str, Solver, list[Any]]]:
    start = numpy.random.default_rng(0).normal(size=(ROWS, WANTED))

    def by_scipy(tol: float) -> Any:
        return scipy.sparse.linalg.lobpcg(matrix, start.copy(), tol=tol, maxiter=1000)[0]

    def iterated(a: Any, method: str) -> Solver:
        return lambda tol: t.lobpcg(a, X=t.tensor(start), tol=tol, method=method)[0].numpy()

    def by_lanczos(tol: float) -> Any:
        return scipy.sparse.linalg.eigsh(matrix, WANTED, which="LA", tol=tol, rng=0)[0]

    if t is scipy:
        return [("lobpcg", by_scipy, TOLERANCES)]
    if t is scipy.sparse.linalg:
        return [("eigsh", by_lanczos, TOLERANCES)]
    a = as_tensor(t, matrix)
    return [(method, iterated(a, method), TOLERANCES) for method in ("ortho", "basic")]


def random_entries(columns: int, each_row: int) -> Any:
    random = numpy.random.default_rng(0)
    places = numpy.arange(ROWS).repeat(each_row), random.integers(columns, size=ROWS * each_row)
    return scipy.sparse.csr_array((random.normal(size=ROWS * each_row), places), (ROWS, columns))


def singular() -> Problem:
    """Ten entries in a row, in columns whose weights fall as Zipf's law has it."""
    matrix = (random_entries(20_000, 10) / numpy.arange(1, 20_001)).tocsr()
    values = scipy.sparse.linalg.svds(matrix, WANTED, rng=0)[1]
    return Problem("svd_lowrank, 100,000 x 20,000", matrix, values, 1e-4, singular_ways)


def eigen() -> Problem:
    """A random graph with about ten neighbours for each node, and falling weights on the nodes."""
    edges = random_entries(ROWS, 5) / 4
    matrix = (
        edges + edges.T + scipy.sparse.diags_array(10 / numpy.arange(1, ROWS + 1) ** 0.2)
    ).tocsr()
    values = scipy.sparse.linalg.eigsh(matrix, WANTED, which="LA", rng=0)[0]
    return Problem("lobpcg, 100,000 x 100,000", matrix, values, 1e-8, eigen_ways)


PROBLEMS = {"svd_lowrank": singular, "lobpcg": eigen}
