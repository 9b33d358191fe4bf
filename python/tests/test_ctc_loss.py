"""PyTorch's gradient is right only behind a log_softmax, so that is where they are compared."""

import numpy as np
import pytest
import torch

import tenon

PADDED = [[1, 1, 2], [3, 9, 9], [9, 9, 9], [2, 2, 2]]
CASES = {
    "padded": ((6, 4, 4), PADDED, [6, 3, 2, 5], [3, 1, 0, 3]),
    "concatenated": ((6, 4, 4), [1, 1, 2, 3, 2, 2, 2], [6, 3, 2, 5], [3, 1, 0, 3]),
    "too few steps": ((6, 4, 4), PADDED, [3, 1, 0, 4], [3, 1, 0, 3]),
    "longer than the input": ((2, 2, 4), [1, 2, 3, 1], [2, 2], [3, 1]),
    "no batch": ((5, 4), [1, 3], 5, 2),
}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_loss_and_the_logits_gradient_are_pytorchs(case, reduction, device):
    def run(library, place):
        logits = np.random.default_rng(0).normal(size=case[0])
        x = library.tensor(logits, device=place, requires_grad=True)
        given = x.log_softmax(-1), *(library.tensor(part, device=place) for part in case[1:])
        loss = library.nn.CTCLoss(reduction=reduction, zero_infinity=True)(*given)
        loss.sum().backward()
        unzeroed = library.nn.functional.ctc_loss(*given, reduction=reduction)
        return [np.array(part.tolist()) for part in (loss, unzeroed, x.grad)]

    for ours, theirs in zip(run(tenon, device), run(torch, "cpu"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12, strict=True)


def test_a_class_of_no_probability_leaves_the_gradient_finite():
    x = tenon.tensor([[0.5, 0.5, 0.0]] * 2).log().requires_grad_()
    loss = tenon.nn.functional.ctc_loss(x, tenon.tensor([1]), [2], [1])
    loss.backward()
    # The paths are "a-", "-a" and "aa".
    assert loss.item() == pytest.approx(-np.log(3 / 4))
    np.testing.assert_allclose(x.grad, [[-1 / 3, -2 / 3, 0]] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("targets", "lengths", "message"),
    [
        ([[1, 2]], ([5], [2]), "input_lengths must lie between 0 and 4"),
        ([[1, 2]], ([4], [3]), "target_lengths must lie between 0 and 2"),
        ([1, 2], ([4], [1]), "must add up"),
        ([[1, 2]], ([4, 4], [2]), "expected 1 integers as input_lengths"),
        ([[1, 3]], ([4], [2]), "out of range"),
    ],
)
def test_bad_lengths_and_labels_are_refused(targets, lengths, message):
    with pytest.raises(RuntimeError, match=message):
        tenon.nn.functional.ctc_loss(tenon.zeros(4, 1, 3), tenon.tensor(targets), *lengths)
