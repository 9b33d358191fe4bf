"""Inverses and singular values, on the matrices that PyTorch's samples avoid."""

import math

import numpy as np
import pytest

import tenon
from tenon import linalg

RANDOM = np.random.default_rng(0)
MATRICES = {
    "tall": RANDOM.normal(size=(40, 17)),
    "wide": RANDOM.normal(size=(2, 3, 30)),
    "rank 1": np.ones((5, 5)),
    "rank 2": RANDOM.normal(size=(9, 2)) @ RANDOM.normal(size=(2, 7)),
    "a row of zeros": np.vstack([RANDOM.normal(size=(3, 4)), np.zeros(4)]),
    "zero": np.zeros((3, 2)),
    "Hilbert": 1 / (np.arange(12)[:, None] + np.arange(12) + 1),
    "huge": RANDOM.normal(size=(4, 4)) * 1e300,
    "tiny": RANDOM.normal(size=(4, 4)) * 1e-300,
}


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_singular_values_are_lapacks(matrix):
    expected = np.linalg.svdvals(matrix)
    found = linalg.svdvals(tenon.tensor(matrix)).numpy()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14 * expected.max())


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_the_nuclear_norms_gradient_is_a_subgradient_at_any_rank(matrix):
    x = tenon.tensor(matrix, requires_grad=True)
    norm = linalg.matrix_norm(x, "nuc").sum()
    norm.backward()
    np.testing.assert_allclose(np.linalg.svdvals(x.grad.numpy()), 1, atol=1e-13)
    assert (x.grad.numpy() * matrix).sum() == pytest.approx(norm.item(), rel=1e-13, abs=0)


def test_an_inverse_pivots():
    matrix = np.array([[1e-20, 1, 2], [1, 1, 0], [0, 3, 1]])
    np.testing.assert_allclose(linalg.inv(tenon.tensor(matrix)), np.linalg.inv(matrix), atol=1e-15)


def test_matrices_without_an_answer_are_named():
    batch = tenon.tensor([[[1.0, 0], [0, 1]], [[1, 2], [2, 4]]])
    with pytest.raises(linalg.LinAlgError, match="matrix 1 of the input is singular"):
        linalg.matrix_power(batch, -2)
    with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
        linalg.svdvals(tenon.tensor([[1, math.inf]]))
    with pytest.raises(RuntimeError, match="square"):
        linalg.inv(tenon.ones(2, 3))
    with pytest.raises(TypeError, match="int64"):
        linalg.matrix_power(batch.long(), -1)
