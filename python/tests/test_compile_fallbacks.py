"""What a graph cannot stand for runs eagerly, once in each call, and says why."""

import collections
import copy
import functools
import gc
import heapq
import logging
import random
import sys
import time
import types

import numpy
import pytest
from compiling import Probe, falls_back

import tenon
from tenon.compiler import CaptureError, CaptureWarning

COUNT = 0
CACHED = functools.cache(abs)
LAYER = tenon.nn.Linear(1, 1)
OPTIMIZER = tenon.optim.SGD(LAYER.parameters(), lr=0.1)


def count_globally(x):
    global COUNT
    COUNT += 1
    return x * COUNT


def test_a_function_that_counts_gives_eagers_results():
    holder, table, log, cell = types.SimpleNamespace(n=0), {"n": 0}, [], 0

    def by_attribute(x):
        holder.n += 1
        return x * holder.n

    def by_entry(x):
        table["n"] = table.get("n") + 1
        return x * table["n"]

    def by_list(x):
        log.append(x)
        return x * len(log)

    def by_cell(x):
        nonlocal cell
        cell += 1
        return x * cell

    functions = (by_attribute, by_entry, by_list, by_cell, count_globally)
    for function, path in zip(
        functions, ("holder.n", "table", "log", "cell", "COUNT"), strict=True
    ):
        results = falls_back(function, tenon.ones(1), reason=f"it changes `{path}", calls=12)
        assert [result.item() for result in results] == list(range(1, 13))


@pytest.mark.parametrize(
    "write",
    [
        lambda s, x: setattr(s, "last", x + 1),
        lambda s, x: vars(s).update(last=x + 1),
        lambda s, x: s.__dict__.__setitem__("last", x + 1),
        lambda s, x: object.__setattr__(s, "last", x + 1),
    ],
)
def test_a_tensor_that_is_stored_is_stored_by_each_call(write):
    class State:
        last = None

    state = State()
    compiled = tenon.compile(lambda x: write(state, x))
    with pytest.warns(CaptureWarning, match="it changes `state"):
        for value in (1.0, 2.0, 3.0):
            compiled(tenon.tensor(value))
            assert state.last.item() == value + 1


@pytest.mark.parametrize(
    ("make", "write"),
    [
        (lambda: collections.deque([1, 2, 3], maxlen=3), lambda c: c.append(c[0])),
        (lambda: dict.fromkeys("abc"), lambda c: c.__setitem__(k := min(c, key=bool), c.pop(k))),
        (lambda: [1, 2, 3], lambda c: heapq.heappushpop(c, c[0] + 3)),
        (lambda: {1}, lambda c: c.add(max(c) + 1)),
        (lambda: collections.defaultdict(int), lambda c: c[len(c)]),
        (lambda: numpy.zeros(2), lambda c: c.__iadd__(1) is None),
    ],
)
def test_each_call_changes_a_container_as_it_does_eagerly(make, write):
    mine, eager = make(), make()
    compiled = tenon.compile(write)
    with pytest.warns(CaptureWarning, match="it changes `"):
        for _ in range(4):
            assert compiled(mine) == write(eager) and list(mine) == list(eager)


def test_a_cache_that_is_filled_once_is_captured_afterwards():
    cache = {}

    def function(x):
        if "mask" not in cache:
            cache["mask"] = tenon.arange(3)
        return x * cache["mask"]

    probe = Probe(function, fullgraph=False)
    with pytest.warns(CaptureWarning, match=r"it changes `cache\['mask'\]`"):
        probe.compiled(tenon.ones(3))
    probe.compiles()


