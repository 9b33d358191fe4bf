"""Every entry of PyTorch's op database that docs/pytorch.md counts, and that page's lists."""

import fnmatch
import re
from pathlib import Path

import opinfo
import pytest

PAGE = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
pytestmark = [pytest.mark.usefixtures("fallback_allowed"), pytest.mark.filterwarnings("ignore")]


def listed_under(heading):
    section = PAGE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    return {
        name
        for pattern in re.findall(r"`([\w.*]+)`", section)
        for name in fnmatch.filter(opinfo.ENTRIES, pattern)
    }


DIFFER = listed_under("Entries that differ")
FALL_BACK = listed_under("Entries that fall back")


@pytest.mark.parametrize("name", sorted(opinfo.ENTRIES.keys() - DIFFER))
def test_agrees_with_the_cpu_and_stays_on_the_device_unless_listed(name):
    fallbacks = opinfo.check(name)
    assert bool(fallbacks) == (name in FALL_BACK), fallbacks
    # Its samples reach past their own tensor, which a clone for the form in place does not have.
    if name != "as_strided.partial_views":
        opinfo.check_forms(name)


@pytest.mark.parametrize("name", sorted(name for name in DIFFER if "sparse" in name))
def test_an_entry_that_needs_sparse_tensors_is_refused(name):
    with pytest.raises(NotImplementedError, match="Sparse"):
        opinfo.check(name)


def test_the_page_gives_the_counts_of_its_lists():
    agreeing = len(opinfo.ENTRIES) - len(DIFFER)
    native = len(opinfo.ENTRIES.keys() - DIFFER - FALL_BACK)
    claim = f"{agreeing} of {len(opinfo.ENTRIES)} entries agree, {native} with no fallback"
    assert claim in " ".join(PAGE.split())
