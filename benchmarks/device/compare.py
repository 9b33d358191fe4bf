"""Times ops on a device, beside PyTorch on the same one. The two take turns, and must agree."""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import ROWS, Row

TORCH_DEVICES = {"cuda": "cuda", "hip": "cuda", "level_zero": "xpu", "cpu": "cpu"}
# A projection of rounding errors is about their norm. These are many times that.
TOLERANCES = {"float32": 1e-3, "bfloat16": 4e-2}
SECONDS_A_TURN = 0.03


class SideError(Exception):
    pass


class Side:
    def __init__(self, python: str, library: str, device: str, shrink: int) -> None:
        self.library = library
        command = [python, str(Path(__file__).with_name("worker.py")), library, device, str(shrink)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def ask(self, *request: object) -> Any:
        assert self._process.stdin is not None and self._process.stdout is not None
        if self._process.poll() is None:
            self._process.stdin.write(json.dumps(request) + "\n")
        line = self._process.stdout.readline()
        if not line:
            raise SideError(f"{self.library}: its process ended with {self._process.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise SideError(answer["error"])
        return answer["value"]

    def close(self) -> None:
        self._process.communicate()


@dataclass
class Timing:
    group: str
    name: str
    dtype: str
    tenon_seconds: float | None = None
    torch_seconds: float | None = None
    error: str | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1, Tenon is faster."""
        ours, theirs = self.tenon_seconds, self.torch_seconds
        return theirs / ours if ours and theirs else None

    def cells(self) -> list[str]:
        times = [self.tenon_seconds, self.torch_seconds]
        figures = ["-" if seconds is None else f"{seconds * 1e6:.2f}" for seconds in times]
        ratio = "-" if self.ratio is None else f"{self.ratio:.2f}"
        return [self.group, self.name, self.dtype, *figures, self.error or ratio]


HEADINGS = ["group", "op", "dtype", "Tenon, us", "PyTorch, us", "PyTorch / Tenon"]


def check_agreement(row: Row, ours: list[list[float]], theirs: list[list[float]]) -> None:
    for number, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        bound = (1e-2 if row.is_random else TOLERANCES[row.dtype]) * other[0]
        compared = 1 if row.is_random else 2
        if not all(abs(mine[i] - other[i]) <= bound for i in range(compared)):
            raise SideError(f"result {number} differs: its norm and projection {mine}, not {other}")


def time_row(number: int, sides: list[Side], rounds: int) -> Timing:
    row = ROWS[number]
    timing = Timing(row.group, row.name, row.dtype)
    try:
        prints = [side.ask("prepare", number) for side in sides]
        if len(sides) == 2:
            check_agreement(row, *prints)
        calls = [3] * len(sides)
        for _ in range(3):
            warm = [side.ask("time", count) for side, count in zip(sides, calls, strict=True)]
            calls = [math.ceil(SECONDS_A_TURN / seconds) for seconds in warm]
        turns = [
            [side.ask("time", count) for side, count in zip(sides, calls, strict=True)]
            for _ in range(rounds)
        ]
        medians = [statistics.median(times) for times in zip(*turns, strict=True)]
        timing.tenon_seconds = medians[0]
        timing.torch_seconds = medians[1] if len(sides) == 2 else None
    except SideError as error:
        timing.error = str(error)
    return timing


def summary(timings: list[Timing]) -> list[str]:
    lines = []
    for group in dict.fromkeys(timing.group for timing in timings):
        rated = [(t.ratio, t) for t in timings if t.group == group and t.ratio is not None]
        if rated:
            mean = statistics.geometric_mean(ratio for ratio, _ in rated)
            least, worst = min(rated, key=lambda pair: pair[0])
            lines.append(
                f"{group}: {mean:.2f} times PyTorch's speed in the geometric mean of {len(rated)} "
                f"rows; the worst is {least:.2f}, for {worst.name} in {worst.dtype}"
            )
    return lines


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--torch-python", default="python3", help="a Python that has PyTorch")
    parser.add_argument("--rows", default="", help="only the ops that this pattern finds")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    parser.add_argument("--shrink", type=int, default=1, help="divides the large ops' sizes")


def open_peer(backend: str, options: argparse.Namespace) -> tuple[list[Side], str]:
    """PyTorch's side, if there is one, and a sentence on it."""
    name, _, index = backend.partition(":")
    if name not in TORCH_DEVICES:
        return [], f"PyTorch has no device that matches {name}, so there are no ratios."
    device = TORCH_DEVICES[name] + (f":{index}" if index else "")
    try:
        peer = Side(options.torch_python, "torch", device, options.shrink)
        return [peer], f"Beside PyTorch {peer.ask('version')}, both called from Python."
    except (OSError, SideError) as error:
        return [], f"There are no ratios, as {options.torch_python} cannot run PyTorch ({error})."


def compare(backend: str, options: argparse.Namespace) -> tuple[list[Timing], list[str]]:
    """Prints each row as it is measured. Gives them, and the lines of the summary."""
    peer, note = open_peer(backend, options)
    sides = [Side(sys.executable, "tenon", backend, options.shrink), *peer]
    layout = "{:9}{:40}{:10}{:>12}{:>13}  {}"
    print(layout.format(*HEADINGS))
    timings = []
    for number, row in enumerate(ROWS):
        if re.search(options.rows, f"{row.group} {row.name} {row.dtype}"):
            timings.append(time_row(number, sides, options.rounds))
            print(layout.format(*timings[-1].cells()), flush=True)
    for side in sides:
        side.close()
    lines = [note, *summary(timings)]
    print("", *lines, sep="\n")
    return timings, lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", help="a plugin's name, perhaps with :index")
    add_options(parser)
    options = parser.parse_args()
    timings, _ = compare(options.backend, options)
    if not timings:
        parser.error(f"--rows {options.rows} finds no op")
    return 1 if any(timing.error for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
