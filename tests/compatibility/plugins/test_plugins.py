"""The plugins of 1.0 work with today's host, in each way that CMakeLists.txt builds them."""

import json
import os
from collections import Counter
from hashlib import sha256
from pathlib import Path

import pytest
from jobs import BUILD, PYTHON, launch, run

HERE = Path(__file__).parent
CONFORM = (BUILD / "bin/tenon", "conform")
# For each plugin, what must have passed: groups of rules, and the ops of its kernels.
RULES = {
    "plain": {"ABI", "DEVICE", "ALLOC", "KERNEL", "COMPILE"},
    "queued": {"ABI", "DEVICE", "ALLOC", "STREAM", "EVENT"},
}
OPS = {
    "plain": "copy fill add mul relu matmul",
    "queued": "copy add lt sub mul div fmod pow shift_left shift_right maximum minimum"
    " reduce gather",
}

OWN_OPS = """
import tenon

x = tenon.tensor([1.0, 2.0, 3.0], requires_grad=True)
scaled = tenon.ops.plain.scale(x, factor=5)
scaled.backward(tenon.tensor([1.0, 0.0, -1.0]))
print(scaled.tolist(), x.grad.tolist(), tenon.ops.plain.total(x.detach(), weights=[1, 10]).tolist())
try:
    tenon.ops.plain.total(tenon.ones(2, 2))
except RuntimeError as error:
    print(error)
"""


@pytest.fixture(params=["gcc", "clang", "rebuilt", "later"])
def path_of(request):
    if request.param not in os.environ["WAYS"].split():
        pytest.skip("clang was not found")
    return lambda name: BUILD / "compatibility" / request.param / f"libtenon_{name}.so"


def outcomes(report):
    """The number of cases for each op or rule, and outcome."""
    counts = Counter()
    for row in json.loads(report.read_text())["cases"]:
        counts[row["op"], row["outcome"]] += len(row["names"])
    return counts


@pytest.fixture
def conform(tmp_path):
    def run_cases(plugin, *flags):
        report = tmp_path / "report.json"
        run(*CONFORM, "--jobs", 1, "--json", report, *flags, TENON_BACKEND=plugin)
        return outcomes(report)

    return run_cases


def test_the_frozen_files_are_unchanged():
    listed = [line.split("  ") for line in (HERE / "1.0.sha256").read_text().splitlines()]
    found = {
        str(path.relative_to(HERE)): sha256(path.read_bytes()).hexdigest()
        for path in (HERE / "1.0").rglob("*")
        if path.is_file()
    }
    assert found == {name: digest for digest, name in listed}, "they stand for what users have"


@pytest.mark.parametrize("name", RULES)
def test_the_rules_hold(path_of, conform, name):
    counts = conform(path_of(name), "--tier", "runtime")
    assert {rule.split("-")[0] for rule, outcome in counts if outcome == "passed"} >= RULES[name]
    # Only of memory may something be out of the suite's sight, as an opaque handle's alignment is.
    assert {rule.split("-")[0] for rule, outcome in counts if outcome == "skipped"} <= {"ALLOC"}


@pytest.mark.parametrize("name", OPS)
def test_the_kernels_pass_directly_and_through_core(path_of, conform, name):
    # With --op, each of these must be checked on the device.
    ops = OPS[name].split()
    counts = conform(path_of(name), "--level", "smoke", "--op", ",".join(ops))
    assert {op for op, outcome in counts if outcome == "passed"} >= set(ops)


def test_subgraphs_pass(path_of, conform):
    counts = conform(path_of("plain"), "--op", "subgraphs")
    assert counts["subgraphs", "passed"] >= 20


def test_collectives_pass(path_of, tmp_path):
    report = tmp_path / "report.json"
    launch(2, *CONFORM, "--json", report, TENON_BACKEND=path_of("queued"))
    passed = {rule for rule, outcome in outcomes(report) if outcome == "passed"}
    assert passed >= {"COLL-1", "COLL-2", "COLL-4", "COLL-5", "COLL-6"}


def test_options_and_ops_of_its_own_work(path_of):
    plugin = {"TENON_BACKEND": path_of("plain")}
    output = run(*PYTHON, "-c", OWN_OPS, TENON_OPTIONS="gain=3", **plugin).stdout
    assert output.startswith("[5.0, 10.0, 15.0] [5.0, 0.0, -5.0] [18.0, 180.0]\n")
    assert "x must have one dimension" in output

    flags = ("--op", "ABI-1")
    assert (
        "Plain green device" in run(*CONFORM, *flags, TENON_OPTIONS="label=green", **plugin).stdout
    )
    refusal = run(*CONFORM, *flags, TENON_OPTIONS="gain=7", succeeds=False, **plugin)
    assert "any gain but 7" in refusal.stderr
