"""Runs a script, and kills the last rank in the middle of its optimizer's eighth step."""

import itertools
import os
import runpy
import signal
import sys

import tenon

step, calls = tenon.optim.AdamW.step, itertools.count(1)


def step_or_die(self):
    is_last = tenon.distributed.get_rank() == tenon.distributed.get_world_size() - 1
    if next(calls) == 8 and is_last:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self)


tenon.optim.AdamW.step = step_or_die
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
