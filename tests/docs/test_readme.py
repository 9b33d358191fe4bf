"""The README's plugin passes conformance and trains, and its wrong kernel fails as pictured."""

import sys

from pages import README, blocks_of, expect
from readme_plugin import WRONG_KERNEL, set_out


def test_the_plugin_passes_and_runs_the_program(shell):
    output = shell(set_out(shell.folder))
    expect(output, "Checking acme:0...\nPASS. It meets the profile runtime.")
    shell("cc -std=c99 -Wall -pedantic -Werror -fsyntax-only -I sdk_include -I .deps/*/* acme.c")
    shell.environment["TENON_BACKEND"] = "./libtenon_acme.so"
    expect(shell("tenon conform --op relu"), "native ... in float32: relu\nPASS...")

    [program] = blocks_of(README, "python")
    (shell.folder / "train.py").write_text(program.text + "print(model[0].weight.grad.device)")
    expect(shell(f"PYTHONPATH=$BUILD/python '{sys.executable}' train.py"), "acme:0")


def test_the_wrong_kernel_is_caught(shell):
    output = shell(set_out(shell.folder, WRONG_KERNEL), status=1)
    expect(output, "  relu: KERNEL-1: out at ... is 0, expected nan, for x = nan...\n  rerun: ...")
