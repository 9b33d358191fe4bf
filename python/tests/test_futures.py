"""Futures, and the sampler of ranks. tests/distributed has what needs several processes."""

import threading

import pytest
import torch

import tenon
from tenon.futures import Future, collect_all, wait_all


def test_then_runs_once_it_is_done_and_passes_exceptions_on():
    first = Future()
    second = first.then(lambda done: done.value() + 1)
    third = second.then(lambda done: done.value() / 0).then(lambda done: done.wait())
    with pytest.raises(RuntimeError, match="not done"):
        second.value()
    threading.Thread(target=first.set_result, args=(2,)).start()
    assert second.wait() == 3
    with pytest.raises(ZeroDivisionError):
        third.wait()
    assert first.then(Future.value).value() == 2


def test_a_future_is_completed_once():
    future = Future()
    with pytest.raises(TypeError, match="expected an exception"):
        future.set_exception("text")
    future.set_exception(KeyError("first"))
    with pytest.raises(RuntimeError, match="only once"):
        future.set_result(1)
    with pytest.raises(KeyError, match="first"):
        future.wait()


def test_a_callback_that_fails_is_logged_and_the_next_one_runs(caplog):
    future, seen = Future(), []
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(seen.append)
    future.set_result(ValueError("only a value"))
    assert seen == [future] and "ZeroDivisionError" in caplog.text
    assert isinstance(future.wait(), ValueError)


def test_collect_all_waits_for_each_even_after_an_exception():
    futures = [Future(), Future()]
    every = collect_all(futures)
    futures[1].set_exception(ValueError())
    assert not every.done()
    futures[0].set_result(7)
    assert every.value() == futures and collect_all([]).value() == []


def test_wait_all_raises_the_first_error_without_waiting_for_the_rest():
    futures = [Future() for _ in range(3)]
    threading.Thread(target=futures[2].set_exception, args=(ValueError("third"),)).start()
    with pytest.raises(ValueError, match="third"):
        wait_all(futures)
    futures[1].set_result(2)
    futures[0].set_result(1)
    assert wait_all(futures[:2]) == [1, 2] and wait_all([]) == []


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [1, 2, 6, 7])
def test_the_distributed_samplers_shares_are_pytorchs(size, drop_last):
    for rank in range(3):
        ours, theirs = (
            t.utils.data.DistributedSampler(range(size), 3, rank, False, drop_last=drop_last)
            for t in (tenon, torch)
        )
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))
