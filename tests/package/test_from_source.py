"""What takes the repository itself: FetchContent, and pip's build backend."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from machine import CHECKOUT

FETCHING_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Fetching LANGUAGES C)
include(FetchContent)
FetchContent_Declare(Tenon URL ${ARCHIVE} SOURCE_SUBDIR sdk_include)
FetchContent_MakeAvailable(Tenon)
tenon_add_plugin(${NAME} SOURCES ${tenon_SOURCE_DIR}/samples/minimal_plugin/minimal.c)
"""


def call_backend(user, source, call, status=0):
    """As an installer does."""
    program = f"import sys; sys.path[0] = 'tools/package'; import pip_backend as backend; {call}"
    return user.run(sys.executable, "-B", "-c", program, cwd=source, status=status)


@pytest.fixture(scope="module")
def sdist(machine, work):
    user = machine.having(HOME=os.environ.get("HOME", work))
    name = call_backend(user, CHECKOUT, f"print(backend.build_sdist({str(work)!r}))")
    return work / name.strip()


@pytest.fixture
def fetching(sdist, tmp_path):
    """CMake's options for a project that fetches the headers, with a folder in place of DLPack's
    repository."""
    (tmp_path / "CMakeLists.txt").write_text(FETCHING_PROJECT)
    shutil.copytree(Path(sys.prefix, "include/dlpack"), tmp_path / "dlpack/include/dlpack")
    return [
        f"-DARCHIVE={sdist}",
        "-DCMAKE_DISABLE_FIND_PACKAGE_dlpack=ON",
        f"-DFETCHCONTENT_SOURCE_DIR_DLPACK={tmp_path}/dlpack",
    ]


def test_fetched_headers_and_a_c_compiler_build_a_plugin(machine, prefix, fetching, tmp_path):
    machine.having(CXX="false").cmake(tmp_path, tmp_path / "build", *fetching, "-DNAME=minimal")
    user = machine.having(TENON_PLUGIN_PATH=tmp_path / "build", TENON_BACKEND="minimal")
    assert "  minimal:0  " in user.run(prefix / "bin/tenon", "backends")


def test_a_name_that_no_plugin_can_have_is_refused(machine, fetching, tmp_path):
    command = ("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *fetching)
    assert '"Acme-1" cannot name a plugin' in machine.run(*command, "-DNAME=Acme-1", status=1)


@pytest.fixture
def source(sdist, tmp_path):
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / sdist.name.removesuffix(".tar.gz")


def test_pip_gets_the_wheel_that_dev_writes(machine, source, tmp_path):
    # The real one would compile everything.
    (source / "dev").write_text('echo "${*:1:3} ${PYTHONPATH-unset}" > "$4/made.whl"')
    call = f"print(backend.build_wheel({str(tmp_path)!r}))"
    assert call_backend(machine.having(PYTHONPATH="isolation"), source, call) == "made.whl\n"
    assert (tmp_path / "made.whl").read_text() == "package wheel --output unset\n"


def test_pip_is_told_of_an_old_python_before_anything_is_built(machine, source):
    call = "sys.version_info = (3, 11, 7); backend.build_wheel('.')"
    assert "needs CPython 3.12 or later" in call_backend(machine, source, call, status=1)
    assert not (source / ".deps").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["zip"], "no kind of package named zip"), (["--output"], "--output needs a folder")],
)
def test_dev_refuses_a_wrong_call_before_it_builds(machine, source, arguments, message):
    assert message in machine.run(source / "dev", "package", *arguments, status=2)
    assert not (source / ".deps").exists()
