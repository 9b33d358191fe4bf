"""The installed files, and the names that the CMake package gives a project."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from records import check

HERE = Path(__file__).parent
VERSION = os.environ["VERSION"]
# Headers have their own records, and the rest is installed without a promise.
UNRECORDED = re.compile(
    r"include/tenon/[\w/]+\.(h|hpp)|include/tenon/tensor_methods\.inc"
    rf"|lib/libtenon\.so\.{VERSION}|lib/libtenon-lapack\.so"
    r"|lib/tenon/libtenon_(cuda|hip|level_zero)\.so"
    r"|lib/cmake/Tenon/(TenonPlugin\.cmake|TenonTargets(-\w+)?\.cmake|plugin_exports\.map)"
    r"|share/doc/tenon/(README\.md|LICENSE|docs/[\w/-]+\.(md|svg|png))"
    r"|share/doc/tenon/(samples|plugins)/[\w/]+(?<!_test)\.(c|cpp|h|hpp|py|txt|md)"
    r"|share/doc/tenon/samples/rust_plugin/(src/[\w/]+\.rs|Cargo\.\w+|\.gitignore)"
)
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES NONE)
find_package(Tenon ${WANTED} REQUIRED PATHS ${PREFIX} NO_DEFAULT_PATH)
get_directory_property(variables VARIABLES)
get_directory_property(cached CACHE_VARIABLES)
list(APPEND variables ${cached})
list(FILTER variables INCLUDE REGEX "^TENON_")
list(TRANSFORM variables PREPEND "CMake variable ")
get_directory_property(targets IMPORTED_TARGETS)
list(TRANSFORM targets PREPEND "CMake target ")
file(WRITE names "${variables};${targets}")
"""


def find_package(prefix, folder, wanted):
    (folder / "CMakeLists.txt").write_text(PROJECT)
    command = [os.environ["CMAKE"], ".", f"-DPREFIX={prefix}", f"-DWANTED={wanted}"]
    command += ["-G", os.environ["GENERATOR"], f"-DCMAKE_MAKE_PROGRAM={os.environ['MAKE']}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def functions_in(text):
    for name, parameters, body in re.findall(
        r"(?ms)^(?:function|macro)\(([^\W_]\w*)(.*?)\)(.*?)^end", text
    ):
        yield f"CMake function {name}({parameters.strip()})"
        for keywords in re.findall(r'cmake_parse_arguments\(.*?"(.*?)" "(.*?)" "(.*?)"\)', body):
            for kind, words in zip(["flag", "value", "list"], keywords, strict=True):
                yield from (f"CMake function {name}: {kind} {x}" for x in re.findall(r"\w+", words))


def test_the_package_is_the_recorded_one(prefix, tmp_path):
    result = find_package(prefix, tmp_path, "1.0")
    assert result.returncode == 0, result.stderr
    lines = set((tmp_path / "names").read_text().split(";"))
    for file in prefix.glob("lib/cmake/Tenon/*.cmake"):
        lines.update(functions_in(file.read_text()))
    files = [str(file.relative_to(prefix)) for file in prefix.rglob("*") if not file.is_dir()]
    lines |= {f"file {file}" for file in files if not UNRECORDED.fullmatch(file)}
    check(HERE / "package.txt", lines)


@pytest.mark.parametrize(("wanted", "is_found"), [("0.9", True), (f"{VERSION}.1", False)])
def test_a_project_gets_the_release_that_it_asks_for_or_any_later_one(
    prefix, tmp_path, wanted, is_found
):
    result = find_package(prefix, tmp_path, wanted)
    assert (result.returncode == 0) == is_found, result.stderr
    assert is_found or f"version: {VERSION}" in result.stderr
