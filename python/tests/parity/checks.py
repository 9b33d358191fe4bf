"""Runs all of an entry's samples through both libraries."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch.testing._internal.common_utils import set_default_dtype

import tenon

from . import entries
from .comparison import MismatchError, compare, tolerances
from .transfer import BACKENDS, DTYPES, Copy, TenonCopy, WidenedCopy, leaves, to_tenon

REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)


class Failure(NamedTuple):
    form: str
    dtype: torch.dtype
    backend: str
    args: tuple
    kwargs: dict
    error: MismatchError
    # Tenon's, if it returned one.
    result: object

    def __str__(self):
        words = [_brief(arg) for arg in self.args]
        words += [f"{name}={_brief(arg)}" for name, arg in self.kwargs.items()]
        return f"{self.form} on {self.backend}: ({', '.join(words)})\n  {self.error}"


@dataclass
class Outcome:
    compared: int = 0
    # Some values were random or uninitialised, so only their shapes and dtypes were compared.
    has_arbitrary_values: bool = False
    failures: list[Failure] = field(default_factory=list)


def _brief(value):
    if isinstance(value, torch.Tensor):
        value = value.to_dense()
        text = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        text += "" if value.is_contiguous() else f" strides {value.stride()}"
        return text + (f" {value.tolist()}" if 0 < value.numel() <= 4 else "")
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(_brief, value))}]"
    return repr(value)


def _tensors(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, (torch.Tensor, tenon.Tensor))]


def call_ours(form, copy):
    """Calls Tenon. A factory is told the device."""
    needs_device = not copy.storages and form.theirs is not torch.broadcast_shapes
    return form.ours(*copy.args, **copy.kwargs | ({"device": copy.device} if needs_device else {}))


def _owner(tensor, storages):
    """The number of the storage that the tensor's first element is in, or None."""
    for i, storage in enumerate(storages if tensor.numel() and not tensor.is_sparse else ()):
        if 0 <= tensor.data_ptr() - storage.data_ptr() < storage.numel() * storage.element_size():
            return i
    return None


class Trial:
    """PyTorch's results for one sample in one form, which Tenon must match on each backend."""

    def __init__(self, entry, form, sample, bounds):
        self.form, self.sample, self.bounds = form, sample, bounds
        self.theirs = Copy(sample)
        self.result = None
        generator = torch.get_rng_state()
        self.expected = form.theirs(*self.theirs.args, **self.theirs.kwargs)
        is_random = not torch.equal(generator, torch.get_rng_state())
        self.has_values = not (is_random or entry.has_nondeterministic_output)
        self.weights = {
            i: torch.randn(result.shape, dtype=result.dtype if result.is_complex() else None).to(
                result.dtype
            )
            for i, result in enumerate(_tensors(self.expected))
            if result.requires_grad and self.theirs.variables
        }
        self.gradients = self._gradients(torch, self.expected, self.theirs, lambda w, _: w)

    def _gradients(self, library, result, copy, convert):
        if not self.weights:
            return []
        results = _tensors(result)
        outputs = [results[i].to_dense() for i in self.weights]
        weights = list(map(convert, self.weights.values(), outputs))
        found = library.autograd.grad(outputs, copy.variables, weights, allow_unused=True)
        pairs = zip(found, copy.variables, strict=True)
        # The clone gives storage to PyTorch's symbolic zeros, which crash torch.equal.
        return [library.zeros_like(x) if grad is None else grad.clone() for grad, x in pairs]

    @functools.cached_property
    def exact(self):
        """The result, the operands afterwards and the gradients, all in float64."""
        copy = WidenedCopy(self.sample)
        try:
            with set_default_dtype(torch.float64):
                result = self.form.theirs(*copy.args, **copy.kwargs)
            return result, copy.storages, self._gradients(torch, result, copy, torch.Tensor.to)
        except REFUSALS:
            return None, None, None

    def check(self, backend):
        self.result = None
        ours = TenonCopy(self.sample, backend)
        self.result = result = call_ours(self.form, ours)
        self._compare("result", result, self.expected, 0)
        self._compare("operands' storage", ours.storages, self.theirs.storages, 1)
        pairs = zip(_tensors(result), _tensors(self.expected), strict=True)
        for i, (mine, theirs) in enumerate(pairs):
            flags = mine.requires_grad, theirs.requires_grad
            if flags[0] != flags[1]:
                raise MismatchError(f"result[{i}]: requires_grad", *flags)
            if mine.device.type != backend:
                raise MismatchError("device", mine.device, backend)
            # sim has no addresses to compare, and views are core's on every backend.
            if backend != "sim":
                owners = _owner(mine, ours.storages), _owner(theirs, self.theirs.storages)
                if owners[0] != owners[1]:
                    raise MismatchError("the operand that the result is a view of", *owners)
        gradients = self._gradients(tenon, result, ours, lambda w, _: to_tenon(w, backend))
        self._compare("gradient", gradients, self.gradients, 2)

    def _compare(self, what, ours, theirs, part):
        compare(what, ours, theirs, self.bounds, lambda: self.exact[part], self.has_values)