def test_a_change_that_is_undone_is_captured():
    state = types.SimpleNamespace(scale=2)

    def function(x):
        before, state.scale = state.scale, 5
        y = x * state.scale
        state.scale = before
        return y + state.scale

    probe = Probe(function)
    probe.compiles()
    state.scale = 3
    probe.compiles()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (
            lambda x: x * random.random(),
            r"it calls random.Random.random \(test_compile_fallbacks.py:\d+\)",
        ),
        (lambda x: x * random.randint(1, 9), "it calls random.Random.getrandbits"),
        (lambda x: x * numpy.random.rand(), "it calls .*rand"),
        (lambda x: x * time.time(), "it calls time.time"),
        (lambda x: print(end=""), "it calls print"),
        (lambda x: list(map(print, [])), "it hands print to native code"),
        (lambda x: "{v.real}".format(v=COUNT), "attributes with str.format"),  # noqa: UP032
        (lambda x: x.cpu().numpy()[0], "it calls numpy or to_dlpack"),
        (lambda x: x * id(x), "it calls id"),
        (lambda x: copy.deepcopy([1]), r"it calls id \(\w+.py:\d+, in copy.deepcopy\)"),
        (lambda x: CACHED(x.size(0)), "cached abs with .* Pass plain values from variables"),
        (lambda x: LAYER.zero_grad(), "it sets a tensor's grad$"),
        (lambda x: OPTIMIZER.zero_grad(), "it sets a tensor's grad$"),
        (lambda x: globals()["COUNT"], "it calls globals"),
        (lambda x: tenon.set_num_threads(tenon.get_num_threads()), "calls tenon.set_num_threads"),
        (lambda x: (yield x), "it returns a generator"),
        (lambda x: lambda: x, "it returns a function"),
        (lambda x: tenon.nn.Parameter(x + 1, False), "it returns a Parameter"),
        (lambda x: x * (x + 1).sum().item(), "it reads"),
        (lambda x: tenon.compiler.disable(abs)(x), "it calls abs, which is disabled"),
    ],
)
def test_what_a_graph_cannot_repeat_runs_eagerly_or_is_an_error(function, reason):
    falls_back(function, tenon.ones(1), reason=reason)
    strict = tenon.compile(function, fullgraph=True)
    for _ in range(2):
        with pytest.raises(CaptureError, match=reason):
            strict(tenon.ones(1))


def test_a_function_that_falls_back_runs_once_in_each_call(capsys):
    def function(x):
        print("call")
        return x.add_(1)

    x = tenon.zeros(1)
    falls_back(function, x, reason="it calls print", calls=4)
    assert (capsys.readouterr().out, x.item()) == ("call\n" * 4, 4)


def test_an_iterator_from_outside_is_advanced_by_each_call():
    results = falls_back(lambda it: next(it), iter(range(9)), reason="`it`, a range_iterator")
    assert results == [0, 1, 2]


def test_only_the_branch_that_cannot_be_captured_runs_eagerly():
    logger = logging.Logger("unheard", logging.WARNING)
    logger.isEnabledFor(logging.DEBUG)

    def function(x, loud):
        logger.debug("step")
        if loud:
            print(end="")
        return x + 1

    probe = Probe(function, fullgraph=False)
    with pytest.warns(CaptureWarning, match="it calls print"):
        probe.compiled(tenon.ones(3), True)
    probe.compiles(False)


def test_a_backward_with_an_effect_is_not_run_by_the_recording():
    seen = []

    class Logged(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            seen.append(grad)
            return grad

    x = tenon.ones(1, requires_grad=True)
    results = falls_back(Logged.apply, x, reason="its backward pass changes `seen`")
    assert seen == []
    sum(results).backward()
    assert len(seen) == 3


def test_a_backward_that_uses_up_its_ctx_still_finds_it():
    class Popping(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.stack = [2]
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.stack.pop()

    x = tenon.ones(1, requires_grad=True)
    sum(falls_back(Popping.apply, x, reason="has left in ctx")).backward()
    assert x.grad.item() == 6


def test_a_profilers_callback_is_no_part_of_the_function():
    seen = []
    with tenon.profiler.add_thread_callback(lambda record: seen.append(record.name)):
        Probe(lambda x: x.sin()).compiles()
    assert "sin" in seen


def test_the_watch_ends_as_soon_as_the_function_is_refused():
    def function():
        before = sys.monitoring.get_tool(5)
        return before, gc.isenabled()

    assert falls_back(function, reason="get_tool", calls=1) == [(None, True)]


def test_a_subclass_with_overrides_sees_every_call():
    seen = []

    class Spy(tenon.Tensor):
        @classmethod
        def __tenon_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__tenon_function__(func, types, args, kwargs)

    probe = Probe(lambda x, y: tenon.sin(y), fullgraph=False)
    probe.compiles(tenon.ones(3))
    spy = tenon.ones(3).as_subclass(Spy)
    with pytest.warns(CaptureWarning, match="`y` is a Spy, which has __tenon_function__"):
        assert [type(probe.compiled(tenon.ones(3), spy)) for _ in range(3)] == [Spy] * 3
    assert seen == [tenon.sin] * 3
