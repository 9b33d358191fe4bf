"""TENON_PROFILE. Python's own JSON parser reads the traces."""

import json
import re
import signal
from collections import defaultdict
from decimal import Decimal

import pytest
from processes import python, run


def events_in(path):
    """Checks what Perfetto needs: on each track, two slices nest or are apart."""
    trace = json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)
    assert trace["otherData"] == {"format": "tenon.profile", "version": 1}
    tracks = defaultdict(list)
    for event in trace["traceEvents"]:
        if event["ph"] == "X":
            assert event["dur"] >= 0
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for slices in tracks.values():
        ends = []
        for begin, end in sorted(slices, key=lambda times: (times[0], -times[1])):
            ends = [outer for outer in ends if outer > begin]
            assert all(end <= outer for outer in ends)
            ends.append(end)
    return trace["traceEvents"]


def profiled(folder, program, **variables):
    done = run(folder, python(program), TENON_PROFILE="trace.json", **variables)
    return events_in(folder / "trace.json"), done


def of(events, category):
    return [event for event in events if event.get("cat") == category]


def test_the_trace_has_ops_routes_shapes_memory_backward_and_ranges(tmp_path):
    program = """
    x = tenon.ones(256, 4, requires_grad=True)
    with tenon.profiler.record_function("step"):
        x.t().relu().sum().backward()
    tenon.ones(2, device="bare")
    """
    events, done = profiled(tmp_path, program, TENON_BACKEND="primitives")
    assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]
    ops = {(event["name"], event["args"]["device"]): event for event in of(events, "op")}
    relu, (step,) = ops["relu", "primitives:0"], of(events, "user")
    assert relu["args"]["route"] == "decomposed"
    assert relu["args"]["inputs"] == "float32[4, 256] strides [1, 4]"
    assert ops["fill", "bare:0"]["args"]["route"] == "host"
    assert step["ts"] < relu["ts"] < ops["maximum", "primitives:0"]["ts"] < step["ts"] + step["dur"]
    assert "ReluBackward" in {event["name"] for event in of(events, "backward")}
    assert next(event for event in events if event["ph"] == "C")["args"]["allocated"] == 4096
    assert re.search(r"relu +primitives:0 +decomposed +1 ", done.stderr)
    assert re.search(r'"step" +1 ', done.stderr)


def test_device_times_follow_their_ops_and_the_host_never_waits_for_them(tmp_path):
    program = """
    x = tenon.ones(64, 64)
    with tenon.Stream():
        y = tenon.ones(8).exp()
    for _ in range(20):
        x = (x @ x).softmax(0)
    print(tenon._C._synchronization_count(x.device))
    """
    events, done = profiled(tmp_path, program, TENON_BACKEND="sim")
    assert done.stdout == "0\n"
    queued = {event["args"]["id"]: event for event in of(events, "op")}
    on_device = of(events, "device")
    assert sum(event["name"] == "matmul" and event["dur"] > 0 for event in on_device) == 20
    assert all(event["ts"] >= queued[event["args"]["id"]]["ts"] for event in on_device)
    names = [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert sorted(name.partition(",")[0] for name in names) == ["sim:0 stream 0", "sim:0 stream 1"]
    assert "device time" in done.stderr and "no device time" not in done.stderr


def test_any_name_stays_text_and_ranges_that_do_not_nest_get_their_own_tracks(tmp_path):
    name = 'a"\\\n\x1b\0é'
    program = f"""
    from tenon.profiler import record_function
    first = record_function("first").__enter__()
    with record_function({name!r}):
        first.__exit__(None, None, None)
    never_ended = record_function("open").__enter__()
    import ctypes
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(never_ended))
    """
    events, done = profiled(tmp_path, program)
    phases = [(event["name"], event["ph"]) for event in of(events, "user")]
    assert phases == [("first", "b"), ("first", "e"), (name, "X"), ("open", "b"), ("open", "e")]
    assert "\x1b" not in done.stderr


def test_a_long_run_takes_no_more_memory(tmp_path):
    program = """
    import resource
    def peak_after(count):
        for i in range(count):
            with tenon.profiler.record_function(f"step {i}"):
                x + x
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    x = tenon.ones(2)
    print(-peak_after(2_000) + peak_after(40_000))
    """
    done = run(tmp_path, python(program), TENON_PROFILE="trace.json")
    assert int(done.stdout) < (tmp_path / "trace.json").stat().st_size / 10


@pytest.mark.parametrize("path", ["absent/trace.json", ".", "/dev/null"])
def test_a_path_that_cannot_be_written_is_refused_before_the_first_op(tmp_path, path):
    done = run(tmp_path, python("tenon.ones(1); print('ran')"), status=1, TENON_PROFILE=path)
    assert done.stdout == ""
    assert f"SetupError: TENON_PROFILE={path}: " in done.stderr


def test_a_killed_run_leaves_the_old_trace_and_the_next_leaves_no_litter(tmp_path):
    (tmp_path / "trace.json").write_text("old")
    killed = "import os; [tenon.ones(1) for _ in range(5000)]; os.kill(os.getpid(), 9)"
    run(tmp_path, python(killed), status=-signal.SIGKILL, TENON_PROFILE="trace.json")
    assert (tmp_path / "trace.json").read_text() == "old"
    assert json.loads((tmp_path / "trace.json.part").read_text() + "]}")["traceEvents"][1:]
    events, _ = profiled(tmp_path, "tenon.ones(1)")
    assert len(of(events, "op")) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]


def test_a_full_disk_costs_the_trace_and_not_the_run(tmp_path):
    program = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    print(sum(tenon.ones(1) for _ in range(3000)).item())
    """
    done = run(tmp_path, python(program), TENON_PROFILE="trace.json")
    assert (done.stdout, list(tmp_path.iterdir())) == ("3000.0\n", [])
    assert "There will be no trace" in done.stderr


def test_each_child_process_has_a_trace_of_its_own(tmp_path):
    program = """
    import multiprocessing, subprocess, sys
    x = tenon.ones(1)
    worker = multiprocessing.get_context("fork").Process(target=x.sin)
    with tenon.profiler.record_function("parent"):
        worker.start()
        worker.join()
    subprocess.run([sys.executable, "-c", "import tenon; tenon.tensor([1.0]).cos()"], check=True)
    subprocess.run([sys.executable, "-c", "import tenon"], check=True)
    """
    events, _ = profiled(tmp_path, program)
    assert [event["name"] for event in events if event["ph"] == "X"] == ["fill", "parent"]
    children = [path for path in tmp_path.iterdir() if path.name != "trace.json"]
    assert all(re.fullmatch(r"trace\.\d+\.json", path.name) for path in children)
    assert sorted(of(events_in(path), "op")[-1]["name"] for path in children) == ["cos", "sin"]
