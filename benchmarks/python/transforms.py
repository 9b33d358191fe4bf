"""Times per-sample gradients on the cpu plugin, beside the faster of PyTorch's two ways."""

import argparse
import sys

from cpu import KEEP_MEMORY, LAYOUT, LIBRARIES, add_common_options, open_side, thread_counts
from sides import Timing, time_row
from transforms_rows import ROWS


def measure(text: str, threads: int, rounds: int) -> list[Timing]:
    sides = [open_side(library, threads, KEEP_MEMORY, "transforms_rows") for library in LIBRARIES]
    print(
        f"Per-sample gradients of 64 examples, beside PyTorch {sides[1].ask('version')}: "
        f"{threads} thread{'s' * (threads > 1)}, medians of {rounds} rounds\n"
    )
    print(LAYOUT.format("", "", "Tenon, us", "PyTorch, us", "ratio", "to PyTorch's faster way"))
    timings = [time_row(n, row, sides, rounds) for n, row in enumerate(ROWS) if text in row.group]
    for timing in timings:
        theirs = [t.torch_seconds for t in timings if t.group == timing.group and t.torch_seconds]
        note = f"{min(theirs) / timing.tenon_seconds:.2f}" if timing.tenon_seconds else ""
        print(LAYOUT.format(f"{timing.group}, {timing.name}", *timing.cells()[2:], note))
    for side in sides:
        side.close()
    print()
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    options = parser.parse_args()
    if not any(options.filter in row.group for row in ROWS):
        parser.error("--filter takes MLP or CNN")
    runs = [measure(options.filter, n, options.rounds) for n in thread_counts(parser, options)]
    return 1 if any(timing.error for timings in runs for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
