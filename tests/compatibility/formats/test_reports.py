"""What `tenon conform` and `tenon bench` store, waivers, and traces."""

import json
import sys
import xml.etree.ElementTree as ET

import pytest
from built import BUILD, faulty, run, tenon_command
from stored import FILES, differences, fields_of, join, split, with_metadata

# Worded by the release that reads the report.
PROSE = ("text", "detail", "symptom")
SHARDS = [FILES / "shard_1.json", FILES / "shard_2.json"]
OPERANDS = sorted(FILES.glob("operands_*"))


def read(path):
    return json.loads(path.read_text())


def outcomes_in(report):
    return {row["prefix"] + end: row["outcome"] for row in report["cases"] for end in row["names"]}


@pytest.mark.parametrize("name", ["report.json", "interrupted.json"])
def test_a_report_loses_nothing_when_it_is_read_and_written(name, tmp_path):
    tenon_command("report", FILES / name, "--json", tmp_path / name, status=1)
    assert [*differences(read(FILES / name), read(tmp_path / name), PROSE)] == []


def test_a_report_renders_in_every_form(tmp_path):
    page, junit = tmp_path / "r.html", tmp_path / "r.xml"
    text = tenon_command(
        "report", FILES / "report.json", "--html", page, "--junit", junit, status=1
    )
    assert text.endswith("\n2 passed, 1 failed, 1 skipped\n")
    assert "FAILED op.neg.float32.sample0" in text
    assert "op.neg.float32.sample0" in page.read_text()
    cases = ET.parse(junit).findall(".//testcase")
    assert {f"{c.get('classname')}.{c.get('name')}": [part.tag for part in c] for c in cases} == {
        "runtime.ALLOC_5.upload": [],
        "kernel.abs.float32.offset": ["skipped"],
        "op.exp.float32.sample0": [],
        "op.neg.float32.sample0": ["failure"],
    }


def test_shards_merge_with_their_waivers(tmp_path):
    tenon_command("report", *SHARDS, "--json", tmp_path / "all.json")
    whole, first, second = read(tmp_path / "all.json"), *map(read, SHARDS)
    assert outcomes_in(whole) == outcomes_in(first) | outcomes_in(second)
    assert "waived" in outcomes_in(whole).values()
    assert whole["waivers"] == first["waivers"]
    assert not whole["verdict"]["partial"]


def test_a_report_is_the_baseline_of_a_new_run(tmp_path):
    cases = "runtime.ALLOC_5.upload,op.exp.float32.sample0,op.neg.float32.sample0"
    command = ["conform", "--case", cases, "--baseline", FILES / "report.json"]
    assert "0 regressions, 1 mended, 3 cases in common" in tenon_command(*command, **faulty("none"))
    without_kernels = {"TENON_BACKEND": BUILD / "test_plugins/libtenon_bare.so"}
    command[2] = "op.exp.float32.sample0"
    tenon_command(*command, "--json", tmp_path / "r.json", status=1, **without_kernels)
    regression = {"case": "op.exp.float32.sample0", "was": "passed", "now": "host"}
    assert read(tmp_path / "r.json")["regressions"] == [regression]


def test_the_failures_of_a_report_run_again():
    text = tenon_command("conform", "--rerun-failed", FILES / "report.json", **faulty("none"))
    assert text.endswith("\n1 passed, 0 failed, 0 skipped\n")


def test_waivers_excuse_the_failures_of_a_new_run(tmp_path):
    command = ["conform", "--op", "neg", "--dtype", "int8", "--shrink", "0"]
    tenon_command(*command, status=1, **faulty("shout"))
    report = tmp_path / "r.json"
    tenon_command(*command, "--waivers", FILES / "waivers.txt", "--json", report, **faulty("shout"))
    assert [(w["line"], w["pattern"], w["reason"]) for w in read(report)["waivers"]] == [
        (3, "kernel.neg.int?.*", "erratum #114: the sign is lost"),
        (5, "*.neg.*", "the same, through core"),
        (6, "runtime.ALLOC_5.large", "la mémoire est lente"),
    ]


