"""The ranking of `tenon run`. cli/tests/run_test.cpp has its statuses and signals."""

import re
import signal

from processes import TENON, python, run


def ranked(folder, program, backend, status=0):
    command = [TENON, "run", "--by", "bytes", "--", *python(program)]
    report = run(folder, command, status, TENON_BACKEND=backend).stderr
    row = r"(\w+) on \w+ +(\w+) +(\d+) +\S+ \w+ +\S+% +(\S+ \w+)\n +why: +(.*)\n +write: (.*)"
    return re.findall(row, report), report


def test_each_kernel_comes_with_its_cause_its_bytes_and_what_it_must_take(tmp_path):
    program = """
    x = tenon.ones(32, 32)
    for _ in range(3):
        x.t().sum(0, keepdim=True)
    x.exp()
    x[0].mul_(2)
    """
    rows, report = ranked(tmp_path, program, "narrow")
    by_op = {row[0]: row[1:] for row in rows}
    assert by_op["reduce"] == (
        "adapted",
        "3",
        "12.0 KiB",
        "no kernel takes these operands",
        "reduce in float32, with TENON_LAYOUT_DENSE",
    )
    assert by_op["exp"][0] == "host"
    assert by_op["exp"][3] == "its kernel declined: exp takes at most 1000 elements"
    assert by_op["mul"][4].endswith("CONTIGUOUS, TENON_KERNEL_IN_PLACE, TENON_KERNEL_SCALARS")
    assert rows[0][0] == "reduce" and "`tenon ops --describe reduce`" in report


def test_a_fallback_names_the_primitive_that_its_decomposition_lacks(tmp_path):
    rows, _ = ranked(tmp_path, "tenon.tensor([1.0] * 256).sigmoid()", "bare")
    ((op, route, calls, _, why, _),) = rows
    assert (op, route, calls) == ("sigmoid", "host", "1")
    assert re.search(r"needs \w+ in float32", why)


def test_pieces_are_not_counted_twice_and_processes_count_however_they_end(tmp_path):
    program = """
    import os
    x = tenon.ones(4)
    if os.fork() == 0:
        x.half().relu()
        os._exit(0)
    os.wait()
    x.relu()
    os.kill(os.getpid(), 9)
    """
    rows, report = ranked(tmp_path, program, "primitives", status=-signal.SIGKILL)
    assert [row[:3] for row in rows] == [("relu", "decomposed", "2")]
    assert "relu in float16, float32" in rows[0][5]
    assert "4 calls of ops" in report and "in 2 processes" in report


def test_a_program_that_is_native_throughout_is_told_so(tmp_path):
    rows, report = ranked(tmp_path, "tenon.ones(4).exp()", "sim")
    assert rows == [] and "All were native" in report and "the host's" not in report
