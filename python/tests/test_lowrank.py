"""The low-rank methods, against known spectra, SciPy and PyTorch."""

import re

import numpy
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch
from numpy.testing import assert_allclose

import tenon
from tenon.linalg import LinAlgError

LAYOUTS = ("dense", "coo", "csr")
METHODS = ("ortho", "basic")
# A backend, its widest float, and the accuracy that this allows.
BACKENDS = [
    ("cpu", "float64", 1e-9),
    ("cpu", "float32", 2e-4),
    ("sim", "float64", 1e-9),
    ("npu", "float32", 3e-3),
]


@pytest.fixture(autouse=True)
def seeded():
    tenon.manual_seed(0)


def ours(matrix, layout="dense", device="cpu", dtype="float64"):
    if layout == "dense":
        dense = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
        return tenon.tensor(dense.astype(dtype), device=device)
    coo = scipy.sparse.coo_array(matrix)
    indices = tenon.tensor(numpy.stack(coo.coords).astype("int64"), device=device)
    made = tenon.sparse_coo_tensor(
        indices, tenon.tensor(coo.data.astype(dtype), device=device), coo.shape
    )
    return made if layout == "coo" else made.to_sparse_csr()


def array(tensor):
    return tensor.detach().cpu().numpy().astype("float64")


def with_singular_values(values, rows, columns, seed=0):
    random = numpy.random.default_rng(seed)
    u, v = (numpy.linalg.qr(random.normal(size=(n, len(values))))[0] for n in (rows, columns))
    return u * values @ v.T


def assert_factors(factors, matrix, values, bound):
    u, s, v = map(array, factors)
    top = max(numpy.max(values), 1e-300)
    assert_allclose(s / top, values / top, atol=bound, rtol=0)
    assert_allclose((u * s[..., None, :]) @ v.mT / top, matrix / top, atol=bound, rtol=0)
    for basis in u, v:
        assert_allclose(basis.mT @ basis - numpy.eye(s.shape[-1]), 0, atol=bound)


SPECTRA = {
    "even": [6, 5, 4, 3, 2, 1],
    "rank-deficient": [3, 2, 1, 0, 0, 0],
    "clustered": [1, 1, 1, 1 - 1e-9, 0.5, 0.5],
    "steep": [1, 1e-2, 1e-4, 1e-7, 1e-10, 1e-13],
    "tiny": [6e-25, 5e-25, 4e-25, 3e-25, 2e-25, 1e-25],
    "huge": [6e25, 5e25, 4e25, 3e25, 2e25, 1e25],
    "zero": [0] * 6,
}


@pytest.mark.parametrize(("device", "dtype", "bound"), BACKENDS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(40, 13), (9, 30)])
@pytest.mark.parametrize("name", SPECTRA)
def test_a_matrix_of_rank_q_is_recovered(name, shape, layout, device, dtype, bound):
    values = numpy.array(SPECTRA[name], float)
    matrix = with_singular_values(values, *shape)
    factors = tenon.svd_lowrank(ours(matrix, layout, device, dtype))
    assert {(x.device.type, x.dtype) for x in factors} == {(device, getattr(tenon, dtype))}
    assert_factors(factors, matrix, values, bound)


def test_each_matrix_of_a_batch_has_its_own_factors():
    values = numpy.array([SPECTRA["even"], SPECTRA["rank-deficient"]], float)
    matrices = numpy.stack([with_singular_values(s, 20, 9, i) for i, s in enumerate(values)])
    assert_factors(tenon.svd_lowrank(ours(matrices[None])), matrices[None], values[None], 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(20, 9), (1, 9), (20, 1), (9,), ()])
def test_m_is_subtracted_in_any_shape_that_broadcasts(shape, layout):
    values = numpy.array(SPECTRA["even"], float)
    matrix, m = with_singular_values(values, 20, 9), numpy.random.default_rng(1).normal(size=shape)
    a = ours(matrix + m, layout)
    assert_factors(tenon.svd_lowrank(a, M=ours(m)), matrix, values, 1e-9)
    basis = array(tenon.get_approximate_basis(a, 6, 0, ours(m)))
    assert_allclose(basis @ basis.T @ matrix, matrix, atol=1e-9)
    assert_allclose(basis.T @ basis, numpy.eye(6), atol=1e-12)