@pytest.mark.parametrize("path", OPERANDS, ids=lambda path: path.name)
def test_a_file_of_operands_replays_with_its_own_inputs(path):
    text = tenon_command("replay", path, TENON_BACKEND="reference")
    assert "warning" not in text
    assert f"Replaying {split(path)[0]['__metadata__']['name']} on reference" in text


@pytest.mark.parametrize("entry", [0, 9999])
def test_a_kernel_is_found_wherever_the_table_has_it_now(entry, tmp_path):
    stored = FILES / "operands_kernel_gather.safetensors"
    case = json.loads(split(stored)[0]["__metadata__"]["tenon.case"]) | {"entry": entry}
    path = with_metadata(stored, {"tenon.case": json.dumps(case)}, tmp_path)
    assert "passed on reference" in tenon_command("replay", path, TENON_BACKEND="reference")
    bare = BUILD / "test_plugins/libtenon_bare.so"
    assert "has no kernel for gather" in tenon_command("replay", path, status=2, TENON_BACKEND=bare)


def test_a_call_that_was_compared_fails_where_it_failed():
    wrong_zero = faulty("V10_neg_by_subtracting")
    text = tenon_command("replay", FILES / "operands_compared.safetensors", status=1, **wrong_zero)
    assert "float32 [2, 3] strides [1, 2]" in text


def test_a_replay_tells_if_the_stored_inputs_are_not_those_of_its_case(tmp_path):
    header, data = split(FILES / "operands_kernel_add.safetensors")
    first = header["input.b"]["data_offsets"][0]
    changed = join(tmp_path / "f", header, data[:first] + b"\x55\x55" + data[first + 2 :])
    assert "draws input.b" in tenon_command("replay", changed, TENON_BACKEND="reference")


def test_every_row_of_a_bench_file_serves_as_a_baseline(tmp_path):
    stored, new = FILES / "bench.json", tmp_path / "new.json"
    rows = read(stored)["rows"]
    ops = ",".join({row["name"].split(".")[0] for row in rows})
    tenon_command("bench", "--op", ops, "--time", "0.001", "--baseline", stored, "--json", new)
    earlier = {row["name"]: row["other"] for row in read(new)["rows"] if "other" in row}
    assert earlier == {row["name"]: row["timing"] for row in rows}
    assert fields_of(read(stored)) - fields_of(read(new)) == set()


def test_a_new_trace_has_the_fields_of_the_stored_one(tmp_path):
    program = """if True:
        import tenon
        with tenon.profiler.record_function("range"):
            (tenon.ones(2, requires_grad=True) * 3).sum().backward()
        tenon.accelerator.synchronize()"""
    variables = {"TENON_BACKEND": "sim", "TENON_PROFILE": tmp_path / "trace.json"}
    assert run([sys.executable, "-c", program], **variables).returncode == 0

    def fields(trace):
        events = trace["traceEvents"]
        return fields_of(trace).union(*(fields_of(e, f"{e['ph']} {e.get('cat')}") for e in events))

    stored, new = read(FILES / "trace.json"), read(tmp_path / "trace.json")
    assert fields(stored) - fields(new) == set()
    assert new["otherData"]["format"] == "tenon.profile"


def test_newer_files_are_refused(tmp_path):
    for name in ("report.json", "bench.json"):
        (tmp_path / name).write_text(json.dumps(read(FILES / name) | {"version": 999}))
    (tmp_path / "waivers.txt").write_text("version 999\n")
    commands = [
        ["report", "report.json"],
        ["bench", "--baseline", "bench.json"],
        ["report", FILES / "report.json", "--waivers", "waivers.txt"],
    ]
    for name in ("operands_compared.safetensors", "operands_kernel_add.safetensors"):
        newer = with_metadata(FILES / name, {"tenon.operands.version": "999"}, tmp_path)
        commands.append(["replay", newer])
    for command in commands:
        message = tenon_command(*command, status=2, folder=tmp_path)
        assert "999" in message and "this release reads" in message
