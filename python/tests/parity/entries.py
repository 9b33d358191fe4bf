"""PyTorch's OpInfo entries, and the ways to call each one in either library."""

import functools
import random
import types
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db

import tenon

from .transfer import DTYPES

# Entries that are not named after what they call.
PATHS = {
    "__rdiv__": "__rtruediv__",
    "cauchy": "cauchy_",
    "cdouble": "Tensor.cdouble",
    "cfloat": "Tensor.cfloat",
    "exponential": "exponential_",
    "geometric": "geometric_",
    "log_normal": "log_normal_",
    "normal.in_place": "normal_",
    "uniform": "uniform_",
}


class Form(NamedTuple):
    """One way to call an entry."""

    name: str
    theirs: Callable
    ours: Callable


def find(root, path):
    """The attribute with a dotted name, or None."""
    try:
        return functools.reduce(getattr, path.split("."), root)
    except AttributeError:
        return None


def _path(entry):
    return PATHS.get(entry.full_name, entry.name)


def _is_wrapper(function):
    return (getattr(function, "__module__", None) or "").startswith("torch.testing")


def _rebind(wrapper, library):
    """An entry's lambda, calling `library`. It no longer hides its use of random numbers."""
    names = {"torch": library, "wrapper_set_seed": lambda op, *args, **kw: op(*args, **kw)}
    return types.FunctionType(
        wrapper.__code__,
        wrapper.__globals__ | names,
        argdefs=wrapper.__defaults__,
        closure=wrapper.__closure__,
        kwdefaults=wrapper.__kwdefaults__,
    )


def _thin_magnitudes(u, s, vh):
    """With zeros for the vectors that only complete a basis."""
    k = s.shape[-1]
    u, vh = u.abs(), vh.abs()
    u[..., k:] = vh[..., k:, :] = 0
    return u, s, vh


# What is settled of results whose signs are free.
SETTLED = {"linalg.eigh": lambda w, v: (w, v.abs()), "linalg.svd": _thin_magnitudes}


def _settled(function, settle):
    def call(*args, **kwargs):
        results = function(*args, **kwargs)
        if "out" not in kwargs:
            return settle(*results)
        return [out.copy_(x) for out, x in zip(results, settle(*results), strict=True)]

    return call


def _form(name, theirs, path):
    if path in SETTLED:
        return Form(name, *(_settled(f, SETTLED[path]) for f in (theirs, find(tenon, path))))
    if _is_wrapper(theirs):
        return Form(name, _rebind(theirs, torch), _rebind(theirs, tenon))

    def missing(*args, **kwargs):
        raise AttributeError(f"there is no tenon.{path}")

    return Form(name, theirs, find(tenon, path) or missing)


def function_form(entry):
    path = _path(entry)
    is_function = find(torch, path) is not None and not path.startswith("__")
    return _form("function", entry.op, path if is_function else f"Tensor.{path}")


def other_forms(entry):
    """The methods, operators and out= that the entry has, and the aliases that both have."""
    path = _path(entry)
    if entry.method_variant not in (None, entry.op):
        yield _form("method", entry.method_variant, f"Tensor.{path}")
    if isinstance(entry.inplace_variant, functools.partial):
        ours = functools.partial(function_form(entry).ours, **entry.inplace_variant.keywords)
        yield Form("in place", entry.inplace_variant, ours)
    elif entry.inplace_variant is not None:
        name = getattr(entry.inplace_variant, "__name__", f"{path}_")
        is_method = hasattr(torch.Tensor, name)
        yield _form("in place", entry.inplace_variant, f"Tensor.{name}" if is_method else name)
    if entry.operator_variant is not None:
        yield Form("operator", entry.operator_variant, entry.operator_variant)
    if entry.inplace_operator_variant is not None:
        operator = entry.inplace_operator_variant
        yield Form("operator in place", operator, operator)
    if entry.supports_out:
        yield function_form(entry)._replace(name="out")
    for alias in entry.aliases:
        if find(tenon, alias.name) is not None and not _is_wrapper(entry.op):
            yield _form(f"alias {alias.name}", alias.op, alias.name)


def dtypes_of(entry):
    return [dtype for dtype in DTYPES if dtype in entry.supported_dtypes("cpu")]


def differentiable_dtypes(entry):
    supported = entry.supported_backward_dtypes("cpu") if entry.supports_autograd else ()
    return [d for d in (torch.float64, torch.float32) if d in supported and d in dtypes_of(entry)]


def _first_example(x):
    return x[:1].detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x


def samples_of(entry, dtype, requires_grad=False, seed=0):
    """Each sample as (args, kwargs). They are the same in every run, whatever ran before."""
    # torch.manual_seed would format the whole stack, for each kind of GPU.
    torch.default_generator.manual_seed(seed)
    random.seed(seed)  # Some entries draw their attributes from this.
    samples = entry.sample_inputs_func(entry, "cpu", dtype, requires_grad)
    if entry.name == "grid_sampler_3d":
        # Its large batches, which PyTorch runs only on MPS, hold 20 times the elements of all other
        # entries together. Examples are sampled apart, so one shows as much as twenty.
        samples = [s.transform(_first_example) if s.input.numel() > 100_000 else s for s in samples]
    return [((sample.input, *sample.args), dict(sample.kwargs)) for sample in samples]


def _is_shared(entry):
    path = _path(entry)
    exists = find(tenon, path) is not None or find(tenon.Tensor, path) is not None
    return exists and bool(dtypes_of(entry))


ALL = {entry.full_name: entry for entry in op_db}
SHARED = {name: entry for name, entry in ALL.items() if _is_shared(entry)}
