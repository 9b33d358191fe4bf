"""No test here depends on how long anything takes: `ticking` has a simulated clock."""

import json
import re

import pytest
from test_describe import OPS

TICKING = "$BUILD/test_plugins/libtenon_ticking.so"
BENCH = f"TENON_BACKEND={TICKING} tenon bench --time 1e-9"


def rows_of(shell, command, status=0):
    shell(f"{command} --json rows.json", status)
    return {
        row["name"]: row for row in json.loads((shell.folder / "rows.json").read_text())["rows"]
    }


def write_baseline(shell, change):
    shell(f"{BENCH} --size small --json before.json")
    results = json.loads((shell.folder / "before.json").read_text())
    change(results)
    (shell.folder / "before.json").write_text(json.dumps(results))


def scaled(**factors):
    def change(results):
        for key, factor in factors.items():
            results["rows"][0]["timing"][key] *= factor

    return change


def test_time_and_bandwidth_come_from_the_devices_own_clock(shell):
    # 128 x 768 elements at 1 ns and 12 bytes each.
    row = r"add +float32 +\[128,768\] +native +events +98.3 us +0% +12.0 +-\n"
    assert re.search(row, shell(f"{BENCH} --size small"))


def test_every_op_has_a_problem_on_which_two_backends_agree(shell):
    rows = rows_of(shell, "TENON_BACKEND=reference tenon bench --size tiny --time 1e-9")
    assert {name.split(".")[0] for name in rows} == set(OPS)
    assert all(row["timing"]["checked"] for row in rows.values())
    assert rows["matmul.float32.tiny"]["flops"] == 2 * 16**3
    assert rows["convolution.float32.tiny"]["flops"] == 2 * (4 * 8 * 8) * (4 * 3 * 3)
    assert rows["lt.float32.tiny"]["bytes"] == 8 * 32 * (4 + 4 + 1)


def test_a_stream_is_held_back_if_the_plugin_has_callbacks(shell):
    command = "TENON_BACKEND=sim tenon bench --op add --size tiny --time 1e-9 --against cpu"
    row = rows_of(shell, command)["add.float32.tiny"]
    assert (row["timing"]["clock"], row["other"]["clock"]) == ("device", "wall")


def test_fallback_is_never_shown_as_a_kernel(shell):
    rows = rows_of(shell, f"TENON_FALLBACK=error {BENCH} --size tiny --op copy,exp")
    assert {
        name: (row["timing"]["route"], row["timing"]["clock"]) for name, row in rows.items()
    } == {
        "copy.float32.tiny": ("allocator", "events"),
        "copy.float32.tiny.transposed": ("host", "wall"),
        "exp.float32.tiny": ("host", "wall"),
    }


def test_two_builds_of_one_plugin_can_be_compared(shell):
    shell(f"cp {TICKING} old.so")
    text = shell(f"{BENCH} --size tiny --against ./old.so")
    assert re.search(r"native +256 ns +1.00x\n", text)


def test_the_size_rises_only_while_calls_are_quick_enough_and_fit(shell):
    assert "add.float32.tiny" in rows_of(shell, f"{BENCH} --longest-call 1e-9")
    assert "add.float32.small" in rows_of(shell, f"{BENCH} --longest-call 1e6")
    command = "tenon bench --op fill --time 1e-9 --longest-call 1e6"
    assert list(rows_of(shell, command)) == ["fill.float32.large"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("last_element", "out differs from cpu's by up to 1,"),
        ("stopped_clock", "event_elapsed"),
    ],
)
def test_a_wrong_result_or_clock_fails_on_either_side(shell, fault, cause):
    shell.environment["TICKING_FAULT"] = fault
    assert cause in rows_of(shell, f"{BENCH} --size small", status=1)["add.float32.small"]["error"]
    command = f"tenon bench --op add --size tiny --against {TICKING}"
    assert "FAILED: the other side: " in shell(command, status=1)


def test_a_crash_costs_one_row(shell):
    rows = rows_of(shell, f"TICKING_FAULT=crash {BENCH} --size tiny,small", status=1)
    assert "SIGKILL" in rows["add.float32.tiny"]["error"]
    assert rows["add.float32.small"]["timing"]["route"] == "native"


def test_only_a_slowdown_beyond_the_limit_and_the_noise_fails(shell):
    command = f"{BENCH} --size small --baseline before.json --max-slowdown"

    def only_the_first_row(change):
        write_baseline(shell, lambda results: (change(results), results["rows"].pop()))

    only_the_first_row(scaled(seconds=0.8, lower_quartile=0.8, upper_quartile=0.8))
    assert "REGRESSED add.float32.small: it takes 25% longer" in shell(f"{command} 20", status=1)
    assert "0 of 1 regressed" in shell(f"{command} 30")
    only_the_first_row(scaled(seconds=0.8, lower_quartile=0.8, upper_quartile=1.1))
    assert "0 of 1 regressed" in shell(f"{command} 20")


def test_a_kernel_that_is_gone_is_a_regression(shell):
    shell(f'{BENCH} --op exp --size tiny --json before.json; sed -i \'s/"host"/"native"/\' *.json')
    text = shell(f"{BENCH} --size tiny --baseline before.json --max-slowdown 1e9", status=1)
    assert "REGRESSED exp.float32.tiny: its route was native, and is host" in text


def test_a_limit_that_checked_nothing_fails(shell):
    write_baseline(shell, lambda results: [row.update(call="other") for row in results["rows"]])
    text = shell(f"{BENCH} --size small --baseline before.json --max-slowdown 10", status=1)
    assert "checked nothing" in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda results: results.update(version=2), "has version 2"),
        (lambda results: results.update(format="other"), "was not written by"),
        (lambda results: results.pop("rows"), "damaged"),
        (scaled(seconds=-1), "make no sense"),
    ],
)
def test_a_bad_baseline_is_refused(shell, change, cause):
    write_baseline(shell, change)
    assert cause in shell.refusal(f"{BENCH} --baseline before.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--op matmull", "Did you mean matmul?"),
        ("--op softsign", "tenon ops --describe softsign"),
        ("--op exp --dtype bool", "nothing to time"),
        ("--dtype float8", "float8"),
        ("--size huge", "tiny"),
        ("--against acme", '--against acme: device "acme": no libtenon_acme.so'),
        ("--against cpu --baseline b.json", "excludes"),
        ("--baseline b.json", "No such file"),
        ("--max-slowdown 5", "--against or --baseline"),
        ("--against cpu --max-slowdown nan", "percentage"),
        ("--json /no/such/b.json", "cannot write"),
    ],
)
def test_a_wrong_call_gives_one_message_before_anything_is_timed(shell, arguments, cause):
    assert cause in shell.refusal(f"tenon bench {arguments}")
