"""What libtenon exports, and that a program loads only the release that it was built with."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from public_api import FUNCTIONS, children, declarations

VERSION = os.environ["VERSION"]
PUBLIC, PRIVATE = f"TENON_{VERSION}", f"TENON_PRIVATE_{VERSION}"
LISTED = Path(__file__).parents[3] / "core/private_exports.txt"


@pytest.fixture(scope="module")
def exports(prefix):
    """By version, each symbol with its demangled form."""

    def symbols(*options):
        command = [os.environ["NM"], "-D", "--defined-only", "--no-sort", *options]
        text = subprocess.check_output([*command, prefix / "lib/libtenon.so"], text=True)
        return [line.split(maxsplit=2)[2] for line in text.splitlines() if " A " not in line]

    found = {}
    for symbol, readable in zip(symbols(), symbols("--demangle"), strict=True):
        name, _, version = symbol.partition("@@")
        found.setdefault(version, {})[name] = readable.partition("@@")[0]
    return found


def name_in(readable):
    """`nn::Module::train` for that method, whatever its result, arguments or template arguments."""
    text = re.sub(r"operator[^\w ]+\(", "operator(", re.sub(r"\[abi:\w+\]", "", readable))
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    name = text.partition("(")[0].split()[-1]
    assert name.startswith("tenon::"), f"{readable} is not ours"
    return name.removeprefix("tenon::")


def is_within(name, scopes):
    parts = name.split("::")
    return any("::".join(parts[:count]) in scopes for count in range(1, len(parts) + 1))


def functions_of(nodes):
    """Those that are no templates, with those of classes."""
    for node in nodes:
        if node["kind"] in FUNCTIONS:
            yield node
        elif node["kind"] == "CXXRecordDecl":
            yield from functions_of(declarations(node))


def test_every_symbol_is_public_or_private(exports):
    assert exports.keys() == {PUBLIC, PRIVATE}


def test_the_public_symbols_are_those_of_the_headers(exports, headers):
    functions = list(functions_of(node for _, node in headers.declared))
    defined_elsewhere = {
        function["mangledName"]
        for function in functions
        if not children(function, "CompoundStmt")
        and not function.keys() & {"pure", "explicitlyDefaulted", "explicitlyDeleted"}
    }
    assert len(defined_elsewhere) > 1000
    assert defined_elsewhere - exports[PUBLIC].keys() == set()

    # The version script goes by names, and tells only core's own forms from other overloads.
    kinds = {"FunctionDecl", "FunctionTemplateDecl"}
    names = [scope + node["name"] for scope, node in headers.declared if node["kind"] in kinds]
    scopes = headers.classes.keys() | {re.sub(r"operator\W+", "operator", name) for name in names}
    symbols = exports[PUBLIC].values()
    assert [x for x in symbols if "detail::Out" in x or not is_within(name_in(x), scopes)] == []


def test_the_private_symbols_are_the_listed_ones(exports):
    listed = {line for line in LISTED.read_text().splitlines() if line and line[0] != "#"}
    names = set(map(name_in, exports[PRIVATE].values()))
    assert [entry for entry in listed if not any(is_within(name, {entry}) for name in names)] == []
    if os.environ["BUILD_TYPE"] == "Release":
        assert [name for name in names if not is_within(name, listed)] == []


def test_a_program_refuses_the_library_of_another_release(prefix, tmp_path):
    def build(source, *options):
        command = [os.environ["CXX"], "-std=c++20", "-xc++", "-", "-xnone", *options]
        subprocess.run(command, input=source.encode(), check=True, cwd=tmp_path)

    def run():
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run(tmp_path / "program", env=environment, capture_output=True, text=True)

    source = f"""#include <tenon/version.hpp>
        static_assert(TENON_VERSION_MAJOR == {VERSION.split(".")[0]});
        namespace tenon {{ int get_num_threads(); }}
        int main() {{ return tenon::get_num_threads() < 1; }}"""
    build(source, f"-I{prefix}/include", f"-L{prefix}/lib", "-ltenon", "-o", "program")
    own = tmp_path / f"libtenon.so.{VERSION}"
    shutil.copy(prefix / "lib/libtenon.so", own)
    assert run().returncode == 0

    own.unlink()
    (tmp_path / "later.map").write_text("TENON_99.0.0 { global: *; };")
    source = "namespace tenon { int get_num_threads() { return 1; } }"
    build(source, "-shared", "-fPIC", "-Wl,--version-script=later.map", "-o", "libtenon.so")
    assert f"{own.name}: cannot open shared object file" in run().stderr
    own.symlink_to("libtenon.so")
    assert f"version `{PUBLIC}' not found" in run().stderr
