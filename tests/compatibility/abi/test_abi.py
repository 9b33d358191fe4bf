"""The SDK's headers keep what abi.txt records, and a break of it is caught."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from describe import Headers
from records import COMMAND, check, read

HERE = Path(__file__).parent
SDK = HERE.parents[2] / "sdk_include"
RECORD = HERE / "abi.txt"
RELEASED = max(HERE.parent.glob("plugins/[0-9]*/"), key=lambda x: [*map(int, x.name.split("."))])
DLPACK = Path(os.environ["DLPACK_INCLUDE"])
CLANG = Path(os.environ["CLANG"])
TARGETS = ["x86_64-linux-gnu", "aarch64-linux-gnu"]


def check_headers(include, record, target):
    lines = Headers(include, DLPACK, CLANG, target).lines(read(record))
    check(record, lines)


@pytest.mark.parametrize("target", TARGETS)
def test_the_headers_are_as_recorded(target):
    check_headers(SDK, RECORD, target)


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++20")])
def test_the_compiler_of_this_build_finds_the_same_numbers(language, standard):
    headers = Headers(SDK, DLPACK, CLANG, TARGETS[0])
    source = headers.source + "#include <assert.h>\n"
    for expression, value in (headers.numbers | headers.constants).items():
        source += f'static_assert({expression} == {value}, "{expression}");\n'
    command = [os.environ["CXX"], f"-std={standard}", "-pedantic-errors", "-fsyntax-only"]
    command += ["-I", SDK, "-isystem", DLPACK, "-x", language, "-"]
    subprocess.run(command, input=source, text=True, check=True)


def check_version(include):
    """Headers may differ from the last release's only under a greater version."""
    then, now = (
        set(Headers(folder, DLPACK, CLANG, TARGETS[0]).lines(read(RECORD)))
        for folder in (RELEASED / "include", include)
    )
    next_minor = int(RELEASED.name.split(".")[1]) + 1
    if f"macro TENON_ABI_MINOR >= {next_minor}" not in now:
        assert now == then, f"the ABI has changed: raise TENON_ABI_MINOR to {next_minor}"


def test_an_addition_has_raised_the_minor_version():
    check_version(SDK)


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Edits a copy of the headers, and gives a function that checks it against a copied record."""
    monkeypatch.delenv("RECORD_ADDITIONS", raising=False)
    shutil.copytree(SDK / "tenon", tmp_path / "tenon")
    record = Path(shutil.copy(RECORD, tmp_path))

    def edit(header, pattern, replacement):
        path = tmp_path / "tenon" / header
        text, count = re.subn(pattern, replacement, path.read_text(), count=1)
        assert count == 1
        path.write_text(text)
        return lambda: check_headers(tmp_path, record, TARGETS[1])

    return edit


BREAKS = {
    "two fields swapped": (
        ("plugin.h", r"(  uint64_t total_bytes;\n)(  uint64_t free_bytes;\n)", r"\2\1"),
        "field TenonMemoryInfo.free_bytes at 16",
    ),
    "a type of the same size": (
        ("plugin.h", "int32_t dl_device_type", "float dl_device_type"),
        "field TenonDeviceInfo.dl_device_type",
    ),
    "a function's parameter": (
        ("extensions/graph.h", r"int32_t\* answers", "int64_t* answers"),
        "field TenonGraphTable.claim",
    ),
    "a field inserted": (
        ("plugin.h", r"(  void\* host_data;)", r"  void* more;\n\1"),
        "field TenonCall.op_name",
    ),
    "a struct that must not grow": (
        ("plugin.h", "} TenonAttr;", "  int64_t more;\n} TenonAttr;"),
        "struct TenonAttr has 16 bytes",
    ),
    "a constant renumbered": (
        ("plugin.h", "TENON_NOT_READY = 7", "TENON_NOT_READY = 9"),
        "constant TENON_NOT_READY = 7",
    ),
    "a macro's value": (
        ("plugin.h", r"UINT64_C\(0x3ff\)", "UINT64_C(0x7ff)"),
        "macro TENON_DTYPES_ALL",
    ),
    "an op renumbered": (("ops.h", "TENON_OP_FFT 120", "TENON_OP_FFT 121"), "op fft = 120"),
    "an op's operands": (
        ("ops.h", r"gather\(x, index: int64", "gather(x, index: int32"),
        "op gather",
    ),
    "an op's dtypes": (("ops.h", r"(iota\(.*\n \* T:) int32,", r"\1"), "op iota takes int32"),
    "a primitive added": (
        ("ops.h", r"(?=/\* ---- Fused)", "/* f(x) -> y\n * T: all.\n */\n#define TENON_OP_F 40\n"),
        "there are 39 primitives",
    ),
    "a rule renumbered": (("plugin.h", r"\* ALLOC-9  ", "* ALLOC-10  "), "rule ALLOC-9"),
}


@pytest.mark.parametrize(("change", "line"), BREAKS.values(), ids=BREAKS)
def test_a_break_fails_even_while_recording(edited, monkeypatch, tmp_path, change, line):
    check_copy = edited(*change)
    monkeypatch.setenv("RECORD_ADDITIONS", "1")
    with pytest.raises(AssertionError, match=f"(?s)gone or changed.*  - {re.escape(line)}"):
        check_copy()
    assert read(tmp_path / RECORD.name) == read(RECORD)


def test_padding_without_a_name_is_refused(edited):
    with pytest.raises(AssertionError, match="TenonHost has padding"):
        edited("plugin.h", "} TenonHost;", "  int32_t more;\n} TenonHost;")()


def test_an_addition_fails_until_it_is_recorded(edited, monkeypatch, tmp_path):
    edited("plugin.h", "} TenonHost;", "  void* more;\n} TenonHost;")
    edited("plugin.h", "uint32_t reserved;", "uint32_t flags;")
    edited("plugin.h", "TENON_OK = 0,", "TENON_OK = 0, TENON_LATER = 99,")
    check_copy = edited("plugin.h", r"(?<=TENON_ABI_MINOR )\d+", lambda old: str(int(old[0]) + 1))
    with pytest.raises(AssertionError, match=f"(?s)TENON_LATER.*TenonHost.more.*{COMMAND}"):
        check_copy()
    with monkeypatch.context() as recording:
        recording.setenv("RECORD_ADDITIONS", "1")
        check_copy()
    check_copy()
    assert read(tmp_path / RECORD.name) > read(RECORD)


def test_an_addition_fails_until_the_minor_version_is_raised(edited, tmp_path):
    shutil.rmtree(tmp_path / "tenon")
    shutil.copytree(RELEASED / "include/tenon", tmp_path / "tenon")
    edited("plugin.h", "TENON_OK = 0,", "TENON_OK = 0, TENON_LATER = 99,")
    with pytest.raises(AssertionError, match="raise TENON_ABI_MINOR"):
        check_version(tmp_path)
    edited("plugin.h", r"(?<=TENON_ABI_MINOR )\d+", lambda old: str(int(old[0]) + 1))
    check_version(tmp_path)
