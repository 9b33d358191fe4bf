"""Every op means what it meant when it was released.

Conformance holds core and each plugin to `reference`. That alone would let them all change a
convention together, and break the kernels that were shipped. These tests hold `reference` itself.
"""

import copy
import hashlib
import json
import math
import re
from pathlib import Path

import pytest
import records
from built import BUILD
from stored_calls import ABI, Reference

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("[0-9]*/*"))
CALLS = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]
SIGNATURES = dict(re.findall(r"(?m)^op (\w+) = \d+, \w+: \w+\((.*)\) ->", ABI))


@pytest.fixture(scope="module")
def reference():
    return Reference(BUILD / "lib/tenon/libtenon_reference.so")


def calls_of(op):
    return [call for call in CALLS if call["op"] == op]


def check(call, results):
    for index, (output, found) in enumerate(zip(call["outputs"], results, strict=True)):
        if output.get("open") == "all":
            continue
        view = abs if output.get("open") == "signs" else lambda value: value
        expected = [*map(view, output["values"])]
        if output["dtype"] == "float64":
            expected = pytest.approx(expected, rel=1e-11, abs=1e-13, nan_ok=True)
        assert [*map(view, found)] == expected, f"output {index} has changed, with {call['attrs']}"


def test_no_stored_call_has_changed():
    sums = [f"{hashlib.sha256(x.read_bytes()).hexdigest()}  {x.relative_to(HERE)}" for x in FILES]
    records.check(HERE / "checksums.txt", sums)


@pytest.mark.parametrize("op", SIGNATURES)
def test_the_reference_gives_the_stored_results(reference, op):
    assert calls_of(op), "it needs stored calls: see stored_calls.py"
    for call in calls_of(op):
        check(call, reference.results(call))


@pytest.mark.parametrize("op", SIGNATURES)
def test_the_calls_have_each_optional_input_and_flag_both_ways(op):
    inputs, _, attrs = SIGNATURES[op].partition(";")
    calls = calls_of(op)
    for index, parameter in enumerate(inputs.split(", ")):
        if "?" in parameter:
            assert {call["inputs"][index] is None for call in calls} == {False, True}, parameter
    kinds = dict(re.findall(r"(\w+): (\w+)", attrs))
    assert all(list(call["attrs"]) == list(kinds) for call in calls)
    for name, kind in kinds.items():
        least = {"bool": {False, True}, "combiner": {0, 1, 2, 3}}.get(kind, set())
        assert {call["attrs"][name] for call in calls if least} >= least, name


def mask_of_ones_and_zeros(call, run):
    if mask := call["inputs"][3]:
        mask["values"] = [0.0 if value else -math.inf for value in mask["values"]]
    return run(call)


def step_from_zero(call, run):
    call["attrs"]["step"] += 1
    return run(call)


def variance_for_rstd(call, run):
    out, mean, rstd = run(call)
    return out, mean, [value**-2 for value in rstd]


def indices_across_channels(call, run):
    values, indices = run(call)
    before, after = (math.prod(x[0]["shape"][2:]) for x in (call["inputs"], call["outputs"]))
    return values, [index + i // after * before for i, index in enumerate(indices)]


@pytest.mark.parametrize(
    ("op", "changed_kernel"),
    [
        ("attention", mask_of_ones_and_zeros),
        ("adam_step", step_from_zero),
        ("layer_norm", variance_for_rstd),
        ("max_pool", indices_across_channels),
    ],
)
def test_another_convention_is_caught(reference, op, changed_kernel):
    with pytest.raises(AssertionError, match="has changed"):
        for call in calls_of(op):
            check(call, changed_kernel(copy.deepcopy(call), reference.results))
