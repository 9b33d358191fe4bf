"""Recorded lists, which hold what a release has promised and may only grow.

    from records import check
    check(Path(__file__).with_name("names.txt"), the_lines_of_today())

A record is a text file with one promise on each line. Empty lines, and those that start with `#`,
are for its readers.
"""

import os
from collections.abc import Iterable
from pathlib import Path

COMMAND = "./dev generate --record"
MOST_SHOWN = 40


def read(record: Path) -> set[str]:
    """The promises in a record."""
    lines = record.read_text(encoding="utf-8").split("\n")
    return {line for line in lines if line and not line.startswith("#")}


def check(record: Path, lines: Iterable[str]) -> None:
    """Raises AssertionError unless `lines` are those of `record`, in any order.

    With RECORD_ADDITIONS=1 in the environment it appends the new lines, unless one is missing: a
    change must not be recorded as an addition. Nothing here ever takes a line out.
    """
    __tracebackhide__ = True
    current = set(lines)
    for line in current:
        if line.splitlines() != [line] or line != line.strip() or line.startswith("#"):
            raise ValueError(f"{line!r} cannot be a line of {record.name}")
    if not current:
        raise AssertionError(f"nothing was found to compare with {record}")

    recorded = read(record) if record.exists() else set()
    missing, new = sorted(recorded - current), sorted(current - recorded)
    if missing:
        message = f"{record} promises what is now gone or changed. Put it back:\n"
        message += _listed("-", missing)
        raise AssertionError(message + (f"\nNot recorded:\n{_listed('+', new)}" if new else ""))
    if new and os.environ.get("RECORD_ADDITIONS") == "1":
        _append(record, new)
    elif new:
        raise AssertionError(
            f"{record} lacks:\n{_listed('+', new)}\n"
            f"Make them private, or promise them for good with: {COMMAND}"
        )


def _listed(mark: str, lines: list[str]) -> str:
    shown = [f"  {mark} {line}" for line in lines[:MOST_SHOWN]]
    if len(lines) > MOST_SHOWN:
        shown.append(f"  and {len(lines) - MOST_SHOWN} more")
    return "\n".join(shown)


def _append(record: Path, lines: list[str]) -> None:
    with record.open("a+", encoding="utf-8") as file:
        file.seek(0)
        is_ended = file.read()[-1:] in ("", "\n")
        file.write(("" if is_ended else "\n") + "".join(f"{line}\n" for line in lines))
