"""`tenon conform` under mpiexec."""

import json
import re

import pytest
from jobs import BUILD, launch, run

CONFORM = (BUILD / "bin/tenon", "conform")
CROSSED = BUILD / "faulty_plugins/libtenon_crossed.so"


@pytest.mark.parametrize(
    ("backend", "ranks", "route", "variables"),
    [
        ("cpu", 3, "through the host", {}),
        ("sim", 3, "by the plugin", {}),
        ("sim", 2, "by the plugin", {"TENON_VALIDATE": 1}),
        ("npu", 2, "through the host", {}),
    ],
)
def test_the_shipped_plugins_pass(backend, ranks, route, variables):
    output = launch(ranks, *CONFORM, TENON_BACKEND=backend, **variables).stdout
    assert f"Collectives on {ranks} ranks, {route}" in output
    # npu has no callbacks to stall a stream with.
    skipped = 6 if backend == "npu" else 0
    assert re.search(rf"^[3-9]\d\d passed, 0 failed, {skipped} skipped$", output, re.M), output


def test_planted_faults_fail_their_own_cases_and_no_others(tmp_path):
    report = tmp_path / "report.json"
    flags = ("--timeout", 4, "--json", report)
    done = launch(2, *CONFORM, *flags, TENON_BACKEND=CROSSED, succeeds=False)
    assert done.returncode == 1
    rerun = re.search(r"rerun: (.* mpiexec -n 2 .*)", done.stdout)[1]
    again = run("sh", "-c", rerun.replace(" mpiexec ", " mpiexec -iface lo "), succeeds=False)
    assert "0 passed, 1 failed" in again.stdout
    cases = json.loads(report.read_text())["cases"]
    failed = {
        row["prefix"] + name: row["message"]
        for row in cases
        if row["outcome"] == "failed"
        for name in row["names"]
    }
    planted = {
        "COLL_2.all_reduce.max.int32.contiguous": "COLL-2",
        "COLL_2.all_reduce.average.bfloat16.contiguous": "COLL-2",
        "COLL_2.all_reduce.sum.bool.contiguous": "COLL-2",
        "COLL_1.broadcast.int16.stepped": "COLL-1",
        "COLL_1.all_gather.float16.contiguous": "COLL-1",
        "COLL_1.all_gather.int64.transposed": "COLL-1",
        "COLL_2.reduce_scatter.sum.float64.contiguous": "COLL-3: it changed memory outside",
        "COLL_1.all_to_all.float64.contiguous": "COLL-3: it changed its input",
        "COLL_4.broadcast.float32.stalled": "COLL-4",
        "COLL_6.abort": "COLL-6",
    }
    for name, message in planted.items():
        assert failed.get(f"runtime.{name}", "").startswith(message), name

    def family(name):
        kind, *rest = name.removeprefix("runtime.").split(".")[1:]
        return kind, rest[-2:-1]

    assert all(family(name) in map(family, planted) for name in failed)


def test_a_run_that_waits_until_its_time_out_keeps_the_rules():
    flags = ("--op", "COLL-6", "--timeout", 2)
    done = launch(2, *CONFORM, *flags, TENON_BACKEND=CROSSED, CROSSED="waits")
    assert "1 passed, 0 failed, 0 skipped" in done.stdout


def test_what_a_plugin_leaves_to_the_host_is_skipped_with_the_reason():
    for chosen in (("--op", "COLL-5"), ("--op", "broadcast", "--dtype", "int8")):
        settings = {"TENON_BACKEND": CROSSED, "CROSSED": "declines", "succeeds": None}
        output = launch(2, *CONFORM, *chosen, **settings).stdout
        assert "\n0 passed" in output and ": it went through the host" in output


def test_a_plugin_that_always_declines_to_connect_does_not_pass():
    settings = {"TENON_BACKEND": CROSSED, "CROSSED": "declines", "succeeds": False}
    done = launch(2, *CONFORM, "--dtype", "float32", **settings)
    assert done.returncode == 1
    assert "FAIL. Nothing was checked on the device: the plugin took no collective." in done.stdout
    # Sends go through the host on any plugin.
    assert "PASS" in launch(2, *CONFORM, "--op", "send", TENON_BACKEND="sim").stdout


def test_cudas_collectives_pass_over_a_stand_in_for_nccl(tmp_path):
    plugin, report = BUILD / "emulated/libtenon_linked.so", tmp_path / "report.json"
    if not plugin.exists():
        pytest.skip("the GPU emulator is not built here")
    launch(3, *CONFORM, "--json", report, TENON_BACKEND=plugin)
    rows = json.loads(report.read_text())["cases"]
    staged = [row["prefix"] for row in rows if row["outcome"] != "passed"]
    assert 0 < len(staged) < len(rows) / 2
    assert all(
        re.search(r"COLL_2.*\.(bool|int16|(min|max)\.b?float\d+)\.", name) for name in staged
    )


def test_filters_choose_cases():
    listed = launch(2, *CONFORM, "--op", "broadcast", "--dtype", "int8", "--list").stdout.split()
    layouts = ("contiguous", "transposed", "stepped", "reversed")
    assert listed == [f"runtime.COLL_1.broadcast.int8.{layout}" for layout in layouts]
    refused = launch(2, *CONFORM, "--op", "add", succeeds=False)
    assert "no case of the collectives matches add" in refused.stderr
