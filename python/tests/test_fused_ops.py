"""The layers that are fused ops, against PyTorch, where OpInfo's samples are too small or tame."""

import numpy as np
import pytest
import torch

import tenon

pytestmark = pytest.mark.parametrize("device", ["cpu", "reference"])


def assert_agrees(device, call, *arrays, tolerance=1e-9):
    """Compares call(functional, *tensors), and its gradient by each array of floats."""
    found = []
    for library, place in ((tenon, device), (torch, "cpu")):
        inputs = [library.tensor(a).to(place).requires_grad_(a.dtype.kind == "f") for a in arrays]
        result = call(library.nn.functional, *inputs)
        weights = np.random.default_rng(1).standard_normal(tuple(result.shape))
        result.backward(library.tensor(weights).to(result.dtype).to(place))
        found.append([result, *(x.grad for x in inputs if x.requires_grad)])
    for ours, theirs in zip(*found, strict=True):
        assert tuple(ours.shape) == tuple(theirs.shape)
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=tolerance, atol=tolerance)


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("causal", [False, True])
def test_attention_over_more_scores_than_a_decomposition_holds_at_once(device, causal):
    def call(f, q, k, v):
        return f.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    assert_agrees(device, call, *normal((1, 4, 530, 2), (1, 2, 510, 2), (1, 2, 510, 1)))


def test_a_query_that_may_look_nowhere_gives_zeros_and_no_gradient(device):
    mask = np.random.default_rng(2).random((5, 3)) < 0.5
    mask[1] = False
    operands = normal((2, 2, 5, 4), (2, 2, 3, 4), (2, 2, 3, 4))
    assert_agrees(device, lambda f, *x: f.scaled_dot_product_attention(*x), *operands, mask)


def test_attention_broadcasts_its_operands_and_differentiates_its_mask(device):
    operands = normal((2, 1, 3, 5, 4), (2, 1, 6, 4), (3, 6, 2), (3, 1, 6))
    assert_agrees(device, lambda f, *x: f.scaled_dot_product_attention(*x), *operands)


def test_cross_entropy_keeps_its_gradient_under_large_logits(device):
    logits = np.float32([[1e8, 1e8, 0], [30000, 30001, 30002], [0, -np.inf, 1]])
    target = np.int64([0, 1, 2])
    assert_agrees(device, lambda f, *x: f.cross_entropy(*x), logits, target, tolerance=1e-6)


def test_a_norm_over_no_rows_gives_its_parameters_gradients_of_zero(device):
    operands = normal((0, 3), (3,), (3,))
    assert_agrees(device, lambda f, x, w, b: f.layer_norm(x, (3,), w, b), *operands)


def test_batch_norm_in_inference_differentiates_with_the_statistics_that_it_used(device):
    x = tenon.ones(2, 1, device=device, requires_grad=True)
    mean, variance = tenon.zeros(1, device=device), tenon.full((1,), 3.0, device=device)
    result = tenon.nn.functional.batch_norm(x, mean, variance, eps=1)
    variance.fill_(99)
    result.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]