class Refusal:
    """A result that does not fit its operand, which Tenon must refuse to write in place too."""

    has_values = True
    result = None

    def __init__(self, form, sample):
        self.form, self.sample = form, sample

    def check(self, backend):
        try:
            call_ours(self.form, TenonCopy(self.sample, backend))
        except REFUSALS:
            return
        raise MismatchError("PyTorch refuses this")


def _through_out(form, sample, is_resized):
    """The form that gives Tenon outputs and returns them: empty ones, or ones with gaps.

    They must hold what PyTorch's function returns, as its own out= mishandles some layouts.
    """
    copy = Copy(sample)
    like = form.theirs(*copy.args, **copy.kwargs)

    def as_argument(outputs):
        return outputs[0] if torch.is_tensor(like) else tuple(outputs)

    def theirs(*args, **kwargs):
        return [result.clone() for result in _tensors(form.theirs(*args, **kwargs))]

    def ours(*args, **kwargs):
        operands = _tensors((args, kwargs))
        device = operands[0].device if operands else kwargs["device"]
        outputs = [
            to_tenon(result.new_full((0, 2) if is_resized else (*result.shape, 2), 7), device)
            for result in _tensors(like)
        ]
        outputs = [output.select(-1, 1) for output in outputs]
        form.ours(*args, **kwargs, out=as_argument(outputs))
        return outputs

    # Raises if PyTorch takes no out= with these arguments.
    form.theirs(
        *copy.args, **copy.kwargs, out=as_argument([r.new_empty(0) for r in _tensors(like)])
    )
    return form._replace(theirs=theirs, ours=ours)


def _trial(entry, form, sample, number, bounds):
    """None if PyTorch does not take the sample in this form."""
    try:
        if form.name == "out":
            form = _through_out(form, sample, is_resized=number % 2 == 1)
        return Trial(entry, form, sample, bounds)
    except REFUSALS as error:
        if form.name in ("function", "gradient"):
            raise
        does_not_fit = "can't be cast" in str(error) or "match the broadcast shape" in str(error)
        return Refusal(form, sample) if "in place" in form.name and does_not_fit else None


def _calls(entry):
    function = entries.function_form(entry)
    dtypes = entries.dtypes_of(entry)
    # The other forms share the function's arithmetic, so one float and one integer are enough.
    few = [dtype for dtype in (torch.float32, torch.int64) if dtype in dtypes] or dtypes[:1]
    for dtype in dtypes:
        samples = entries.samples_of(entry, dtype)
        yield function, dtype, samples
        for form in entries.other_forms(entry) if dtype in few else ():
            yield form, dtype, samples
    for dtype in entries.differentiable_dtypes(entry):
        yield function._replace(name="gradient"), dtype, entries.samples_of(entry, dtype, True)


def _is_shared(sample):
    dtypes = [getattr(leaf, "dtype", leaf) for leaf in leaves(sample)]
    return all(dtype in DTYPES for dtype in dtypes if isinstance(dtype, torch.dtype))


def run(entry, calls=_calls, takes=_is_shared):
    outcome = Outcome()
    bounds = tolerances(entry)
    for form, dtype, samples in calls(entry):
        for number, sample in enumerate(filter(takes, samples)):
            trial = _trial(entry, form, sample, number, bounds)
            for backend in BACKENDS if trial else ():
                outcome.compared += 1
                outcome.has_arbitrary_values |= not trial.has_values
                try:
                    trial.check(backend)
                    continue
                except MismatchError as mismatch:
                    error = mismatch.with_traceback(None)
                except Exception as other:
                    error = MismatchError(f"{type(other).__name__}: {other}")
                failure = Failure(form.name, dtype, backend, *sample, error, trial.result)
                outcome.failures.append(failure)
    return outcome


def summary(failures, limit=6):
    """The first failure of each kind, and the dtypes and backends that it happens in."""
    kinds = {}
    for failure in failures:
        kind = "".join(filter(str.isalpha, failure.error.what))[:40]
        kinds.setdefault((failure.form, kind), []).append(failure)
    lines = []
    for same in list(kinds.values())[:limit]:
        places = {str(f.dtype).removeprefix("torch.") for f in same} | {f.backend for f in same}
        lines.append(f"{same[0]}\n  {len(same)} like it, in {' '.join(sorted(places))}")
    return "\n".join(lines)
