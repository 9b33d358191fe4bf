"""Times svd_lowrank and lobpcg on sparse matrices beside PyTorch and SciPy, to one accuracy.

Each library has its own process, and each of its ways the least effort that is accurate enough.
"""

import argparse
import bisect
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from typing import Any

from cpu import KEEP_MEMORY, add_common_options, thread_counts

LIBRARIES = {"tenon": "Tenon", "torch": "PyTorch", "scipy": "SciPy"}
# Beside lobpcg there is also another method, which takes no preconditioner.
SIDES = {"svd_lowrank": LIBRARIES, "lobpcg": LIBRARIES | {"scipy.sparse.linalg": "Lanczos"}}
THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TENON_NUM_THREADS")


def best_way(name: str, library: str, rounds: int) -> dict[str, Any] | None:
    import numpy
    from linalg_rows import PROBLEMS

    warnings.simplefilter("ignore")
    problem, t = PROBLEMS[name](), importlib.import_module(library)
    found = []
    for way, solve, settings in problem.ways(t, problem.matrix):

        def run(setting: Any, solve: Any = solve) -> tuple[float, float]:
            if not library.startswith("scipy"):
                t.manual_seed(0)
            start = time.perf_counter()
            values = solve(setting)
            seconds = time.perf_counter() - start
            return seconds, numpy.abs(numpy.sort(values) / numpy.sort(problem.values) - 1).max()

        def is_enough(setting: Any, run: Any = run) -> bool:
            return bool(run(setting)[1] <= problem.accuracy)

        try:
            least = bisect.bisect_left(settings, True, key=is_enough)
        except (RuntimeError, numpy.linalg.LinAlgError) as failure:
            print(f"{library}, {way}: {str(failure).splitlines()[0]}", file=sys.stderr)
            continue
        if least < len(settings):
            times, errors = zip(*(run(settings[least]) for _ in range(rounds)), strict=True)
            title = f"{way}, {settings[least]:.3g}"
            found.append({"way": title, "error": max(errors), "seconds": statistics.median(times)})
    return min(found, key=lambda way: way["seconds"], default=None)


def measure(name: str, threads: int, rounds: int) -> bool:
    print(f"{name}: {threads} thread{'s' * (threads > 1)}, medians of {rounds} rounds")
    print(f"  {'':9}{'its fastest way':26}{'error':>9}{'ms':>10}{'over Tenon':>12}")
    settings = KEEP_MEMORY | {"TENON_BACKEND": "cpu"} | dict.fromkeys(THREADS, str(threads))
    ways = {}
    for library, title in SIDES[name].items():
        command = [sys.executable, "-B", __file__, "--side", name, library, str(rounds)]
        output = subprocess.check_output(command, env=os.environ | settings)
        way = ways[library] = json.loads(output)
        if way is None or ways["tenon"] is None:
            print(f"  {title} does not reach the accuracy\n")
            return False
        ratio = way["seconds"] / ways["tenon"]["seconds"]
        figures = f"{way['error']:9.1e}{way['seconds'] * 1e3:10.1f}{ratio:12.2f}"
        print(f"  {title:9}{way['way']:26}{figures}")
    print(flush=True)
    return True


def main() -> int:
    if sys.argv[1:2] == ["--side"]:
        print(json.dumps(best_way(sys.argv[2], sys.argv[3], int(sys.argv[4]))))
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    options = parser.parse_args()
    names = [name for name in SIDES if options.filter in name]
    if not names:
        parser.error("--filter takes svd_lowrank or lobpcg")
    counts = thread_counts(parser, options)
    reached = [measure(name, threads, options.rounds) for threads in counts for name in names]
    return 0 if all(reached) else 1


if __name__ == "__main__":
    sys.exit(main())
