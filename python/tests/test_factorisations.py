"""qr, cholesky, the solvers, eigh and svd: hard matrices, errors, derivatives and devices."""

import math
import shutil
import threading

import numpy as np
import pytest
import scipy.linalg
from processes import BUILD, TENON, faulty, python, run

import tenon
from tenon import linalg

RANDOM = np.random.default_rng(0)
MATRICES = {
    "wide": RANDOM.normal(size=(2, 3, 30)),
    "rank 2": RANDOM.normal(size=(9, 2)) @ RANDOM.normal(size=(2, 7)),
    "zero": np.zeros((3, 2)),
    "Hilbert": scipy.linalg.hilbert(12),
    "huge": RANDOM.normal(size=(4, 4)) * 1e300,
    "tiny": RANDOM.normal(size=(4, 4)) * 1e-300,
    "tall": RANDOM.normal(size=(2, 5003, 17)),
    "tall, of rank 3": RANDOM.normal(size=(9001, 3)) @ RANDOM.normal(size=(3, 8)),
}
FUNCTIONS = {
    "qr": lambda a: linalg.qr(a).R,
    "cholesky": linalg.cholesky,
    "solve": lambda a: linalg.solve(a, tenon.ones_like(a)),
    "solve_triangular": lambda a: linalg.solve_triangular(a, tenon.ones_like(a), upper=False),
    "inv": linalg.inv,
    "eigh": lambda a: linalg.eigh(a).eigenvectors.abs(),
    "eigvalsh": linalg.eigvalsh,
    "svd": lambda a: linalg.svd(a).U.abs(),
    "svdvals": linalg.svdvals,
}
each_matrix = pytest.mark.parametrize("a", MATRICES.values(), ids=MATRICES)
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
on_both_hosts = pytest.mark.parametrize("device", ["cpu", "reference"])


def definite(*shape):
    x = np.random.default_rng(1).normal(size=shape)
    return x @ x.mT + np.diag(np.arange(1.0, shape[-1] + 1))


def assert_near(found, expected, tolerance=1e-13):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_orthonormal(q):
    assert_near(q.mT @ q, np.broadcast_to(np.eye(q.shape[-1]), (q.mT @ q).shape))


@on_both_hosts
@each_matrix
def test_q_is_orthonormal_and_r_triangular_at_any_rank(a, device):
    q, r = (x.numpy() for x in linalg.qr(tenon.tensor(a, device=device)))
    assert_near(q @ r, a)
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    empty, alone = linalg.qr(tenon.tensor(a, device=device), "r")
    assert (empty.shape, alone.tolist()) == ((0,), r.tolist())


@on_both_hosts
@each_matrix
def test_singular_vectors_are_orthonormal_at_any_rank(a, device):
    u, s, vh = (x.numpy() for x in linalg.svd(tenon.tensor(a, device=device), False))
    assert_near(s, np.linalg.svdvals(a))
    assert_near(u * s[..., None, :] @ vh, a)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)


@on_both_hosts
def test_the_grid_laplacian_has_its_known_repeated_eigenvalues(device):
    path = 2 * np.eye(7) - np.eye(7, k=1) - np.eye(7, k=-1)
    grid = np.kron(path, np.eye(7)) + np.kron(np.eye(7), path)
    line = 2 - 2 * np.cos(np.arange(1, 8) * np.pi / 8)
    w, v = (x.numpy() for x in linalg.eigh(tenon.tensor(grid, device=device)))
    assert_near(w, np.sort(np.add.outer(line, line).ravel()))
    assert_near(grid @ v, v * w)
    assert_orthonormal(v)


@pytest.mark.parametrize("shape", [(3, 0), (0, 3), (2, 5, 2)])
@pytest.mark.parametrize("grad", [False, True])
def test_complete_bases_are_square_and_orthonormal(shape, grad):
    a = tenon.randn(shape, dtype=tenon.float64, requires_grad=grad)
    u, _, vh = linalg.svd(a)
    for basis, size in (linalg.qr(a, "complete").Q, shape[-2]), (u, shape[-2]), (vh, shape[-1]):
        assert basis.shape[-2:] == (size, size)
        assert tenon.allclose(basis.mT @ basis, tenon.eye(size, dtype=tenon.float64))


