"""When a result of Tenon's counts as PyTorch's."""

import torch
from torch.testing._comparison import default_tolerances
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride

import tenon

from .transfer import DTYPES, RESULT_DTYPES, to_torch

# An override counts if it is for every test, or for one that compares eager results on these
# samples.
_EAGER_CLASSES = (None, "TestCommon", "TestUnaryUfuncs", "TestBinaryUfuncsDevice", "TestDecomp")
_EAGER_TESTS = (None, "test_noncontiguous_samples", "test_numpy_refs", "test_comprehensive")


class MismatchError(AssertionError):
    """For values, `wrong` marks those that differ, and `distance` is our worst from float64's."""

    def __init__(self, what, ours=None, theirs=None, wrong=None, distance=torch.inf):
        super().__init__(what)
        self.what, self.ours, self.theirs = what, ours, theirs
        self.wrong, self.distance = wrong, distance

    def __str__(self):
        if self.ours is None and self.theirs is None:
            return self.what
        return f"{self.what}\n    Tenon:   {self.ours}\n    PyTorch: {self.theirs}"


def tolerances(entry=None):
    """(rtol, atol) by dtype: torch.testing's defaults, and the entry's own for the CPU."""
    result = {dtype: default_tolerances(dtype) for dtype in DTYPES}
    if entry and entry.name == "linalg.svd":
        # The vectors' gradient divides each LAPACK's own rounding by the gaps between the values.
        result[torch.float32] = (1e-4, 1e-4)
    for info in entry.decorators if entry else ():
        if (
            getattr(info, "device_type", None) not in (None, "cpu")
            or getattr(info, "cls_name", None) not in _EAGER_CLASSES
            or getattr(info, "test_name", None) not in _EAGER_TESTS
            or not getattr(info, "active_if", True)
        ):
            continue
        for override in getattr(info, "decorators", [info]):
            if isinstance(override, (precisionOverride, toleranceOverride)):
                for dtype in override.d.keys() & result.keys():
                    given = override.d[dtype]
                    own = (given.rtol, given.atol) if isinstance(given, tuple) else (0, given)
                    result[dtype] = tuple(map(max, result[dtype], own))
    return result


def _distance(values, exact):
    """The error of each element in default tolerances, where `exact` is in float64."""
    rtol, atol = default_tolerances(values.dtype)
    rounded = exact.to(values.dtype)
    same = (values == rounded) | (values.isnan() & rounded.isnan())
    distance = (values.double() - exact).abs() / (atol + rtol * exact.abs())
    return torch.where(same, 0, distance.nan_to_num(torch.inf, torch.inf))


def _pairs(z):
    return None if z is None else torch.view_as_real(z.resolve_conj())


def _compare_values(what, ours, theirs, bounds, exact):
    if theirs.is_complex():
        _compare_values(what, _pairs(ours), _pairs(theirs), bounds, lambda: _pairs(exact()))
        return
    if torch.equal(ours, theirs):
        return
    wrong = ours != theirs
    truth, distance = None, torch.inf
    if theirs.is_floating_point():
        rtol, atol = bounds[theirs.dtype]
        wrong = ~torch.isclose(ours.double(), theirs.double(), rtol, atol, equal_nan=True)
        if not wrong.any():
            return
        # The noise may be PyTorch's: ours may be as far from float64 as its worst element is.
        truth = exact() if theirs.dtype != torch.float64 else None
        if truth is not None and truth.shape == theirs.shape:
            truth = truth.detach().to_dense().double()
            allowed = _distance(theirs, truth).nan_to_num(posinf=0).max().clamp(min=1)
            distances = _distance(ours, truth)
            wrong &= distances > allowed
            if not wrong.any():
                return
            distance = distances[wrong].max().item()
    where = wrong.flatten().nonzero().flatten()

    def first(tensor):
        return tensor.flatten()[where[:4]].tolist()

    in_float64 = "" if truth is None else f"; in float64 {first(truth)}, {distance:.1f} tolerances"
    raise MismatchError(
        f"{what}: values",
        f"{first(ours)} at {where[:4].tolist()} ({len(where)} of {ours.numel()} differ)",
        f"{first(theirs)}{in_float64}",
        wrong,
        distance,
    )


def _field_names(value):
    return getattr(value, "_fields", None) or getattr(value, "__match_args__", ())


def compare(what, ours, theirs, bounds, exact=lambda: None, values=True):
    """Raises MismatchError unless two nested results agree.

    `exact` gives PyTorch's result in float64, or None. It is called only if they are not close.
    """
    if isinstance(theirs, torch.Tensor):
        if not isinstance(ours, tenon.Tensor):
            raise MismatchError(f"{what}: type", type(ours), "a tensor")
        if ours.dtype != RESULT_DTYPES[theirs.dtype]:
            raise MismatchError(f"{what}: dtype", ours.dtype, theirs.dtype)
        if tuple(ours.shape) != theirs.shape:
            raise MismatchError(f"{what}: shape", tuple(ours.shape), tuple(theirs.shape))
        if str(ours.layout).removeprefix("tenon") != str(theirs.layout).removeprefix("torch"):
            raise MismatchError(f"{what}: layout", ours.layout, theirs.layout)
        if values and theirs.numel():
            ours, theirs = to_torch(ours.to_dense()), theirs.detach().to_dense()
            _compare_values(what, ours, theirs, bounds, exact)
    elif isinstance(theirs, (tuple, list)):
        if not isinstance(ours, (tuple, list)):
            raise MismatchError(f"{what}: type", type(ours), type(theirs))
        if len(ours) != len(theirs):
            raise MismatchError(f"{what}: length", len(ours), len(theirs))
        if _field_names(theirs) not in ((), _field_names(ours)):
            raise MismatchError(f"{what}: field names", _field_names(ours), _field_names(theirs))
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            compare(f"{what}[{i}]", *pair, bounds, lambda i=i: _item(exact(), i), values)
    elif type(ours) is not type(theirs) or (values and ours != theirs):
        raise MismatchError(f"{what}: value", repr(ours), repr(theirs))


def _item(results, i):
    return None if results is None else results[i]
