"""The processes of a DataLoader."""

import multiprocessing
import os
import random
import signal
import subprocess
import threading

import numpy as np
import pytest
import torch
from processes import python

import tenon
from tenon.utils import data

pytestmark = pytest.mark.filterwarnings("ignore:.*(use of fork|will create)")


@pytest.fixture(autouse=True)
def _leaves_no_process():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) == before


class Calls(data.Dataset):
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def loader_of(function, length=6, **options):
    return data.DataLoader(Calls(function, length), None, **{"num_workers": 2} | options)


def test_workers_take_turns_each_in_a_process_of_its_own():
    started = []
    loader = loader_of(
        lambda i: (i, data.get_worker_info().id, started, os.getpid()),
        worker_init_fn=started.append,
    )
    found = list(loader)
    assert [row[:3] for row in found] == [[i, i % 2, [i % 2]] for i in range(6)]
    assert len({row[3] for row in found} - {os.getpid()}) == 2
    assert data.get_worker_info() is None


def test_they_load_ahead_as_far_as_they_are_told():
    loaded, asked = multiprocessing.Semaphore(0), []
    sampler = (asked.append(i) or i for i in range(99))
    batches = iter(loader_of(lambda i: loaded.release(), sampler=sampler, prefetch_factor=3))
    next(batches)
    assert len(asked) == 2 * 3 + 1
    assert all(loaded.acquire(timeout=60) for _ in asked)


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"batch_size": None}])
def test_each_has_its_own_pass_over_a_stream_as_in_pytorch(options):
    def batches(library):
        class Shares(library.utils.data.IterableDataset):
            def __iter__(self):
                number = library.utils.data.get_worker_info().id
                return iter(range(10 * number, 10 * number + 7 - 4 * number))

        loader = library.utils.data.DataLoader(
            Shares(), **{"batch_size": 2} | options, num_workers=2, persistent_workers=True
        )
        return [[np.asarray(batch).tolist() for batch in loader] for _ in range(2)]

    assert batches(tenon) == batches(torch)


def test_tensors_of_every_kind_arrive_as_they_were():
    x = tenon.arange(6.0).view(2, 3)
    sent = [x.t(), x.bfloat16(), x > 2, (x * 1j).conj(), x[:0], x[1, 1], x.to_sparse()]
    sent += [tenon.nn.Parameter(x), tenon.arange(300_000)]
    found = list(loader_of(sent.__getitem__, len(sent)))
    assert list(map(repr, found)) == list(map(repr, sent))
    assert tenon.equal(found[-1], sent[-1])


def test_the_seed_decides_what_workers_draw_and_each_draws_other_numbers():
    def epochs(seed):
        tenon.manual_seed(seed)
        loader = loader_of(lambda _: (tenon.rand(1).item(), random.random(), np.random.rand()), 2)
        return [x for _ in range(2) for row in loader for x in row]

    first = epochs(1)
    assert len(set(first)) == 12
    assert epochs(1) == first != epochs(2)


@pytest.mark.parametrize("persistent", [False, True])
def test_only_persistent_workers_outlast_an_epoch(persistent):
    loader = loader_of(lambda i: (i, os.getpid()), persistent_workers=persistent)
    assert (list(loader) == list(loader)) == persistent
    next(iter(loader))
    pairs = zip(loader, loader, strict=True)
    assert [(a[0], b[0]) for a, b in pairs] == [(i, i) for i in range(6)]


def test_an_error_comes_in_its_turn_with_its_type_and_traceback():
    batches = iter(loader_of(lambda i: 6 // (i - 1)))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker 1.*6 // \(i - 1\)"):
        next(batches)


def raise_what_cannot_be_pickled(_):
    raise KeyError(threading.Lock())


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (raise_what_cannot_be_pickled, {}, RuntimeError, "KeyError: <unlocked"),
        (lambda _: threading.Lock(), {}, TypeError, "cannot pickle"),
        (int, {"worker_init_fn": len}, TypeError, "has no len"),
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), {}, RuntimeError, "0 has ended.* -9"),
        (lambda _: signal.pause(), {"timeout": 0.01, "num_workers": 1}, RuntimeError, "no batch"),
        (int, {"num_workers": 0, "timeout": 1}, ValueError, "need num_workers"),
        (int, {"num_workers": 0, "persistent_workers": True}, ValueError, "need num_workers"),
        (int, {"prefetch_factor": 0}, ValueError, "prefetch_factor is 0"),
        (int, {"multiprocessing_context": "absent"}, ValueError, "absent"),
    ],
)
def test_a_fault_is_reported_with_its_cause(function, options, error, message):
    with pytest.raises(error, match=message):
        list(loader_of(function, **options))


def test_workers_can_be_spawned():
    rows = data.TensorDataset(tenon.arange(3))
    loader = data.DataLoader(rows, 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for (batch,) in loader] == [[0, 1], [2]]


def test_they_work_on_the_host_and_a_dataset_on_a_device_goes_without_them():
    with tenon.device("sim"):
        rows = data.Subset(data.TensorDataset(tenon.arange(3)), [2, 0])
        assert {x.device.type for x in loader_of(tenon.ones)} == {"cpu"}
        with pytest.warns(UserWarning, match="tensors on sim:0"):
            ((batch,),) = data.DataLoader(rows, 2, num_workers=2)
    assert (batch.device.type, batch.tolist()) == ("sim", [2, 0])


@pytest.mark.parametrize("ending", ["", "import os; os._exit(0)"])
def test_they_end_with_their_program(ending):
    source = f"""
        batches = iter(tenon.utils.data.DataLoader(range(99), num_workers=2))
        next(batches)
        {ending}
    """
    # The workers hold the pipes of the output too, so this waits for them.
    done = subprocess.run(python(source), capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "")
    assert "Traceback" not in done.stderr