def test_iterations_bring_a_slow_decay_as_near_as_they_do_in_pytorch():
    values = 1 / numpy.arange(1, 101) ** 0.5
    matrix = with_singular_values(values, 300, 100)

    def error(library, given, niter):
        library.manual_seed(0)
        runs = [library.svd_lowrank(given, 15, niter)[1][:5].tolist() for _ in range(20)]
        return numpy.abs(numpy.array(runs) - values[:5]).mean()

    errors = [error(tenon, ours(matrix), niter) for niter in (0, 1, 3)]
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    for found, niter in zip(errors, (0, 1, 3), strict=True):
        assert found < 2 * error(torch, torch.tensor(matrix), niter)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("center", [True, False])
def test_pca_gives_the_svd_of_the_centred_rows(center, layout):
    matrix = scipy.sparse.random_array((50, 5), density=0.4, rng=0).toarray()
    centred = matrix - matrix.mean(0) * center
    factors = tenon.pca_lowrank(ours(matrix, layout), center=center)
    assert_factors(factors, centred, scipy.linalg.svdvals(centred), 1e-9)


def test_pca_of_a_sparse_matrix_takes_no_memory_for_its_dense_shape():
    size, values = 200_000, numpy.array([900.0, 800, 700])
    matrix = ours(scipy.sparse.coo_array((values, ([5, 6, 7], [0, 9, 3])), (size, size)), "coo")
    tenon.accelerator.reset_peak_memory_stats()
    before = tenon.accelerator.memory_allocated()
    found = array(tenon.pca_lowrank(matrix, 3)[1])
    assert tenon.accelerator.max_memory_allocated() - before < 100 * size * 8
    gram = numpy.diag(values**2) - numpy.outer(values, values) / size
    assert_allclose(found**2, numpy.linalg.eigvalsh(gram)[::-1], rtol=1e-10)


def test_the_singular_values_have_the_gradient_of_the_formula():
    matrix = with_singular_values(numpy.array([4.0, 3, 2]), 8, 3)
    a = ours(matrix).requires_grad_()
    tenon.svd_lowrank(a, 3)[1].sum().backward()
    u, _, vh = numpy.linalg.svd(matrix, full_matrices=False)
    assert_allclose(array(a.grad), u @ vh, atol=1e-9)


def refuses(text, error=ValueError):
    return pytest.raises(error, match=re.escape(text))


@pytest.mark.parametrize(
    "function", [tenon.svd_lowrank, tenon.pca_lowrank, tenon.get_approximate_basis]
)
def test_bad_input_to_a_randomized_method_is_named(function):
    a = tenon.randn(5, 4)
    assert function(a, 0)[0].shape[-1] == 0
    for q in -1, 5:
        with refuses(f"the rank q is {q}; expected 0 to 4"):
            function(a, q)
    with refuses("niter is -1"):
        function(a, 2, niter=-1)
    with refuses("expected a matrix"):
        function(a[0], 1)
    with refuses("A is int64", TypeError):
        function(a.long(), 2)
    a[1, 2] = float("nan")
    for given in a, a.to_sparse():
        with refuses("holds NaN", LinAlgError):
            function(given, 2)


def laplacian(rows, columns):
    """That of a grid with a fixed boundary, and its eigenvalues."""
    lines = [
        scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
        for n in (rows, columns)
    ]
    each = [2 - 2 * numpy.cos(numpy.pi * numpy.arange(1, n + 1) / (n + 1)) for n in (rows, columns)]
    return scipy.sparse.kronsum(*lines).tocsr(), numpy.sort(numpy.add.outer(*each), None)


def assert_pairs(pairs, a, expected, bound, b=None):
    values, vectors = map(array, pairs)
    times_b = vectors if b is None else b @ vectors
    top = numpy.abs(a).sum(-1).max()
    assert_allclose(values, expected, atol=bound * top, rtol=0)
    assert_allclose(a @ vectors, times_b * values[..., None, :], atol=bound**0.5 * top, rtol=0)
    assert_allclose(vectors.mT @ times_b - numpy.eye(values.shape[-1]), 0, atol=bound)


