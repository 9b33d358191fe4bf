"""Includes point one way."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {".c", ".cl", ".cpp", ".cu", ".h", ".hpp"}
OF_THE_SDK = re.compile(r"tenon/(plugin\.h|ops\.h|sdk/|extensions/)")


def includes(folder):
    """Each (file, included name) under a folder, but for those of tests."""
    found = []
    for file in sorted((ROOT / folder).rglob("*")):
        is_test = "tests" in file.relative_to(ROOT).parts or re.search(r"test(ing)?$", file.stem)
        if file.suffix in SOURCES and not is_test:
            names = re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', file.read_text(), re.MULTILINE)
            found += [(file.relative_to(ROOT), name) for name in names]
    assert found, f"nothing in {folder} includes anything"
    return found


def subsystems():
    listed = re.search(r"set\(subsystems ([^)]*)\)", (ROOT / "core/CMakeLists.txt").read_text())
    return listed.group(1).split()


def test_a_subsystem_includes_only_those_before_it():
    order = subsystems()
    upward = [
        (str(file), name)
        for index, subsystem in enumerate(order)
        for file, name in includes(f"core/{subsystem}")
        if name.split("/")[0] in order[index + 1 :] or name.startswith("../")
    ]
    assert upward == []


def test_the_manual_lists_the_subsystems_in_that_order():
    rows = re.findall(r"^\| (`core/[^|]*)\|", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert re.findall(r"`core/(\w+)`", " ".join(rows)) == ["include", *subsystems()]


def test_public_headers_include_no_private_one():
    private = set(subsystems())
    assert [found for found in includes("core/include") if found[1].split("/")[0] in private] == []


def test_the_sdk_and_the_plugins_include_nothing_of_core():
    def is_cores(name):
        if name.startswith("tenon/"):
            return not OF_THE_SDK.match(name)
        return "core/" in name or (ROOT / "core" / name).is_file()

    every = includes("sdk_include") + includes("plugins") + includes("samples/minimal_plugin")
    assert [(str(file), name) for file, name in every if is_cores(name)] == []


def test_the_reference_plugin_shares_no_code():
    shared = [
        (str(file), name)
        for file, name in includes("plugins/reference")
        if name.startswith(("tenon/sdk/", "../", "simulation/"))
    ]
    assert shared == []
