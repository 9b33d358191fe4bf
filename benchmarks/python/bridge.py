"""Times PyTorch programs on the cpu plugin, through the bridge, beside PyTorch's own CPU."""

import argparse
import sys

from bridge_rows import ROWS
from cpu import KEEP_MEMORY, LAYOUT, add_common_options, thread_counts
from sides import Side, Timing, summary, time_row


def measure(text: str, threads: int, rounds: int) -> list[Timing]:
    environment = KEEP_MEMORY | {"TENON_BACKEND": "cpu", "TENON_FALLBACK": "error"}
    environment |= {"OMP_NUM_THREADS": str(threads), "TENON_NUM_THREADS": str(threads)}
    sides = [
        Side(sys.executable, "bridge_rows", "torch", device, 1, environment)
        for device in ("tenon", "cpu")
    ]
    print(
        f"Through the bridge: {threads} thread{'s' * (threads > 1)}, medians of {rounds} rounds\n"
    )
    print(LAYOUT.format("", "", "Tenon, us", "PyTorch, us", "ratio", ""))
    timings = []
    for number, row in enumerate(ROWS):
        if text in row.name:
            timings.append(time_row(number, row, sides, rounds))
            print(LAYOUT.format(*timings[-1].cells()[1:], "").rstrip(), flush=True)
    for side in sides:
        side.close()
    print("", *summary(timings), "", sep="\n")
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    options = parser.parse_args()
    if not any(options.filter in row.name for row in ROWS):
        parser.error("no row's name holds the text given to --filter")
    runs = [measure(options.filter, n, options.rounds) for n in thread_counts(parser, options)]
    return 1 if any(timing.error for timings in runs for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
