"""Runs the pages' Python, and builds their C and C++.

A page's Python blocks are one program. A comment `# prints ...`, and a `text` block after a Python
one, must be what it prints. A C or C++ block is either included by a file of around/, as PAGE.N.c
or PAGE.N.cpp, or is a quotation of the source.
"""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from pages import MANUAL, ROOT, blocks_of, expect, sources

AROUND = Path(__file__).parent / "around"
# test_tutorial.py follows the first, and the second is generated from the headers.
SAMPLED = [page for page in MANUAL if page.stem not in ("tutorial", "abi")]
FOLDERS = [ROOT / "sdk_include", os.environ["TENON_DLPACK_DIR"], "."]
FLAGS = "-Wall -Werror -Wno-unused " + " ".join(f"-I '{folder}'" for folder in FOLDERS)
CC = f"cc -std=c99 -pedantic {FLAGS} -x c"
CXX = f"'{os.environ['TENON_CXX']}' -std=c++20 {FLAGS} -x c++"
# What a page's program needs in its folder.
BEFORE = {
    "extensions": f"{CC} -shared -fPIC '{AROUND}/softcap.c.in' -lm -o libtenon_acme.so",
    "reports": "tenon conform --op neg --level smoke --json run.json",
}


def native_blocks():
    return {
        f"{page.stem}.{number}.{kind}": (page, block)
        for page in SAMPLED
        for kind in ("c", "cpp")
        for number, block in enumerate(blocks_of(page, kind), 1)
    }


@pytest.fixture
def samples(shell):
    """A shell in a folder that has each C and C++ block as a file."""
    for name, (page, block) in native_blocks().items():
        (shell.folder / name).write_text(f'#line {block.line} "{page}"\n{block.text}')
    return shell


def program_of(page):
    """Each line keeps its number, so a traceback leads to the page."""
    text = "import tenon; from tenon import nn\n"
    for block in blocks_of(page, "python"):
        text += "\n" * (block.line - 1 - text.count("\n")) + block.text
    return text


@pytest.mark.parametrize(
    "page", [page for page in SAMPLED if blocks_of(page, "python")], ids=lambda page: page.stem
)
def test_the_python_runs_and_prints_what_is_shown(samples, page):
    program = program_of(page)
    (samples.folder / "page.py").write_text(program)
    samples(BEFORE.get(page.stem, ":"))
    variables = "PYTHONPATH=$BUILD/python TENON_PLUGIN_PATH=$PWD TENON_CPU_CACHE_DIR=$PWD/cache"
    output = samples(f"{variables} '{sys.executable}' -W error::UserWarning page.py")
    expect(output, "\n".join(re.findall(r"^print\(.*\)  # prints (.*)", program, re.M)))
    for code, shown in pairwise(blocks_of(page)):
        if (code.kind, shown.kind) == ("python", "text"):
            expect(output, shown.text)


def test_the_cpp_of_programs_runs(samples):
    folders = f"-I '{ROOT}/core/include' -I $BUILD/include -I '{ROOT}/plugins'"
    libraries = "-L $BUILD/lib -Wl,-rpath,$BUILD/lib -ltenon"
    samples(f"{CXX} {folders} '{AROUND}/program.cpp.in' {libraries} -o program")
    samples("TENON_CPU_CACHE_DIR=$PWD/cache ./program")


def test_the_pieces_of_plugins_compile(samples):
    samples(f"{CC} -fsyntax-only '{AROUND}/fused.c.in' '{AROUND}/graphs.c.in'")
    samples(f"{CXX} -fsyntax-only '{AROUND}/helpers.cpp.in'")
    emulated = f"-I '{ROOT}/tests/emulator/include' -I '{ROOT}/plugins/gpu' -Wno-unknown-pragmas"
    samples(f"{CXX} -fsyntax-only {emulated} '{AROUND}/gpu.cpp.in'")


def test_every_other_block_quotes_the_source():
    around = "".join(file.read_text() for file in AROUND.iterdir())
    source = "".join("".join(sources().values()).split())
    unchecked = [
        f"{page}:{block.line}"
        for name, (page, block) in native_blocks().items()
        if f'#include "{name}"' not in around and "".join(block.text.split()) not in source
    ]
    assert not unchecked