@on_both_hosts
@pytest.mark.parametrize(("dtype", "tiny"), [(np.float32, 2.0**-140), (np.float64, 2.0**-1060)])
def test_subnormal_pivots_give_the_right_solution(dtype, tiny, device):
    a = np.array([[1, 2, 0], [4, 2, 1], [2, 1, 4]], dtype)
    x = np.array([[1, -2], [3, 1], [2, 4]], dtype)
    # Nothing, everything, and all rows but one. Every product is exact.
    scales = np.array([[1, 1, 1], [tiny] * 3, [tiny, tiny, 1]], dtype)[..., None]

    def system(matrix):
        return (tenon.tensor(y * scales, device=device) for y in (matrix, matrix @ x))

    expected = np.stack([x] * 3)
    assert_near(linalg.solve(*system(a)).cpu(), expected, 1e-6)
    for upper, triangle in (True, np.triu(a)), (False, np.tril(a)):
        assert_near(linalg.solve_triangular(*system(triangle), upper=upper).cpu(), expected, 1e-6)
    a[:, 2] = 0
    with pytest.raises(linalg.LinAlgError, match="is singular"):
        linalg.solve(*(y[1] for y in system(a)))


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [((5, 1, 200, 200), (5, 3, 200, 300)), ((3, 90, 90), (4, 3, 90, 2)), ((4001, 4, 4), (4, 2))],
)
def test_each_strip_meets_its_own_triangle(of_a, of_b):
    a, b = np.tril(definite(*of_a)), np.random.default_rng(2).normal(size=of_b)
    found = linalg.solve_triangular(tenon.tensor(a), tenon.tensor(b), upper=False)
    assert_near(found, np.linalg.solve(a, b), 1e-11)


def test_threads_share_one_copy_of_a_triangle(tmp_path):
    program = """
        def megabytes(name):
            status = open("/proc/self/status").read()
            return int(status.split(name)[1].split()[0]) // 1024
        a, b = tenon.zeros(4096, 4096), tenon.ones(4096, 1024)
        a.diagonal().fill_(2)
        before = megabytes("VmRSS:")
        assert tenon.linalg.solve_triangular(a, b, upper=True).sum().item() == 2**21
        print(megabytes("VmHWM:") - before)
    """
    # The triangle has 64, and there are four strips.
    assert int(run(tmp_path, python(program), TENON_NUM_THREADS=4).stdout) < 3 * 64


