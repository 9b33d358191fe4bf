"""Waivers, baselines and filters name cases. docs/compatibility.md says which part stays."""

import os
import re
import sys
from pathlib import Path

import records
from built import BUILD, run, tenon_command

DTYPE = "(?:bool|uint8|int8|int16|int32|int64|float16|bfloat16|float32|float64)"


def listed(backend, *filters):
    return tenon_command("conform", "--list", *filters, TENON_BACKEND=backend).split()


def listed_under_mpi():
    launcher = [Path(sys.prefix, "bin/mpiexec"), "-iface", "lo", "-n", "2"]
    command = [*launcher, BUILD / "bin/tenon", "conform", "--list"]
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    ran = run(command, TENON_BACKEND="sim", PATH=path, UCX_TLS="self,sm", MPIEXEC_TIMEOUT=90)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.split()


def overloads(name):
    """These are numbered in the order of their signatures, where a new one could take a number."""
    text = tenon_command("ops", "--describe", name)
    found = re.findall(r"^(\w+\(.*\) -> .*)$(?s:.*?)^  tenon conform --op (\w+)$", text, re.M)
    assert found, text
    return [f"op.{label} is {signature}" for signature, label in found]


def test_names_are_only_added_to():
    of_rules_and_models = listed_under_mpi()
    for backend in ("cpu", "sim", "npu"):
        of_rules_and_models += listed(backend, "--tier", "runtime,model", "--level", "full")
    names = set()
    for name in of_rules_and_models:
        has_variation = name.startswith(("runtime.", "model.subgraphs."))
        names.add(".".join(name.split(".")[:3]) if has_variation else name)
    of_ops = listed("cpu", "--tier", "op")
    for backend in ("cpu", "reference"):
        of_ops += listed(backend, "--tier", "kernel", "--level", "smoke")
    for name in of_ops:
        parts = re.fullmatch(rf"((?:op|kernel)\.\w+?)(?:_entry\d+)?\.{DTYPE}\.\w+", name)
        assert parts, f"{name} is not TIER.OP.DTYPE.VARIATION"
        names.add(parts[1])
    for label in re.findall(r"^op\.(\w+)_2$", "\n".join(names), re.MULTILINE):
        names.update(overloads(label), overloads(f"{label}_2"))
    records.check(Path(__file__).with_name("case_names.txt"), names)
