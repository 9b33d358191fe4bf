"""Runs PyTorch's OpInfo database in float32 on the device tenon, beside PyTorch's CPU.

As a program it runs the entries that it is given, or all, and prints the counts.
"""

import random
import sys
import warnings

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import SEED
from torch.utils._pytree import tree_flatten, tree_map

import tenon
import tenon.torch

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided"}
UNINITIALISED |= {"new_empty", "new_empty_strided"}
RANDOM = {"bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal"}
RANDOM |= {"rand_like", "randint", "randint_like", "randn", "randn_like", "uniform"}
RANDOM |= {"pca_lowrank", "svd_lowrank", "nn.functional.multi_head_attention_forward"}
RANDOM |= {
    f"nn.functional.{name}"
    for name in (
        "alpha_dropout",
        "dropout",
        "dropout2d",
        "dropout3d",
        "fractional_max_pool3d",
        "rrelu",
    )
}


def name_of(entry):
    return ".".join(filter(None, (entry.name, entry.variant_test_name)))


def is_judged(entry):
    return (
        entry.name not in UNINITIALISED | RANDOM
        and name_of(entry) != "nn.functional.feature_alpha_dropout.with_train"
        and not entry.name.startswith("jiterator")
        and torch.float32 in entry.supported_dtypes("cpu")
    )


ENTRIES = {name_of(entry): entry for entry in op_db if is_judged(entry)}


def is_tensor(value):
    return isinstance(value, torch.Tensor)


def on_device(value):
    """With the same strides and offset, in a copy of the whole storage."""
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return "tenon"
    if not is_tensor(value):
        return value
    if value.layout != torch.strided:
        return value.to("tenon")
    memory = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to("tenon")
    moved = memory.as_strided(value.shape, value.stride(), value.storage_offset())
    return moved.requires_grad_(value.requires_grad)


def first_example(x):
    return x[:1].detach().clone().requires_grad_(x.requires_grad) if is_tensor(x) else x


def reseed():
    random.seed(SEED)
    np.random.seed(SEED)
    torch.default_generator.manual_seed(SEED)


def samples_of(entry, requires_grad=False):
    """Those of entry.sample_inputs, which would format the whole stack three times for each."""
    reseed()
    for sample in entry.sample_inputs_func(entry, "cpu", torch.float32, requires_grad):
        # PyTorch runs these only on MPS. One example of a batch shows as much as twenty.
        is_large = entry.name == "grid_sampler_3d" and sample.input.numel() > 100_000
        yield sample.transform(first_example) if is_large else sample
        reseed()


def draws_numbers(entry, sample):
    if "fractional_max_pool" in entry.name:
        return sample.kwargs.get("_random_samples") is None
    return sample.kwargs.get("dropout_p", 0) > 0 and sample.kwargs.get("training", True)


def compare(actual, expected):
    actual, expected = tree_flatten(actual)[0], tree_flatten(expected)[0]
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        if not is_tensor(wanted):
            assert got == wanted or (got != got and wanted != wanted), (got, wanted)
            continue
        assert got.device.type == "tenon"
        # Sums that cancel are only as accurate as their largest terms.
        largest = 1.0
        if wanted.layout == torch.strided and wanted.is_floating_point() and wanted.numel():
            largest = max(largest, wanted.detach().nan_to_num(0, 0, 0).abs().max().item())
        loose = wanted.is_floating_point() or wanted.is_complex()
        tolerances = {"rtol": 1e-4, "atol": 1e-5 * largest} if loose else {}
        torch.testing.assert_close(got.cpu(), wanted, equal_nan=True, **tolerances)


def gradients(results, operands):
    results = [r for r in tree_flatten(results)[0] if is_tensor(r) and r.requires_grad]
    leaves = [x for x in tree_flatten(operands)[0] if is_tensor(x) and x.requires_grad]
    if not results or not leaves:
        return []
    numbers = torch.Generator().manual_seed(0)
    weights = [torch.rand(r.shape, dtype=r.dtype, generator=numbers).to(r.device) for r in results]
    return torch.autograd.grad(results, leaves, weights, allow_unused=True)


def both_sides(entry, sample):
    theirs = (sample.input, sample.args, sample.kwargs)
    ours = tree_map(on_device, theirs)
    if entry.is_factory_function:  # Some of its samples name no device.
        ours = (*ours[:2], ours[2] | {"device": "tenon"})
    # Its indices must stay on the CPU.
    return (ours[0], *theirs[1:]) if entry.name == "tensor_split" else ours, theirs


def check_sample(entry, sample):
    ours, theirs = both_sides(entry, sample)
    try:
        expected = entry(theirs[0], *theirs[1], **theirs[2])
    except RuntimeError:  # Some ops take only contiguous tensors.
        with pytest.raises(RuntimeError):
            entry(ours[0], *ours[1], **ours[2])
        return
    actual = entry(ours[0], *ours[1], **ours[2])
    compare(actual, expected)
    if entry.supports_autograd:
        finish = sample.output_process_fn_grad
        compare(gradients(finish(actual), ours), gradients(finish(expected), theirs))


def with_out(entry, x, args, kwargs):
    results = entry(x, *args, **kwargs)
    outs = [result.new_empty(0) for result in tree_flatten(results)[0]]
    entry(x, *args, **kwargs, out=outs[0] if is_tensor(results) else tuple(outs))
    return outs


def in_place(entry, x, args, kwargs):
    target = x.clone()
    assert entry.inplace_variant(target, *args, **kwargs) is target
    return target


def check_forms(name):
    """Results are contiguous where the CPU's are, and `out=` and in place work where they do."""
    entry = ENTRIES[name]
    for sample in samples_of(entry):
        if draws_numbers(entry, sample):
            continue
        ours, theirs = both_sides(entry, sample)
        results = [tree_flatten(entry(x, *args, **kw))[0] for x, args, kw in (ours, theirs)]
        for got, wanted in zip(*results, strict=True):
            # Any view() of one dimension works, whatever its stride.
            if is_tensor(wanted) and wanted.dim() > 1 and wanted.is_contiguous():
                assert got.is_contiguous(), (got.shape, got.stride())
        forms = [with_out] if entry.supports_out and all(map(is_tensor, results[1])) else []
        forms += [in_place] if entry.inplace_variant and not sample.broadcasts_input else []
        for form in forms:
            try:
                expected = form(entry, *theirs)
            except (RuntimeError, TypeError):  # Such as in place, for a result of another dtype.
                continue
            compare(form(entry, *ours), expected)


def check(name):
    """Raises unless all samples agree, in values and gradients. Returns the ops that fell back."""
    entry = ENTRIES[name]
    before = tenon.fallback_counts()
    checked = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for contiguous in (True, False):
            for sample in samples_of(entry, entry.supports_autograd):
                if not draws_numbers(entry, sample):
                    check_sample(entry, sample if contiguous else sample.noncontiguous())
                    checked += 1
    torch.accelerator.synchronize()
    assert checked, "it has no samples"
    return sorted(op for op, count in tenon.fallback_counts().items() if count != before.get(op))


def main(names):
    tenon.set_fallback_policy("allow")
    agreeing = native = 0
    for name in names:
        try:
            fallbacks = check(name)
        except Exception as error:
            print(f"DIFFERS {name}: {' '.join(str(error).split())[:300]}", flush=True)
            continue
        agreeing += 1
        native += not fallbacks
        if fallbacks:
            print(f"falls back {name}: {', '.join(fallbacks)}", flush=True)
    print(f"{agreeing} of {len(names)} entries agree, {native} with no fallback")


if __name__ == "__main__":
    main(sys.argv[1:] or list(ENTRIES))