def test_a_triangle_that_is_not_read_may_hold_anything():
    a = definite(4, 4)
    lower = tenon.tensor(np.where(np.tri(4), a, math.nan))
    assert_near(linalg.cholesky(lower), np.linalg.cholesky(a))
    assert_near(linalg.cholesky(lower.T, upper=True), np.linalg.cholesky(a).T)
    assert_near(linalg.eigvalsh(lower.T, "U"), np.linalg.eigvalsh(a))
    lower.diagonal().fill_(math.nan)
    expected = scipy.linalg.solve_triangular(a, a, lower=True, unit_diagonal=True)
    found = linalg.solve_triangular(lower, tenon.tensor(a), upper=False, unitriangular=True)
    assert_near(found, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_matrix_that_is_not_finite_is_named(name, value):
    a = tenon.tensor(definite(2, 3, 4, 4))
    a[1, 2, 3, 0] = value
    for function in FUNCTIONS[name], tenon.vmap(FUNCTIONS[name]):
        with pytest.raises(linalg.LinAlgError, match=r"matrix \[1, 2\] of the input holds NaN"):
            function(a)


@pytest.mark.usefixtures("fallback_allowed")
@pytest.mark.parametrize("device", ["cpu", "reference", "sim", "npu"])
def test_indefinite_and_singular_matrices_are_named(device):
    a = tenon.eye(3, device=device).repeat(3, 1, 1)
    a[1, 2, 2] = 0
    with pytest.raises(linalg.LinAlgError, match=r"matrix 1 .* not positive definite.* order 3"):
        linalg.cholesky(a)
    for name in "solve", "solve_triangular", "inv":
        with pytest.raises(linalg.LinAlgError, match=f"{name}: matrix 1 of the input is singular"):
            FUNCTIONS[name](a)
    with pytest.raises(linalg.LinAlgError, match="solve: the right-hand side holds NaN"):
        linalg.solve(a[0], a[0] / 0)
    a[2, 1, 0] = math.nan
    assert linalg.cholesky_ex(a).info.tolist() == [0, 3, 2]


def test_a_kernel_that_does_not_converge_is_an_error(tmp_path):
    program = """
        for function in tenon.linalg.eigh, tenon.linalg.svdvals:
            try:
                function(tenon.ones(3, 2, 2))
            except tenon.linalg.LinAlgError as error:
                print(error)
    """
    assert run(tmp_path, python(program), **faulty("does_not_converge")).stdout.splitlines() == [
        f"{op}: matrix 2 of the input was not factorised: the iteration did not converge"
        for op in ("eigh", "svd")
    ]


def test_a_comparison_passes_other_signs_and_catches_wrong_ones(tmp_path):
    program = python("tenon.linalg.svd(tenon.arange(12.0).view(4, 3))")
    run(tmp_path, program, TENON_COMPARE="cpu", **faulty("other_signs_and_bases"))
    done = run(tmp_path, program, status=1, TENON_COMPARE="cpu", **faulty("signs_of_u_alone"))
    assert "the residual is too large" in done.stderr


def test_vectors_that_are_not_wanted_need_not_be_written(tmp_path):
    plugin = faulty("unwanted_vectors_are_not_written")
    run(tmp_path, [TENON, "conform", "--op", "qr,eigh,svd", "--dtype", "float64"], **plugin)
    program = """
        a = tenon.eye(3, dtype=tenon.float64)
        tenon.linalg.qr(a, "r"), tenon.linalg.eigvalsh(a), tenon.linalg.svdvals(a)
    """
    run(tmp_path, python(program), TENON_VALIDATE=1, **plugin)
    run(tmp_path, python(program), TENON_COMPARE="cpu", **plugin)


def test_conform_says_that_a_step_of_a_function_has_no_cases(tmp_path):
    done = run(tmp_path, [TENON, "conform", "--op", "qr_factors"], status=2)
    assert "--op qr_factors: this op has no kernels and no cases of its own" in done.stderr


def test_a_benchmark_passes_other_signs_and_catches_wrong_ones(tmp_path):
    command = [TENON, "bench", "--op", "svd", "--size", "tiny"]
    run(tmp_path, command, **faulty("other_signs_and_bases"))
    assert "residual" in run(tmp_path, command, status=1, **faulty("signs_of_u_alone")).stdout


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.qr(tenon.ones(3)), RuntimeError, "qr: expected matrices"),
        (lambda: linalg.qr(tenon.eye(2), "raw"), RuntimeError, 'the mode is "raw"'),
        (lambda: linalg.eigh(tenon.ones(2, 3)), RuntimeError, "eigh: expected square"),
        (lambda: linalg.eigh(tenon.eye(2), UPLO="X"), RuntimeError, 'UPLO is "X"'),
        (lambda: linalg.svd(tenon.eye(2), driver="gesvd"), RuntimeError, "the driver"),
        (lambda: linalg.cholesky(tenon.eye(2).long()), TypeError, "does not take int64"),
        (lambda: linalg.solve(tenon.eye(2), tenon.ones(3, 1)), RuntimeError, "do not fit A X = B"),
        (lambda: linalg.solve(tenon.eye(2), tenon.eye(2).double()), TypeError, "B is float64"),
        (
            lambda: linalg.qr(tenon.randn(3, 2, requires_grad=True), "complete").Q.sum().backward(),
            RuntimeError,
            "no derivative",
        ),
    ],
)
def test_a_wrong_call_says_why(call, error, message):
    with pytest.raises(error, match=message):
        call()


@each_function
def test_both_modes_of_differentiation_agree_with_differences(function):
    a = tenon.tensor(definite(2, 3, 3), requires_grad=True)
    assert tenon.autograd.gradcheck(lambda x: function(x + x.mT), (a,))
    forward, reverse = tenon.func.jacfwd(function)(a), tenon.func.jacrev(function)(a)
    assert_near(forward.detach(), reverse.detach().numpy(), 1e-10)


def test_repeated_eigenvalues_have_a_gradient():
    a = tenon.eye(3, requires_grad=True)
    linalg.eigvalsh(a).sum().backward()
    assert a.grad.tolist() == np.eye(3).tolist()


@each_function
def test_halves_are_computed_in_float32(function):
    a = tenon.tensor(definite(4, 4)).bfloat16()
    assert tenon.equal(function(a), function(a.float()).bfloat16())
    with tenon.autocast("cpu", dtype=tenon.bfloat16):
        assert function(a).dtype == tenon.float32