@pytest.mark.parametrize(("device", "dtype", "bound"), BACKENDS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_lobpcg_finds_the_repeated_eigenvalues_of_a_square_grid(
    layout, largest, method, device, dtype, bound
):
    matrix, spectrum = laplacian(9, 9)
    pairs = tenon.lobpcg(ours(matrix, layout, device, dtype), 6, largest=largest, method=method)
    assert {x.device.type for x in pairs} == {device}
    assert_pairs(pairs, matrix, (spectrum[::-1] if largest else spectrum)[:6], bound)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "spectrum",
    [
        [9, 9 - 1e-10, 9 - 2e-10, 9 - 1e-6, 8.9, *numpy.linspace(8, 1, 55)],
        [3, 2, *[0] * 58],
        [1] * 60,
        [0] * 60,
        [-1, -2, -3, -4, -5, -6],
        [5, 4, 3, 2],
        numpy.logspace(100, 90, 60),
    ],
    ids=["clustered", "rank 2", "identity", "zero", "negative", "all of them", "huge"],
)
def test_lobpcg_takes_a_hard_spectrum(spectrum, method):
    axes = numpy.linalg.qr(numpy.random.default_rng(0).normal(size=(len(spectrum),) * 2))[0]
    matrix = axes * spectrum @ axes.T
    assert_pairs(tenon.lobpcg(ours(matrix), 4, method=method), matrix, spectrum[:4], 1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("largest", [True, False])
def test_the_generalised_problem_agrees_with_scipy_and_pytorch(largest, layout, method):
    a = laplacian(7, 8)[0]
    b = scipy.sparse.diags_array(numpy.linspace(1, 30, 56)) + laplacian(8, 7)[0]
    spectrum = scipy.linalg.eigh(a.toarray(), b.toarray(), eigvals_only=True)
    pairs = tenon.lobpcg(ours(a, layout), 3, ours(b, layout), n=5, largest=largest, method=method)
    assert_pairs(pairs, a, (spectrum[::-1] if largest else spectrum)[:3], 1e-9, b)
    dense = [torch.tensor(x.toarray()) for x in (a, b)]
    assert_allclose(
        array(pairs[0]), torch.lobpcg(dense[0], 3, dense[1], n=5, largest=largest)[0], atol=1e-8
    )


def test_a_tight_tolerance_is_met_by_the_true_residuals():
    matrix, spectrum = laplacian(20, 21)
    values, vectors = map(array, tenon.lobpcg(ours(matrix, "csr"), 4, tol=1e-14, largest=False))
    assert numpy.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() < 1e-13
    assert_allclose(values, spectrum[:4], atol=1e-14)


def diagonal(values):
    return scipy.sparse.diags_array(numpy.array(values, float))


@pytest.mark.parametrize("method", METHODS)
def test_a_wide_spectrum_does_not_hide_the_wanted_values_in_float32(method):
    a = ours(diagonal([*range(1, 50), 1e5]), dtype="float32")
    assert_allclose(
        array(tenon.lobpcg(a, 2, n=4, largest=False, method=method)[0]), [1, 2], rtol=1e-2
    )
    weights = numpy.logspace(-5, 0, 40)
    b = ours(diagonal(weights), dtype="float32")
    found = tenon.lobpcg(tenon.eye(40), 3, b, n=10, method=method)[0]
    assert_allclose(array(found), 1 / weights[:3], rtol=1e-2)


def test_the_least_values_of_a_long_chain_are_found_or_said_not_to_be():
    chain = laplacian(1000, 1)[0] - 2 * scipy.sparse.eye_array(1000)
    a = ours(chain, "csr", dtype="float32")
    with refuses("did not converge in 300 steps", LinAlgError):
        tenon.lobpcg(a, 2, largest=False, niter=300)
    inverse = ours(numpy.linalg.inv(chain.toarray()), dtype="float32")
    expected = 2 - 2 * numpy.cos(numpy.pi * numpy.arange(1, 3) / 1001)
    assert_allclose(array(tenon.lobpcg(a, 2, iK=inverse, largest=False)[0]), expected, rtol=1e-2)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("last", [0, -0.01])
def test_one_bad_entry_on_the_diagonal_of_b_is_reported(last, layout):
    with refuses("B is not positive definite", LinAlgError):
        b = ours(diagonal([1] * 19 + [last]), layout)
        tenon.lobpcg(ours(diagonal(range(1, 21))), 2, b, largest=False)


def test_vmap_runs_the_randomized_methods_and_says_why_not_lobpcg():
    values = numpy.array([SPECTRA["even"], SPECTRA["rank-deficient"]], float)
    matrices = numpy.stack([with_singular_values(s, 9, 9, i) for i, s in enumerate(values)])
    factors = tenon.vmap(tenon.svd_lowrank, randomness="same")(ours(matrices))
    assert_factors(factors, matrices, values, 1e-9)
    with refuses("lobpcg: vmap cannot run it", RuntimeError):
        tenon.vmap(tenon.lobpcg)(ours(matrices))


def test_lobpcg_takes_a_batch_and_a_shared_b():
    matrix, spectrum = laplacian(5, 4)
    scales = numpy.arange(1.0, 7).reshape(2, 3, 1)
    batch, b = scales[..., None] * matrix.toarray(), 2 * numpy.eye(20)
    assert_pairs(
        tenon.lobpcg(ours(batch), 2, ours(b)), batch, scales * spectrum[:-3:-1] / 2, 1e-9, b
    )


def steps_taken(*arguments, **options):
    steps = []
    pairs = tenon.lobpcg(
        *arguments, tracker=lambda state: steps.append(state.ivars["istep"]), **options
    )
    assert steps == list(range(len(steps)))
    return steps[-1], pairs


@pytest.mark.parametrize("method", METHODS)
def test_a_preconditioner_or_a_good_start_saves_steps(method):
    matrix, spectrum = laplacian(16, 17)
    a, inverse = ours(matrix, "csr"), ours(numpy.linalg.inv(matrix.toarray()))
    plain, (_, vectors) = steps_taken(a, 2, largest=False, method=method)
    for preconditioner in inverse, inverse.to_sparse(), inverse.mm:
        steps, pairs = steps_taken(a, 2, iK=preconditioner, largest=False, method=method)
        assert steps < plain / 2
        assert_pairs(pairs, matrix, spectrum[:2], 1e-9)
    assert steps_taken(a, X=vectors, largest=False, method=method, tol=1e-6)[0] == 0


def test_a_tracker_can_stop_it_and_gets_that_state():
    states = []

    def tracker(state):
        states.append(state)
        state.bvars["force_stop"] = state.ivars["istep"] == 3

    values, vectors = tenon.lobpcg(ours(laplacian(16, 17)[0]), 2, n=3, tracker=tracker)
    assert [state.ivars["converged_count"] for state in states] == [0] * 4
    assert states[0].tvars["rerr"].min() > states[3].tvars["rerr"].max() > 1e-3
    assert tenon.equal(values, states[3].E[:2]) and tenon.equal(vectors, states[3].X[:, :2])


def test_the_eigenvalues_have_the_gradient_of_pytorchs_eigh_and_the_vectors_none():
    a, b = laplacian(4, 5)[0].toarray(), numpy.diag(numpy.linspace(1, 2, 20))
    theirs = [torch.tensor(x, requires_grad=True) for x in (a, b)]
    whitening = torch.linalg.inv(torch.linalg.cholesky(theirs[1]))
    torch.linalg.eigvalsh(whitening @ theirs[0] @ whitening.T)[-2:].square().sum().backward()
    given = [ours(x).requires_grad_() for x in (a, b)]
    values, vectors = tenon.lobpcg(given[0], 2, given[1], tol=1e-12)
    values.square().sum().backward(retain_graph=True)
    for mine, other in zip(given, theirs, strict=True):
        assert_allclose(array(mine.grad), other.grad, atol=1e-8)
    with refuses("only the eigenvalues have a gradient", RuntimeError):
        vectors.sum().backward()


GRID = laplacian(10, 11)[0].toarray()
WITH_NAN = numpy.where(numpy.eye(110, k=0) * numpy.arange(110) == 7, numpy.nan, GRID)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("options", "text", "error"),
    [
        ({"niter": 3}, "did not converge in 3 steps: 0 of 2 pairs have", LinAlgError),
        ({"tol": 1e-30, "niter": 300}, "did not converge in 300 steps", LinAlgError),
        ({"B": -numpy.eye(110)}, "B is not positive definite", LinAlgError),
        ({"B": GRID - 2 * numpy.eye(110)}, "B is not positive definite", LinAlgError),
        ({"B": numpy.diag([1.0] * 109 + [0])}, "B is not positive definite", LinAlgError),
        ({"A": WITH_NAN}, "holds NaN", LinAlgError),
        ({"B": WITH_NAN}, "holds NaN", LinAlgError),
        ({"iK": WITH_NAN}, "holds NaN", LinAlgError),
        ({"A": numpy.triu(GRID)}, "A is not symmetric", LinAlgError),
        ({"X": numpy.ones((110, 2))}, "columns of X are not independent", LinAlgError),
        ({"k": 0}, "k is 0", ValueError),
        ({"k": 111}, "expected 1 <= k <= n <= 110", ValueError),
        ({"n": 1}, "k is 2 and n is 1", ValueError),
        ({"A": GRID[1:]}, "expected square matrices", ValueError),
        ({"B": GRID[1:, 1:]}, "B has the shape [109, 109]", ValueError),
        ({"iK": lambda columns: columns[1:]}, "must give the shape that it gets", ValueError),
        ({"tol": 0.0}, "a tol above 0", ValueError),
        ({"method": "power"}, 'method is "power"', ValueError),
    ],
)
def test_a_failure_of_lobpcg_is_reported_as_what_it_is(options, text, error, method):
    given = {"A": GRID, "k": 2, "method": method} | options
    with refuses(text, error):
        tenon.lobpcg(
            **{k: ours(v) if isinstance(v, numpy.ndarray) else v for k, v in given.items()}
        )
