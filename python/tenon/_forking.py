"""multiprocessing ends a forked worker with os._exit, which would cost it the end of its trace."""

import os
import sys

from tenon import _C


def _finish_with_the_worker(_: object) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _C._finish_observing, exitpriority=-100)


def _after_fork() -> None:
    # A worker drops its parent's finalizers after the fork, and then runs these.
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(_C, _finish_with_the_worker)


os.register_at_fork(after_in_child=_after_fork)
# A worker may also be the first to import Tenon.
if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process():
    _finish_with_the_worker(None)
