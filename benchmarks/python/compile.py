"""Times tenon.compile on the cpu plugin, beside Tenon's eager mode and torch.compile."""

import argparse
import os
import statistics
import sys
import tempfile

from compile_rows import CHAINS, NEW_GRAPH, ROWS
from cpu import KEEP_MEMORY, LIBRARIES, add_common_options, open_side, thread_counts
from sides import SideError, median_seconds

LAYOUT = "{:44}{:>12}{:>12}{:>15}{:>10}{:>10}"
PEERS = ("Tenon's eager mode", "torch.compile")


def print_means(ratios: dict[str, list[float]]) -> None:
    shapes = dict.fromkeys(name.rpartition(" ")[2] for name in ratios)
    for index, peer in enumerate(PEERS):
        gain = {name: gains[index] for name, gains in ratios.items()}
        worst = min(gain, key=gain.__getitem__)
        print(
            f"{statistics.geometric_mean(gain.values()):.2f} times the speed of {peer} in the "
            f"geometric mean of {len(gain)} forward chains; the worst is {gain[worst]:.2f}, {worst}"
        )
        for shape in shapes:
            mean = statistics.geometric_mean(gain[name] for name in gain if name.endswith(shape))
            print(f"  {mean:.2f} at {shape}")
    print()


def measure(numbers: list[int], threads: int, rounds: int) -> bool:
    """Whether the three sides agreed on every row."""
    sides = [
        open_side("tenon", threads, KEEP_MEMORY, "compile_rows"),
        open_side("tenon", threads, KEEP_MEMORY, "compile_rows:EAGER_ROWS"),
        open_side("torch", threads, KEEP_MEMORY, "compile_rows"),
    ]
    print(
        f"Compiled chains in float32, beside PyTorch {sides[2].ask('version')}: "
        f"{threads} thread{'s' * (threads > 1)}, medians of {rounds} rounds, in us\n"
    )
    print(LAYOUT.format("", "compiled", "eager", "torch.compile", "to eager", "to torch"))
    agreed = True
    ratios: dict[str, list[float]] = {}
    for number in numbers:
        row = ROWS[number]
        try:
            times = median_seconds(number, row, sides, rounds)
        except SideError as error:
            print(f"{row.name}: {error}", flush=True)
            agreed = False
            continue
        gains = [theirs / times[0] for theirs in times[1:]]
        figures = [*(seconds * 1e6 for seconds in times), *gains]
        print(LAYOUT.format(row.name, *(f"{figure:.2f}" for figure in figures)), flush=True)
        if row.group == CHAINS:
            ratios[row.name] = gains
    for side in sides:
        side.close()
    print()
    if ratios:
        print_means(ratios)
    return agreed


def seconds_to_compile(library: str, number: int, threads: int) -> list[float]:
    """A process's first new graph, and its second."""
    side = open_side(library, threads, KEEP_MEMORY, "compile_rows")
    times = [side.ask("time_first_call", number) for _ in range(2)]
    side.close()
    return times


def measure_compiling(number: int, threads: int, rounds: int) -> None:
    turns = [
        [seconds_to_compile(library, number, threads) for library in LIBRARIES]
        for _ in range(1 + rounds)
    ][1:]  # The first fills PyTorch's caches of headers and of checks of the processor.
    for index, where in enumerate(("a new process", "a process that has compiled one")):
        ours, theirs = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
        print(
            f"A new graph in {where}: {ours:.2f} s, and torch.compile {theirs:.2f} s: "
            f"{theirs / ours:.1f} times sooner"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    options = parser.parse_args()
    counts = thread_counts(parser, options)
    chosen = [number for number, row in enumerate(ROWS) if options.filter in row.name]
    if not chosen:
        parser.error("no row's name holds the text given to --filter")
    timed = [number for number in chosen if ROWS[number].group != NEW_GRAPH]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENON_CPU_CACHE_DIR"] = cache
        try:
            agreed = [measure(timed, threads, options.rounds) for threads in counts if timed]
            for number in set(chosen) - set(timed):
                measure_compiling(number, counts[-1], min(options.rounds, 3))
        except SideError as error:
            print(f"bench: {error}", file=sys.stderr)
            return 2
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