@pytest.mark.usefixtures("fallback_allowed")
@pytest.mark.parametrize("device", ["primitives", "sim", "npu"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_without_a_kernel_only_the_factorisation_leaves_the_device(name, device):
    op = {"inv": "solve", "eigvalsh": "eigh", "svdvals": "svd"}.get(name, name)
    here, there = (
        tenon.tensor(definite(2, 4, 4), dtype=tenon.float32, device=d, requires_grad=True)
        for d in ("cpu", device)
    )
    before = tenon.fallback_counts()
    result = FUNCTIONS[name](there)
    assert tenon.fallback_counts() == before | {op: before.get(op, 0) + 1}
    assert result.device == there.device
    result.sum().backward()
    FUNCTIONS[name](here).sum().backward()
    assert_near(there.grad.cpu(), here.grad.numpy(), 0.05 if device == "npu" else 1e-4)
    tenon.set_fallback_policy("error")
    with pytest.raises(RuntimeError, match=f"no {op} kernel.*TENON_FALLBACK=error"):
        FUNCTIONS[name](there)


def test_threads_factorise_large_and_small_matrices_at_once():
    matrices = [definite(420, 420), definite(64, 9, 9), definite(410, 410), definite(30, 30)]
    found = {}

    def work(i):
        found[i] = [linalg.eigh(tenon.tensor(matrices[i])).eigenvalues for _ in range(3)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(len(matrices))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i, a in enumerate(matrices):
        assert_near(tenon.stack(found[i]), np.stack([np.linalg.eigvalsh(a)] * 3))


def test_lapack_is_loaded_on_first_use_and_leaves_no_threads(tmp_path):
    program = """
        import os, time
        def state():
            time.sleep(0.1)  # a thread that has been joined may still be listed
            return "openblas" in open("/proc/self/maps").read(), len(os.listdir("/proc/self/task"))
        a = tenon.randn(450, 450)
        a = a @ a
        _, threads = state()
        assert state() == (False, threads)
        for size in 4, 450:
            tenon.linalg.svd(a[:size, :size])
            assert state() == (True, threads)
    """
    run(tmp_path, python(program), TENON_NUM_THREADS=2)


@pytest.mark.parametrize("shape", [(900, 900), (40, 200, 200)], ids=["large", "batch"])
def test_a_fork_during_a_factorisation_stops_neither_process(tmp_path, shape):
    program = f"""
        import os, signal, threading, time
        signal.alarm(120)
        a = tenon.randn{shape}
        tenon.linalg.cholesky(tenon.eye(2))
        thread = threading.Thread(target=tenon.linalg.svd, args=(a,))
        thread.start()
        while thread.is_alive():
            time.sleep(0.05)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(int(tenon.linalg.cholesky(4 * tenon.eye(2))[0, 0].item()))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    """
    run(tmp_path, python(program), TENON_NUM_THREADS=2)


def test_an_openblas_without_threads_serves(tmp_path):
    names = ["geqrf", "orgqr", "geqrt3", "potrf", "getrf", "getrs", "syevd", "gesdd"]
    names += ["trsm", "trmm", "gemm"]
    functions = ["openblas_set_num_threads", *(f"s{name}_" for name in names)]
    (tmp_path / "stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
    run(tmp_path, ["cc", "-shared", "-fPIC", "stub.c", "-o", "libtenon-lapack.so"])
    (tmp_path / "tenon").mkdir()
    plugin = shutil.copy(BUILD / "lib/tenon/libtenon_cpu.so", tmp_path / "tenon")
    program = python("print(tenon.linalg.cholesky(tenon.tensor([[9.0]])).item())")
    # The stub leaves the matrix as it is.
    assert run(tmp_path, program, TENON_BACKEND=plugin).stdout == "9.0\n"


def test_lapack_calls_nothing_of_another_blas_in_the_process(tmp_path):
    program = """
        import ctypes, os, torch
        ctypes.CDLL("libblas.so.3", mode=os.RTLD_GLOBAL)
        for library in tenon, torch:
            print("next:", flush=True)
            library.linalg.svd(library.randn(200, 200))
            ctypes.CDLL(None).fflush(None)
    """
    _, ours, theirs = run(tmp_path, python(program), MKL_VERBOSE=1).stdout.split("next:")
    assert "MKL_VERBOSE" in theirs
    assert "MKL_VERBOSE" not in ours
