"""Runs a program's functions `check_*` in order, and writes down how each ended on this rank."""

import json
import sys
import time
import traceback
from pathlib import Path

import tenon.distributed as dist

DEVICES = ("cpu", "sim")


def eventually(condition):
    """For what another thread or rank brings about."""
    for _ in range(4000):
        if condition():
            return
        time.sleep(0.005)
    raise AssertionError("it never came true")


def run_checks(names):
    results = {}
    for name, check in list(names.items()):
        if name.startswith("check_"):
            try:
                check()
                results[name.removeprefix("check_")] = ""
            except BaseException:
                results[name.removeprefix("check_")] = traceback.format_exc()
            Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(results))
            dist.barrier()
