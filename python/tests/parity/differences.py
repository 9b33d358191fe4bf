"""Where Tenon differs from PyTorch. docs/differences.md explains each case to users.

An entry that is listed here must still fail in the way described, and agree in all else.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch

from .transfer import leaves, to_torch


class Difference(NamedTuple):
    entries: tuple[str, ...]
    reason: str
    # Whether it accounts for a checks.Failure.
    explains: Callable
    # False if the processor decides whether it shows.
    is_certain: bool = True


def _picks_equal_elements(dim_position):
    """The values agreed, and our indices name distinct elements that hold them."""

    def explains(failure):
        if failure.error.what != "result[1]: values":
            return False
        source = failure.args[0]
        given = failure.args[dim_position:]
        dim = given[0] if given else failure.kwargs.get("dim", -1)
        values, indices = map(to_torch, failure.result)
        if indices.dim() < source.dim():
            values, indices = values.unsqueeze(dim), indices.unsqueeze(dim)
        are_distinct = indices.sort(dim).values.diff(dim=dim).all()
        return are_distinct and torch.equal(source.gather(dim, indices), values)

    return explains


def _is_the_stable_order(failure):
    if failure.kwargs.get("stable") or failure.error.wrong is None:
        return False
    stable = torch.argsort(*failure.args, **failure.kwargs | {"stable": True})
    return torch.equal(to_torch(leaves(failure.result)[-1]), stable)


def _only_at_repeated_indices(dimensions):
    def explains(failure):
        if failure.error.what != "gradient[0]: values":
            return False
        indices = failure.args[1].flatten(-dimensions)
        is_repeated = (indices.unsqueeze(-1) == indices.unsqueeze(-2)).sum(-1) > 1
        return is_repeated[failure.error.wrong.flatten(-dimensions)].all()

    return explains


def _has_the_accuracy_of_its_weights(failure):
    if failure.dtype != torch.float64 or failure.kwargs.get("aweights") is None:
        return False
    expected = torch.cov(*failure.args, **failure.kwargs)
    is_close = torch.allclose(to_torch(failure.result), expected, rtol=1.3e-6, atol=0)
    return failure.error.what == "result: values" and is_close


def _rounds_within(tolerances, dtype=torch.float32):
    return lambda f: f.dtype == dtype and f.error.distance <= tolerances


def _only_at_poles(failure):
    wrong, x = failure.error.wrong, failure.args[0]
    if wrong is None or x.is_floating_point():
        return False
    return (x[wrong] <= 0).all() and to_torch(failure.result)[wrong].isinf().all()


DIFFERENCES = [
    Difference(("sort", "argsort"), "sorting is always stable", _is_the_stable_order),
    Difference(("kthvalue", "topk"), "ties go by position", _picks_equal_elements(2)),
    Difference(("mode",), "the index is the value's last", _picks_equal_elements(1)),
    Difference(
        (
            *(f"polygamma.polygamma_n_{n}" for n in range(5)),
            "special.polygamma.special_polygamma_n_0",
        ),
        "polygamma is infinite at its poles, where PyTorch's is merely large",
        _only_at_poles,
    ),
    Difference(
        ("trapezoid", "trapz", "cumulative_trapezoid"),
        "integers become floats first, so nothing wraps around",
        lambda f: f.dtype in (torch.int8, torch.uint8) and f.error.what == "result: values",
    ),
    Difference(
        ("as_strided_scatter",),
        "PyTorch's gradient of the input fails its own gradcheck",
        lambda f: f.error.what == "gradient[0]: values",
    ),
    *(
        Difference(
            (f"nn.functional.max_unpool{n}d",),
            "of the values with one index, only the one that is written gets a gradient",
            _only_at_repeated_indices(n),
        )
        for n in (1, 2, 3)
    ),
    Difference(
        ("nn.functional.ctc_loss",),
        "PyTorch's gradient is right only behind a log_softmax, where test_ctc_loss.py compares it",
        lambda f: f.error.what == "gradient[0]: values",
    ),
    Difference(
        ("native_group_norm",),
        "the mean and reciprocal deviation are not differentiable",
        lambda f: f.error.what in ("result[1]: requires_grad", "result[2]: requires_grad"),
    ),
    Difference(
        ("sum_to_size",),
        "with nothing to sum it returns its input, even one of no dimensions",
        lambda f: f.args[0].dim() == 0 and torch.equal(to_torch(f.result), f.args[0]),
    ),
    Difference(
        ("complex", "polar", "view_as_complex"),
        "there is no complex32",
        lambda f: f.dtype == torch.float16 and f.error.what.startswith("DTypeError"),
    ),
    Difference(
        ("addbmm",),
        "an op in place never resizes its operand",
        lambda f: f.form == "in place" and "the result has the shape" in f.error.what,
    ),
    Difference(
        ("cov",),
        "float32 weights are added in float32, in another order",
        _has_the_accuracy_of_its_weights,
        is_certain=False,
    ),
    Difference(
        ("addbmm", "linalg.multi_dot", "nn.functional.conv_transpose3d"),
        "a blocked matmul adds in another order, which shows where a float32 sum cancels",
        lambda f: f.backend != "reference" and _rounds_within(8)(f),
        is_certain=False,
    ),
    Difference(
        ("grid_sampler_3d",),
        "sim's scatter adds in float32 and in any order, as a GPU's does",
        lambda f: f.backend == "sim" and "gradient[0]" in f.error.what and _rounds_within(8)(f),
        is_certain=False,
    ),
]
