"""The packager's edits to a binary from a later GCC."""

import sys
from pathlib import Path

import pytest
from machine import BUILD, CHECKOUT, PACKAGERS


@pytest.fixture
def adopted(machine, tmp_path):
    def adopt(source, status=0):
        (tmp_path / "main.cpp").write_text(source)
        program = tmp_path / "program"
        machine.run(Path(sys.prefix, "bin/g++"), "-O1", tmp_path / "main.cpp", "-o", program)
        script = (
            "import portable, pathlib, sys; folder, build = map(pathlib.Path, sys.argv[1:]);"
            "portable.Libraries(folder, build).adopt(folder / 'program')"
        )
        packager = machine.having(PYTHONPATH=CHECKOUT / "tools/package", PATH=PACKAGERS / "bin")
        return packager.run(sys.executable, "-B", "-c", script, tmp_path, BUILD, status=status)

    return adopt


def test_an_exception_that_leaves_a_noexcept_function_is_still_reported(adopted, machine, tmp_path):
    adopted("""
#include <iostream>
struct Reason {};
[[gnu::noipa]] void fail() { throw Reason(); }
void promise() noexcept { try { fail(); } catch (int) {} }
int main() { std::cout << "streams work" << std::endl; promise(); }
""")
    assert "__cxa_call_terminate" in machine.run("nm", "-D", "-u", tmp_path / "program")
    output = machine.run(tmp_path / "program", status=-6)
    assert output == "streams work\nterminate called after throwing an instance of 'Reason'\n"


def test_a_symbol_that_older_systems_lack_is_refused_by_name(adopted):
    source = 'void get() asm("_ZNSt6chrono8get_tzdbEv"); void* p = new int; int main() { get(); }'
    assert "get_tzdbEv@GLIBCXX_3.4.31" in adopted(source, status=1)
