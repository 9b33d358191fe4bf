"""Sizes, strides and offsets that overflow, and files past the limits of docs/safety.md.

Each program runs in a process with little memory and processor time, which it would use up if a
refusal came only after the work.
"""

import json
import struct
from pathlib import Path

import pytest
from processes import TENON, python, run

REPORT = Path(__file__).parents[2] / "tests/compatibility/formats/1.0/report.json"


def capped(command):
    return ["sh", "-c", 'ulimit -v 1500000 && ulimit -t 60 && exec "$@"', "sh", *command]


def sparse_file(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def test_extreme_sizes_are_refused_or_give_a_sound_tensor(tmp_path):
    program = Path(__file__).with_name("extreme_sizes.py").read_text()
    refused, made = map(int, run(tmp_path, capped(python(program))).stdout.split())
    assert refused > 1000 and made > 1000


def test_rank_and_nesting_are_refused_just_past_their_limits(tmp_path):
    program = """
    def nested(depth):
        value = 1.0
        for _ in range(depth):
            value = [value]
        return value

    loop = []
    loop.append(loop)
    most = tenon.tensor(nested(16))
    assert most.shape == (1,) * 16
    tenon.save(nested(64), "deep")
    assert tenon.load("deep") == nested(64)
    for attempt in [
        lambda: tenon.tensor(nested(17)),
        lambda: tenon.tensor(nested(100_000)),
        lambda: tenon.tensor(loop),
        lambda: tenon.empty([1] * 17),
        lambda: tenon.empty([1] * 100_000),
        lambda: most.unsqueeze(0),
        lambda: most[None],
        lambda: most.expand([1] * 17),
        lambda: most.view([1] * 17),
        lambda: most.as_strided([1] * 17, [1] * 17),
        lambda: most.unfold(0, 1, 1),
        lambda: tenon.stack([most]),
        lambda: tenon.view_as_real(most * 1j),
        lambda: tenon.save(nested(65), "deep"),
        lambda: tenon.save(loop, "deep"),
    ]:
        try:
            attempt()
        except (RuntimeError, ValueError, IndexError) as error:
            assert "16" in str(error) or "64 levels" in str(error), error
        else:
            raise AssertionError(f"line {attempt.__code__.co_firstlineno} was not refused")
    """
    run(tmp_path, capped(python(program)))


def test_a_file_that_claims_much_is_refused_before_anything_is_allocated(tmp_path):
    def write(name, header):
        (tmp_path / name).write_bytes(struct.pack("<Q", len(header)) + header.encode())

    sparse_file(tmp_path / "long", struct.pack("<Q", 8 << 30) + b"{", 9 << 30)
    entry = {"dtype": "U8", "shape": [1 << 40], "data_offsets": [0, 1 << 40]}
    write("large", json.dumps({"x": entry}))
    write("deep", '{"dtype":' * 1_000_000)
    write("structure", json.dumps({"__metadata__": {"tenon.structure": "[" * 1_000_000}}))
    program = """
    for name, cause in [
        ("long", "the limit is 33554432"),
        ("large", "truncated"),
        ("deep", "nested too deeply"),
        ("structure", "tenon.structure is damaged"),
    ]:
        try:
            tenon.load(name)
        except RuntimeError as error:
            assert cause in str(error), error
        else:
            raise AssertionError(name)
    """
    run(tmp_path, capped(python(program)))


def with_deep_value(path):
    deep = '"options": ' + "[" * 500_000 + "]" * 500_000
    report = json.loads(REPORT.read_text())
    report["plugin"]["options"] = 0
    path.write_text(json.dumps(report).replace('"options": 0', deep))


def with_long_prefix(path):
    report = json.loads(REPORT.read_text())
    report["cases"][0] |= {"prefix": "x" * 500_000, "names": [str(i) for i in range(50_000)]}
    path.write_text(json.dumps(report))


def of_8_gib(path):
    sparse_file(path, b"", 8 << 30)


@pytest.mark.parametrize(
    ("option", "write", "cause"),
    [
        ("--baseline", with_deep_value, "more than 32 levels"),
        ("--baseline", with_long_prefix, "more than 1024 MiB"),
        ("--baseline", of_8_gib, "the limit is 256 MiB"),
        ("--waivers", of_8_gib, "the limit is 16 MiB"),
        ("--waivers", lambda path: path.write_text("\xa0" * 2_000_000 + "a.b"), "has no reason"),
    ],
)
def test_the_command_refuses_a_file_past_its_limits(tmp_path, option, write, cause):
    write(tmp_path / "file")
    done = run(tmp_path, capped([TENON, "conform", "--op", "add", option, "file"]), status=2)
    assert cause in done.stderr


def test_exit_with_live_tensors_and_busy_threads_is_clean(tmp_path):
    program = """
    import threading

    def train(device, started):
        w = tenon.ones(64, 64, device=device, requires_grad=True)
        while True:
            (w @ w).sum().backward()
            w.grad.cpu()
            started.set()

    cycle = [tenon.ones(256, 256, device="npu").exp()]
    cycle.append(cycle)
    for device in ("cpu", "sim"):
        started = threading.Event()
        threading.Thread(target=train, args=(device, started), daemon=True).start()
        started.wait()
    """
    assert run(tmp_path, python(program)).stderr == ""


def test_a_function_that_ran_out_of_memory_while_it_was_captured_compiles_later(tmp_path):
    program = """
    from tenon.compiler import explain

    x = tenon.ones(2**16, requires_grad=True)
    failures = 0
    for room in range(1, 15):
        compiled = tenon.compile(lambda x: (x.sin() * x).exp())
        filler = tenon.empty((15 - room) * 2**16)
        try:
            compiled(x)
        except tenon.OutOfMemoryError:
            pass
        failures += any("out of memory" in why for why in explain(compiled).fallbacks)
        del filler
        compiled(x)
        assert len(explain(compiled).graphs) == 1, explain(compiled)
    assert failures > 0
    """
    run(tmp_path, python(program), TENON_BACKEND="sim", TENON_OPTIONS="memory=4M,uncached=1")
