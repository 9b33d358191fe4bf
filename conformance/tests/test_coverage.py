"""Every op of the ABI has cases. So has every other op and function, or a list says why not.

That each kernel entry has its own, in every dtype and layout, is in catalog_test.cpp.
"""

import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tools/codegen"))

from declarations import read_functions  # noqa: E402

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("without_cases.toml").read_text())
GROUPS = [*EXCEPTIONS["checked_as"].values(), *(row["names"] for row in EXCEPTIONS["unchecked"])]
LISTED = Counter(name for group in GROUPS for name in group.split())


@pytest.fixture(scope="module")
def routes():
    """(label, kind, whether a sample of it ran on `cpu` and was judged), for each op."""
    tenon = Path(os.environ["TENON_BINARY_DIR"], "bin/tenon")
    table = subprocess.check_output([tenon, "ops"], env={"TENON_BACKEND": "cpu"}, text=True)
    rows = [line.split(maxsplit=2) for line in table.partition("\n\n")[0].splitlines()[1:]]
    return [
        (label, kind, bool(re.search("native|adapted|decomposed", rest)))
        for label, kind, rest in rows
    ]


def name_of(label):
    return re.sub(r"(_composite)?(_\d)?$", "", label)


def public_functions():
    marked = {f.name for source in ROOT.glob("core/*/*.cpp") for f in read_functions(source)}
    header = (ROOT / "core/include/tenon/lowrank.hpp").read_text()
    return marked | set(re.findall(r"^\S*.*Tensor>? (\w+)\(const Tensor& ", header, re.MULTILINE))


def test_every_op_of_the_abi_has_cases(routes):
    header = (ROOT / "sdk_include/tenon/ops.h").read_text()
    declared = {name.lower() for name in re.findall(r"^#define TENON_OP_(\w+) \d", header, re.M)}
    of_the_abi = ("primitive", "fused", "optional")
    assert {label for label, kind, ran in routes if ran and kind in of_the_abi} == declared


def test_exactly_the_listed_ops_and_functions_have_none(routes):
    everything = public_functions() | {name_of(label) for label, _, _ in routes}
    checked = {name_of(label) for label, _, ran in routes if ran}
    assert everything - checked == LISTED.keys()
    assert [name for name, count in LISTED.items() if count > 1] == []


def test_what_stands_in_for_others_has_cases(routes):
    assert EXCEPTIONS["checked_as"].keys() <= {name_of(label) for label, _, ran in routes if ran}
