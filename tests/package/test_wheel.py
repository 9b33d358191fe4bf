import base64
import csv
import hashlib
import re
import shlex
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from machine import files_in, mentions_of_the_checkout
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename


def test_no_file_names_the_checkout(site):
    assert mentions_of_the_checkout(site / "tenon") == []


def test_the_record_and_the_metadata_describe_the_wheel(wheel):
    name, version, _, (tag,) = parse_wheel_filename(wheel.name)
    info = f"tenon_sdk-{version}.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    rows = csv.reader(files.pop(f"{info}/RECORD").decode().splitlines())
    recorded = {path: (digest, size) for path, digest, size in rows}
    assert recorded.pop(f"{info}/RECORD") == ("", "")
    assert recorded.keys() == files.keys()
    for path, (digest, size) in recorded.items():
        raw = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
        assert (raw, int(size)) == (hashlib.sha256(files[path]).digest(), len(files[path]))

    metadata = Metadata.from_email(files[f"{info}/METADATA"], validate=True)
    assert (metadata.name, metadata.version, name) == ("tenon-sdk", version, "tenon-sdk")
    assert not metadata.requires_dist
    assert {"onednn/LICENSE", "libquadmath/COPYING.LIB"} <= set(metadata.license_files)
    assert "LGPL-2.1-or-later" in metadata.license_expression.split(" AND ")
    assert all(f"{info}/licenses/{file}" in files for file in metadata.license_files)
    assert f"Tag: {tag}\n" in files[f"{info}/WHEEL"].decode()


def test_no_binary_needs_more_than_the_tag_promises(machine, wheel, site):
    glibc = re.search(r"-cp312-abi3-manylinux_(\d+)_(\d+)_x86_64\.whl", wheel.name).groups()
    # The rest are those of GCC 11, which is manylinux_2_34's.
    newest = {"GLIBC": ".".join(glibc), "GLIBCXX": "3.4.29", "CXXABI": "1.3.13", "GCC": "7.0.0"}
    binaries = [file for file in files_in(site / "tenon") if ".so" in file.suffixes]
    binaries.remove(site / "tenon/lib/libtenon.so")  # a linker script
    listing = machine.run("objdump", "-p", site / "tenon/bin/tenon", *binaries)
    needs = set(
        re.findall(r"^ +0x\w+ 0x\w+ \d+ (GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)$", listing, re.M)
    )
    assert {family for family, _ in needs} == newest.keys()
    for family, version in needs:
        assert [*map(int, version.split("."))] <= [*map(int, newest[family].split("."))], family


def test_a_factorisation_loads_the_wheels_own_lapack(activated):
    program = """
import tenon
print(tenon.linalg.cholesky(tenon.tensor([[4.0, 2], [2, 10]])).tolist())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "openblas" in line})
"""
    factor, library = activated.run_apart("python", "-c", program).splitlines()
    assert factor == "[[2.0, 0.0], [1.0, 3.0]]"
    assert re.fullmatch(r"\S*/tenon/lib/libopenblas\S*-tenon-\S*", library)


def test_python_computes_and_raises_with_nothing_of_the_checkout(activated):
    program = """
import tenon
tenon.set_num_threads(2)
x = tenon.ones(256, 256)
print((x @ x).sum().item())
try:
    tenon.ones(2) @ x
except RuntimeError as error:
    print(error)
"""
    total, message = activated.run_apart("python", "-c", program).splitlines()
    assert float(total) == 256**3
    assert message.startswith("matmul: ")


def test_a_forked_child_computes_after_its_parent_used_threads(activated):
    program = """
import os, signal, tenon
tenon.set_num_threads(2)
def work():
    x = tenon.ones(1, 8, 128, 128)
    images = tenon.nn.functional.conv2d(x, tenon.ones(8, 8, 3, 3))
    return images.mean().item(), (x.view(512, 256) @ x.view(256, 512)).mean().item()
work()
if os.fork() == 0:
    signal.alarm(60)
    print(*work())
else:
    os.wait()
"""
    assert activated.run("python", "-W", "ignore", "-c", program) == "72.0 256.0\n"


@pytest.mark.parametrize("modules", ["torch, tenon", "tenon, torch"])
def test_it_shares_a_process_with_pytorch(machine, site, modules):
    """This PyTorch brings its own libstdc++, fmt, oneDNN and OpenMP runtime, and a later Python."""
    program = f"""
import {modules}
tenon.set_num_threads(2), torch.set_num_threads(2)
x, w = torch.randn(4, 16, 32, 32), torch.randn(16, 16, 3, 3)
for _ in range(2):
    ours = tenon.nn.functional.conv2d(tenon.from_dlpack(x), tenon.from_dlpack(w)).exp2()
    theirs = torch.nn.functional.conv2d(x, w).exp2()
    torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=1e-3, atol=0)
print(tenon.__file__)
"""
    output = machine.having(PYTHONPATH=site).run(sys.executable, "-B", "-c", program)
    assert output == f"{site}/tenon/__init__.py\n"


def test_an_old_python_is_told_what_it_needs(activated):
    program = "import sys; sys.version_info = (3, 11, 7); import tenon"
    output = activated.run("python", "-c", program, status=1)
    assert "ImportError: tenon needs Python 3.12 or later" in output


def test_the_command_has_the_binarys_exit_status(activated, site):
    assert activated.run("tenon", "prefix") == f"{site}/tenon\n"
    assert "tenon: " in activated.run("tenon", "--no-such-option", status=2)


def test_the_command_starts_as_the_binary_does(activated, site):
    """A program that it runs has the same signal dispositions and variables, either way."""
    script = "grep -E '^Sig(Ign|Blk)' /proc/self/status; env | grep -E '^(L|PYTHON)' | sort"

    def state(tenon):
        output = activated.run(tenon, "run", "--", "sh", "-c", script)
        return re.findall(r"^(?:Sig...:|\w+=).*", output, re.M)

    assert state("tenon") == state(site / "tenon/bin/tenon") != []


def test_the_command_is_the_process_that_gets_a_signal(activated, site):
    command = ["tenon", "conform", "--tier", "kernel", "-j1", "--list"]
    with subprocess.Popen(command, env=activated.variables, stdout=subprocess.PIPE) as process:
        # It has more to say than a pipe holds.
        process.stdout.readline()
        assert Path(f"/proc/{process.pid}/exe").resolve() == site / "tenon/bin/tenon"
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE


def test_cmake_finds_the_sdk_of_an_activated_environment(activated, outside, tmp_path):
    activated.cmake(outside, tmp_path, "-DMINIMAL_PLUGIN=minimal.c")
    assert "1 + 4 + 9 = 14 on cpu" in activated.run_apart(tmp_path / "program")


def test_a_program_links_by_the_librarys_plain_name(activated, site, outside, tmp_path):
    user = activated.having(PKG_CONFIG_PATH=site / "tenon/lib/pkgconfig")
    flags = shlex.split(user.run("pkg-config", "--cflags", "--libs", "tenon"))
    user.run("c++", "-std=c++20", outside / "program.cpp", "-o", tmp_path / "program", *flags)
    assert "1 + 4 + 9 = 14 on cpu" in activated.run_apart(tmp_path / "program")


def test_the_entry_point_for_scikit_build_core_leads_to_the_cmake_package(activated):
    program = """
from importlib import metadata, resources
(entry,) = metadata.entry_points(group="cmake.prefix")
print((resources.files(entry.load()) / "lib/cmake/Tenon/TenonConfig.cmake").is_file())
"""
    assert activated.run("python", "-c", program) == "True\n"
