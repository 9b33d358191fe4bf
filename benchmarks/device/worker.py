"""One side of the comparison: `worker.py LIBRARY DEVICE SHRINK`. It speaks in lines of JSON.

Each library has a process of its own, so they need not share a Python or a C++ runtime.
"""

import importlib
import json
import sys
import time
from typing import Any

from workloads import ROWS, Bench, Step


class Worker:
    def __init__(self, library: str, device: str, shrink: int) -> None:
        self.t = importlib.import_module(library)
        self.device = device
        self.shrink = shrink
        self.step: Step = lambda: None
        if library == "torch":
            # Both sides compute float32 in float32. PyTorch's convolutions would use TF32.
            self.t.backends.cudnn.allow_tf32 = False
        self.t.zeros(1, device=device)

    def version(self) -> str:
        return str(getattr(self.t, "__version__", ""))

    def wait(self) -> None:
        self.t.zeros(1, device=self.device).item()

    def prepare(self, row: int) -> list[list[float]]:
        """Runs a row once. Gives each result's norm, and its projection on a fixed direction."""
        self.step = lambda: None
        self.step = ROWS[row].make(Bench(self.t, self.device, ROWS[row].dtype, self.shrink))
        results = self.step()
        prints = []
        for result in results if isinstance(results, tuple) else [results]:
            x = result.detach().float().flatten()
            direction = Bench(self.t, self.device, "float32", 1).values(x.numel())
            prints.append([(x * x).sum().sqrt().item(), (x * direction).sum().item()])
        return prints

    def time(self, calls: int) -> float:
        """Seconds for one call, from the first being queued to the last having finished."""
        step = self.step
        self.wait()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        self.wait()
        return (time.perf_counter() - start) / calls


def main() -> None:
    library, device, shrink = sys.argv[1:]
    worker: Worker | None = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        answer: dict[str, Any]
        try:
            worker = worker or Worker(library, device, int(shrink))
            answer = {"value": getattr(worker, method)(*arguments)}
        except Exception as error:
            answer = {"error": f"{library}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
