"""Two libraries that take turns at a row, and must agree on it."""

import atexit
import json
import math
import os
import signal
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rows import Row

# A projection of rounding errors is about their norm. These are many times that.
TOLERANCES = {"float64": 1e-6, "float32": 1e-3, "bfloat16": 4e-2, "int8": 1e-5}
SECONDS_A_TURN = 0.03


class SideError(Exception):
    pass


class Side:
    """A worker.py, for the ROWS of a module, or those that "module:NAME" names."""

    def __init__(
        self,
        python: str,
        rows: str,
        library: str,
        device: str,
        shrink: int = 1,
        environment: dict[str, str] | None = None,
    ) -> None:
        self.library = library
        worker = Path(__file__).with_name("worker.py")
        self._process = subprocess.Popen(
            [python, "-B", str(worker), rows, library, device, str(shrink)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (environment or {}),
            text=True,
            bufsize=1,
        )
        atexit.register(self.close)

    def ask(self, *request: object) -> Any:
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.send_signal(signal.SIGCONT)
        if self._process.poll() is None:
            self._process.stdin.write(json.dumps(request) + "\n")
        line = self._process.stdout.readline()
        # Or its idle threads would spin through the other side's turn.
        self._process.send_signal(signal.SIGSTOP)
        if not line:
            raise SideError(f"{self.library}: its process ended with {self._process.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise SideError(answer["error"])
        return answer["value"]

    def close(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        if self._process.returncode is None:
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
        # Two sums of random numbers differ by about their norm.
        bounds = (2e-2, 8) if row.is_random else (TOLERANCES[row.dtype],) * 2
        if not all(abs(mine[i] - other[i]) <= bounds[i] * other[0] for i in range(2)):
            raise SideError(f"result {number} differs: its norm and projection {mine}, not {other}")


def calls_in_a_turn(side: Side) -> int:
    calls = 1
    while (seconds := side.ask("time", calls)) * calls < SECONDS_A_TURN / 10:
        calls *= 8
    return math.ceil(SECONDS_A_TURN / float(seconds))


def median_seconds(number: int, row: Row, sides: list[Side], rounds: int) -> list[float]:
    """Each side's time for a call. All must agree with the last."""
    prints = [side.ask("prepare", number) for side in sides]
    for ours in prints[:-1]:
        check_agreement(row, ours, prints[-1])
    calls = [calls_in_a_turn(side) for side in sides]
    turns = [
        [side.ask("time", count) for side, count in zip(sides, calls, strict=True)]
        for _ in range(rounds)
    ]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def time_row(number: int, row: Row, sides: list[Side], rounds: int) -> Timing:
    timing = Timing(row.group, row.name, row.dtype)
    try:
        medians = median_seconds(number, row, sides, rounds)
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
