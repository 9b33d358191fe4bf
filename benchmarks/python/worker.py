"""One side of a comparison: `worker.py ROWS LIBRARY DEVICE SHRINK`. It speaks in lines of JSON.

Each library has a process of its own, so they need not share a Python or a C++ runtime.
"""

import ctypes
import gc
import importlib
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

from rows import Bench, Step


def resident(field: str) -> int:
    """A line of the process's status, in bytes."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


class Worker:
    def __init__(self, rows: str, library: str, device: str, shrink: str) -> None:
        module, _, name = rows.partition(":")
        self.rows = getattr(importlib.import_module(module), name or "ROWS")
        self.t = importlib.import_module(library)
        if device == "tenon":
            importlib.import_module("tenon.torch")
        self.device = device
        self.shrink = int(shrink)
        self.step: Step = lambda: None
        self.bench = Bench(self.t, device, "float32", 1)
        if library == "torch":
            # Both sides compute float32 in float32. PyTorch's convolutions would use TF32.
            self.t.backends.cudnn.allow_tf32 = False
        self.wait()

    def version(self) -> str:
        return str(getattr(self.t, "__version__", ""))

    def use_threads(self, count: int) -> None:
        self.t.set_num_threads(count)

    def wait(self) -> None:
        self.t.zeros(1, device=self.device).item()

    def build(self, row: int) -> None:
        self.step = lambda: None
        self.bench = Bench(self.t, self.device, self.rows[row].dtype, self.shrink)
        self.step = self.rows[row].make(self.bench)

    def prepare(self, row: int) -> list[list[float]]:
        """Runs a row once. Gives each result's norm, and its projection on a fixed direction.

        For random numbers, that is their sum.
        """
        self.build(row)
        with self.bench.mode():
            results = self.step()
        prints = []
        for result in results if isinstance(results, tuple) else [results]:
            x = result.detach().float().flatten()
            # Along an operand, errors of one sign would add up to far more than their norm.
            direction = Bench(self.t, self.device, "float32", 1, seed=1000).values(x.numel())
            projected = x if self.rows[row].is_random else x * direction
            prints.append([(x * x).sum().sqrt().item(), projected.sum().item()])
        return prints

    def time(self, calls: int) -> float:
        """Seconds for one call, from the first being queued to the last having finished."""
        step = self.step
        with self.bench.mode():
            step()  # The other side has had the caches, and this one's threads have slept.
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                step()
            self.wait()
            return (time.perf_counter() - start) / calls

    def time_first_call(self, row: int) -> float:
        self.build(row)
        start = time.perf_counter()
        self.step()
        return time.perf_counter() - start

    def peak_memory(self, row: int) -> int:
        """Bytes that a row's operands and three calls add to a fresh process, apart from code."""
        # PyTorch imports much of itself on an optimizer's first use.
        self.t.optim.SGD([self.t.zeros(1, requires_grad=True)], lr=1).step()
        before = resident("RssAnon")
        self.build(row)
        gc.collect()
        if self.t.__name__ == "tenon":
            self.t.accelerator.empty_cache()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        self.time(2)
        return resident("VmHWM") - resident("RssFile") - before


def main() -> None:
    worker: Worker | None = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        answer: dict[str, Any]
        try:
            worker = worker or Worker(*sys.argv[1:])
            answer = {"value": getattr(worker, method)(*arguments)}
        except Exception as error:
            answer = {"error": f"{sys.argv[2]}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
