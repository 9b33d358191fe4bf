"""Times the cpu plugin beside PyTorch, both called from Python."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from chart import draw
from cpu_rows import ROWS
from sides import Side, SideError, Timing, summary, time_row

# Otherwise glibc hands large blocks back to the kernel, and page faults slow PyTorch down.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30)}
# The opposite, which gives PyTorch its lowest peak.
RETURN_MEMORY = {
    "MALLOC_MMAP_MAX_": "65536",
    "MALLOC_MMAP_THRESHOLD_": "131072",
    "MALLOC_TRIM_THRESHOLD_": "131072",
}
LIBRARIES = ("tenon", "torch")
LAYOUT = "{:46}{:10}{:>12}{:>13}{:>8}  {}"


def open_side(library: str, threads: int, memory: dict[str, str], rows: str = "cpu_rows") -> Side:
    environment = memory | {"TENON_BACKEND": "cpu", "OMP_NUM_THREADS": str(threads)}
    side = Side(sys.executable, rows, library, "cpu", 1, environment)
    side.ask("use_threads", threads)
    return side


def share_of_copy(number: int, timings: dict[int, Timing]) -> float | None:
    """Tenon's bytes a second, over those of the faster library's copy."""
    traffic, seconds = ROWS[number].traffic, timings[number].tenon_seconds
    for other, copy in timings.items():
        moved = ROWS[other].traffic
        if traffic and seconds and moved and copy.name == traffic[1] and not copy.error:
            best = min(filter(None, (copy.tenon_seconds, copy.torch_seconds)))
            return (traffic[0] / seconds) / (moved[0] / best)
    return None


def peak_memory(number: int, threads: int) -> str:
    peaks = []
    for library, memory in ("tenon", KEEP_MEMORY), ("torch", KEEP_MEMORY), ("torch", RETURN_MEMORY):
        side = open_side(library, threads, memory)
        peaks.append(side.ask("peak_memory", number) >> 20)
        side.close()
    return "peak {} MiB; PyTorch {}, or {} with no memory kept".format(*peaks)


def measure(numbers: list[int], threads: int, rounds: int) -> list[Timing]:
    sides = [open_side(library, threads, KEEP_MEMORY) for library in LIBRARIES]
    print(
        f"From Python, beside PyTorch {sides[1].ask('version')}: "
        f"{threads} thread{'s' * (threads > 1)}, medians of {rounds} rounds\n"
    )
    print(LAYOUT.format("", "", "Tenon, us", "PyTorch, us", "ratio", ""))
    timings: dict[int, Timing] = {}
    shares = []
    for number in numbers:
        timing = timings[number] = time_row(number, ROWS[number], sides, rounds)
        note = ""
        if share := share_of_copy(number, timings):
            shares.append(share)
            note = f"{share:.0%} of copy bandwidth"
        elif timing.group == "models" and not timing.error:
            note = peak_memory(number, threads)
        print(LAYOUT.format(*timing.cells()[1:], note).rstrip(), flush=True)
    for side in sides:
        side.close()
    print("", *summary(list(timings.values())), sep="\n")
    if shares:
        enough = sum(share >= 0.8 for share in shares)
        print(f"{enough} of {len(shares)} memory-bound rows reach 80% of copy bandwidth")
    if "AuthenticAMD" in Path("/proc/cpuinfo").read_text():
        print("PyTorch's float32 products use MKL, which is slow on AMD: see the group onednn")
    print()
    return list(timings.values())


def import_seconds(library: str, rounds: int) -> float:
    """Beyond the time that Python itself takes to start."""

    def seconds(source: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", source], check=True)
        return time.perf_counter() - start

    return statistics.median(seconds(f"import {library}") - seconds("") for _ in range(rounds))


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--filter", default="", help="only the rows whose name holds this text")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    parser.add_argument("--threads", type=int, help="instead of one, and then two")


def thread_counts(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[int]:
    if options.rounds < 1 or (options.threads is not None and options.threads < 1):
        parser.error("--rounds and --threads must be positive")
    return [options.threads] if options.threads else [1, 2][: len(os.sched_getaffinity(0))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=list(dict.fromkeys(row.group for row in ROWS)))
    add_common_options(parser)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    counts = thread_counts(parser, options)
    numbers = [
        number
        for number, row in enumerate(ROWS)
        if row.group in options.groups and options.filter in f"{row.name} {row.dtype}"
    ]
    if not numbers:
        parser.error("no row's name holds the text given to --filter")
    try:
        runs = {threads: measure(numbers, threads, options.rounds) for threads in counts}
    except SideError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    if "overhead" in options.groups and not options.filter:
        ours, theirs = (import_seconds(name, options.rounds) * 1e3 for name in LIBRARIES)
        print(f"import takes {ours:.0f} ms, and PyTorch's {theirs:.0f} ms\n")
    if options.chart:
        options.chart.write_text(draw(runs), "utf-8")
    return 1 if any(timing.error for timings in runs.values() for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
