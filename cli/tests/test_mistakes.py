"""What a vendor is told about the likely mistakes in a first plugin."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
PLUGIN = re.search(r"(?s)```c\n(// acme.c.*?)```", README)[1]
ENTRY = "TENON_OP_RELU, TENON_DTYPE(TENON_FLOAT32), relu"
LOOP = "out[i] = x[i] <= 0 ? 0 : x[i];"


def build(shell, *edits):
    """The README's plugin, with each (old, new) replaced."""
    source = PLUGIN
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    (shell.folder / "acme.c").write_text(source)
    sdk, dlpack = ROOT / "sdk_include", os.environ["TENON_DLPACK_DIR"]
    shell(f"cc -shared -fPIC -I '{sdk}' -I '{dlpack}' acme.c -o libtenon_acme.so")
    shell.environment["TENON_BACKEND"] = "./libtenon_acme.so"


def warnings(shell):
    return shell("tenon conform --tier runtime --list >/dev/null")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("TENON_OP_ADD, TENON_FLOAT32", "add declares int16, which is what a bare TENON_FLOAT32"),
        ("TENON_OP_ADD, TENON_FLOAT16 | TENON_FLOAT32", "bare TENON_FLOAT32 | TENON_FLOAT16"),
        ("TENON_OP_EXP, TENON_BFLOAT16", "bare TENON_BFLOAT16 means. It can never run"),
        ("TENON_OP_EXP, TENON_DTYPE(TENON_INT32)", "exp declares int32. It can never run"),
    ],
)
def test_a_doubtful_set_of_dtypes_is_named(shell, entry, said):
    build(shell, (ENTRY, f"{entry}, relu"))
    assert said in warnings(shell)
    assert "A set is TENON_DTYPE(x)" in warnings(shell)


def test_a_bare_dtype_of_the_device_is_named_with_the_entries_that_it_silences(shell):
    build(shell, ("info->alignment = 16;", "info->dtypes = TENON_FLOAT32;"))
    said = shell("tenon ops --missing")
    assert "the device declares int16, which is what a bare TENON_FLOAT32 means" in said
    assert "relu declares float32. It can never run" in said


@pytest.mark.parametrize(
    "entries",
    [
        ["TENON_OP_BITWISE_AND, TENON_DTYPE(TENON_INT16)"],
        ["TENON_OP_ADD, TENON_DTYPE(TENON_INT16)", "TENON_OP_ADD, TENON_DTYPE(TENON_INT32)"],
        ["TENON_OP_ADD, TENON_DTYPE(TENON_INT16)", "TENON_OP_ADD, TENON_DTYPES_FLOAT"],
        ["TENON_OP_EXP, TENON_DTYPES_ALL"],
    ],
)
def test_a_set_that_is_meant_draws_no_warning(shell, entries):
    table = ")}, {TENON_KERNEL(".join(f"{entry}, relu" for entry in entries)
    build(shell, (ENTRY, table), (".kernel_count = 1", f".kernel_count = {len(entries)}"))
    assert warnings(shell) == ""


@pytest.mark.parametrize("backend", ["cpu", "reference", "sim", "npu"])
def test_a_shipped_plugin_draws_no_warning(shell, backend):
    shell.environment["TENON_BACKEND"] = backend
    assert warnings(shell) == ""


def test_a_run_on_the_host_says_which_dtype_has_no_entry(shell):
    build(shell)
    said = shell("tenon conform --case op.exp.float64.sample0", status=1)
    assert "no kernel entry takes these calls in float64" in said


def test_a_kernel_that_adds_to_its_output_is_told_so(shell):
    build(shell, (LOOP, LOOP.replace(" = ", " += ")))
    said = shell("tenon conform --op relu --tier kernel --fail-fast --shrink 0", status=1)
    assert "a read of the output before it is written, against KERNEL-2" in said


def test_a_kernel_that_fails_keeps_a_row_among_the_routes(shell):
    build(shell, (LOOP, "out[i] = x[i] - 1;"))
    said = shell("tenon conform --op relu --dtype float32,float64 --shrink 0", status=1)
    assert re.search(r"(?m)^host +in float64: relu\nfailed +in float32: relu$", said)


def test_a_plugin_as_an_argument_is_pointed_to_the_variable(shell):
    said = shell.refusal("tenon conform ./libtenon_acme.so")
    assert "TENON_BACKEND=./libtenon_acme.so tenon conform" in said
