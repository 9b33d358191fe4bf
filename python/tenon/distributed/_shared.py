"""What groups and RPC share: time-outs, checks, and the futures that Tenon's threads complete."""

import atexit
from datetime import timedelta
from typing import Any

from tenon import _C, _notices
from tenon.futures import Future

# Exit handlers run in reverse, so this comes after those that end RPC.
atexit.register(_C._stop_calling_python)


def seconds_in(timeout: timedelta | float) -> float:
    return timeout.total_seconds() if isinstance(timeout, timedelta) else float(timeout)


def future_of(pending: _C._Work | _C._Reply) -> Future[Any]:
    future: Future[Any] = Future()
    pending.on_done(lambda: future._settle_with(pending.value))
    return future


def check_place(caller: str, given: tuple[int | None, int | None], real: tuple[int, int]) -> None:
    """The launcher decides a process's rank and the job's size. A program may only repeat them."""
    for name, said, actual in zip(("rank", "world_size"), given, real, strict=True):
        if said not in (None, -1, actual):
            raise ValueError(
                f"{caller}: {name} is {said}, but this is rank {real[0]} of {real[1]}. "
                "Start the ranks with mpiexec."
            )


def check_init_method(caller: str, init_method: str | None) -> None:
    if init_method not in (None, "env://"):
        _notices.warn(f"{caller}: init_method has no effect. mpiexec finds the other ranks.")
