"""The processes that load for a DataLoader.

Each has a pipe. The loader sends it (START, None) before an epoch, (FETCH, index) for each batch,
and (STOP, None). It answers each FETCH, in order, with (BATCH, batch), (END, None) or (ERROR, it).
"""

import collections
import contextlib
import dataclasses
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tenon
from tenon.utils.data._fetching import Fetcher
from tenon.utils.data._transport import packed, sendable
from tenon.utils.data.dataset import IterableDataset

_START, _FETCH, _STOP, _BATCH, _END, _ERROR = range(6)
# How long workers have to finish the batch that they are at, in seconds.
_GRACE = 5


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_own: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a worker: its `id`, `num_workers`, `seed` and copy of the `dataset`. Otherwise None."""
    return _own


def _become(info: WorkerInfo) -> None:
    global _own
    _own = info
    # Ctrl-C reaches the whole process group, and is the loader's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tenon.set_default_device("cpu")
    tenon.set_num_threads(1)
    tenon.manual_seed(info.seed)
    random.seed(info.seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(divmod(info.seed, 2**32))


def _requests(pipe: Any) -> Iterator[tuple[int, Any]]:
    """Until the loader stops this worker, which overtakes what it has asked for, or is gone."""
    from multiprocessing import connection, parent_process

    parent: Any = parent_process()
    waiting: collections.deque[tuple[int, Any]] = collections.deque()
    with contextlib.suppress(EOFError, OSError):
        while True:
            while ready := connection.wait([pipe, parent.sentinel], 0 if waiting else None):
                if (
                    parent.sentinel in ready
                    or (request := pickle.loads(pipe.recv_bytes()))[0] == _STOP
                ):
                    return
                waiting.append(request)
            yield waiting.popleft()


def _send_all(answers: "queue.SimpleQueue[memoryview]", pipe: Any) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(answers.get())


def _serve(
    pipe: Any, fetcher: Fetcher, info: WorkerInfo, initialize: Callable[[int], None] | None
) -> None:
    _become(info)
    # A batch is larger than the pipe holds, so a thread sends it while the next is loaded.
    answers: queue.SimpleQueue[memoryview] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(answers, pipe), daemon=True).start()
    stream = None
    for kind, index in _requests(pipe):
        if kind == _START:
            stream = None
            continue
        try:
            if initialize is not None:
                initialize(info.id)
                initialize = None
            if isinstance(fetcher.dataset, IterableDataset):
                stream = stream or ((_BATCH, batch) for batch in fetcher.stream())
                answers.put(packed(next(stream, (_END, None))))
            else:
                answers.put(packed((_BATCH, fetcher.at(index))))
        except Exception as error:
            answers.put(packed((_ERROR, sendable(error, info.id))))


def _stop(members: list[tuple[Any, Any]], owner: int) -> None:
    # A forked process inherits its parent's finalizers.
    if os.getpid() != owner:
        return
    for _, pipe in members:
        with contextlib.suppress(OSError):
            pipe.send((_STOP, None))
    deadline = time.monotonic() + _GRACE
    for process, pipe in members:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
        pipe.close()


class Workers:
    """They end with stop(), with this object, or with this process."""

    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        seed: int,
        initialize: Callable[[int], None] | None,
        context: Any,
    ) -> None:
        import multiprocessing  # slow to import

        if isinstance(context, str | None):
            context = multiprocessing.get_context(context)
        self._members: list[tuple[Any, Any]] = []
        self.stop = weakref.finalize(self, _stop, self._members, os.getpid())
        for number in range(count):
            info = WorkerInfo(number, count, seed + number, fetcher.dataset)
            ours, theirs = context.Pipe()
            with theirs:
                arguments = theirs, fetcher, info, initialize
                process = context.Process(target=_serve, args=arguments, daemon=True)
                process.start()
            self._members.append((process, ours))

    def epoch(self, indices: Iterator[Any], ahead: int, timeout: float) -> Iterator[Any]:
        """The workers take turns, and each is asked for `ahead` batches in advance."""
        asked: collections.deque[int] = collections.deque()

        def ask(number: int) -> None:
            for index in indices:
                self._send(number, _FETCH, index)
                asked.append(number)
                break

        numbers = range(len(self._members))
        for number in numbers:
            self._send(number, _START, None)
        for number in [*numbers] * ahead:
            ask(number)
        while asked:
            kind, value = self._receive(number := asked.popleft(), timeout)
            if kind == _ERROR:
                raise value
            if kind == _BATCH:
                ask(number)
                yield value

    def _send(self, number: int, kind: int, index: Any) -> None:
        message = packed((kind, index))
        # If the worker has ended, _receive says so.
        with contextlib.suppress(OSError):
            self._members[number][1].send_bytes(message)

    def _receive(self, number: int, timeout: float) -> Any:
        from multiprocessing import connection

        process, pipe = self._members[number]
        ready = connection.wait([pipe, process.sentinel], timeout or None)
        if not ready:
            process.kill()
            raise RuntimeError(f"DataLoader: worker {number} gave no batch in {timeout} seconds")
        try:
            message = pipe.recv_bytes() if pipe in ready else None
        except (EOFError, OSError):
            message = None
        if message is None:
            process.join(_GRACE)
            raise RuntimeError(
                f"DataLoader: worker {number} has ended, with the exit code {process.exitcode}. "
                "With num_workers=0 the cause may show."
            )
        return pickle.loads(message)
