"""The manual's pages, and their parts."""

import functools
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
MANUAL = [README, *sorted(ROOT.glob("docs/*.md"))]
# The guide for contributors shows ops that do not exist: only its links and commands are checked.
PAGES = sorted({*MANUAL, *ROOT.glob("*.md")})
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    kind: str
    text: str
    line: int


def blocks_of(page, kind=None):
    text = page.read_text()
    return [
        Block(found[1], found[2], text.count("\n", 0, found.start(2)) + 1)
        for found in FENCE.finditer(text)
        if kind in (None, found[1])
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text())


def spans_of(page):
    """The code that stands in a line of prose."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


@functools.cache
def sources():
    """The text of every file that git tracks, but for the pages."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    files = [ROOT / name for name in names if not name.endswith(".md")]
    return {file: file.read_text(errors="replace") for file in files if file.is_file()}


def expect(output, shown):
    """Each line that is shown was printed, in order. `...` stands for anything."""
    rest = output
    for line in shown.splitlines():
        if line != "...":
            pattern = ".*".join(map(re.escape, line.split("...")))
            found = re.search(f"^{pattern}$", rest, re.MULTILINE)
            assert found, f"the page shows:\n{line}\nbut the output was:\n{output}"
            rest = rest[found.end() :]
