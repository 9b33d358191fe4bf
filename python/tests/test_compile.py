"""tenon.compile: its arguments and results, falling back, and what it leaves behind."""

import collections
import contextlib
import copy
import dataclasses
import gc
import heapq
import inspect
import logging
import os
import pickle
import random
import subprocess
import sys
import threading
import time
import types
import typing
import warnings
import weakref

import numpy
import pytest
from compiling import Probe, assert_same, falls_back

import tenon
from tenon.compiler import CaptureError, CaptureWarning, explain

COUNT = 0
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Output:
    value: object
    extra: object = None


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object

    def __eq__(self, other):
        return self.value.tolist() == pytest.approx(other.value.tolist())


@tenon.compile(fullgraph=True)
def decorated(x, scale=2):
    """Its text."""
    return x * scale


def test_a_chain_becomes_one_graph_and_explains_itself():
    compiled = tenon.compile(lambda x: (x * 2 + 1).tanh())
    for size in (3, 3, 4, 3):
        x = tenon.randn(size)
        assert_same(compiled(x), (x * 2 + 1).tanh())
    told = explain(compiled)
    assert (told.graph_calls, told.recorded_calls, told.eager_calls) == (2, 2, 0)
    assert [graph.causes for graph in told.graphs] == [(), ("`x` has the shape [4], not [3]",)]
    assert told.graphs[0].captured_ops == 3 and "x" in told.graphs[0].guarded
    assert "not graph 1, as `x` has the shape [4]" in str(told) and "forward" in str(told)


def test_a_decorated_function_keeps_its_name_and_is_pickled_by_it():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its text.")
    assert list(inspect.signature(decorated).parameters) == ["x", "scale"]
    assert pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is decorated


def test_a_compiled_method_serves_all_instances():
    class Scaler:
        def __init__(self, scale):
            self.scale = scale

        @tenon.compile
        def apply(self, x):
            return x * self.scale

    found = [Scaler(scale).apply(tenon.ones(1)).item() for scale in (2, 2, 3, 3)]
    told = explain(Scaler(1).apply)
    assert (found, told.graph_calls) == ([2, 2, 3, 3], 2)
    assert told.graphs[1].causes == ("`self.scale` is 3, not 2",)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: None,
        lambda x: (x, x + 1, [x * 2, {"a": -x, 3: "text"}], 1.5, x.shape, x.dtype),
        lambda x: Pair(x + 1, Output(x * 2, extra=[1])),
        lambda x: Slotted(x + 1),
        lambda x: x.max(0),
        lambda x: collections.OrderedDict(b=x + 1, a={1, 2}),
        lambda x: collections.defaultdict(list, a=[x + 1]),
        lambda x: types.SimpleNamespace(a=x + 1, b=slice(1, 2)),
        tenon.relu,
        tenon.nn.functional.gelu,
    ],
)
def test_results_keep_their_structure(function):
    Probe(function).compiles()


def test_each_call_makes_its_own_containers_and_returns_the_callers():
    def function(x, given):
        shared = [1]
        return shared, shared, given["inner"], x

    compiled, x = tenon.compile(function, fullgraph=True), tenon.ones(1)
    for _ in range(3):
        given = {"inner": [random.random()]}
        one, other, inner, same = compiled(x, given)
        assert one == [1] and one is other and inner is given["inner"] and same is x
        one.append(2)
    assert explain(compiled).graph_calls == 2


def test_annotations_modes_and_imports_inside_it_are_captured():
    outer = tenon.no_grad()

    def function(x):
        from math import tau

        @tenon.enable_grad()
        def inner(y: typing.Optional[tenon.Tensor]) -> list[int] | None:  # noqa: UP045
            return y * tau

        with outer, contextlib.ExitStack() as stack:
            stack.enter_context(tenon.autocast())
            return inner(x[None] @ x[:, None]) * numpy.sqrt(numpy.prod(x.shape))

    Probe(function).compiles()


def test_nested_arguments_are_inputs():
    probe = Probe(lambda x, a, **k: x + a[0].left * a[1].value["w"] - k["b"])
    for check in (probe.compiles, probe.hits):
        check([Pair(tenon.randn(3), 0), Output({"w": tenon.randn(3)})], b=tenon.randn(1))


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
    for function, path in zip(functions, ("holder.n", "table", "log", "cell", "COUNT"), strict=True):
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
        (lambda: dict.fromkeys("abc"), lambda c: c.__setitem__(*[(k, c.pop(k)) for k in [*c][:1]][0])),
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
        (lambda x: x * random.random(), r"it calls random.Random.random \(test_compile.py:\d+\)"),
        (lambda x: x * random.randint(1, 9), "it calls random.Random.getrandbits"),
        (lambda x: x * numpy.random.rand(), "it calls .*rand"),
        (lambda x: x * time.time(), "it calls time.time"),
        (lambda x: print(end=""), "it calls print"),
        (lambda x: list(map(print, [])), "it hands print to native code"),
        (lambda x: "{v.real}".format(v=COUNT), "attributes with str.format"),  # noqa: UP032
        (lambda x: x.cpu().numpy()[0], "it calls numpy or to_dlpack"),
        (lambda x: x * id(x), "it calls id"),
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


def test_recompilation_is_bounded():
    compiled = tenon.compile(lambda x, n: x * n, recompile_limit=3)
    with pytest.warns(CaptureWarning, match="limit of 3, and now `n` is 3, not 2") as caught:
        found = [compiled(tenon.ones(1), n).item() for n in (0, 1, 2, 3, 4, 5, 1)]
    told = explain(compiled)
    assert (found, len(caught), caught[0].filename) == ([0, 1, 2, 3, 4, 5, 1], 1, __file__)
    assert (len(told.graphs), told.graph_calls, told.eager_calls) == (3, 1, 3)
    tenon.compiler.reset()
    assert explain(compiled)[1:] == (0, 0, 0, (), ())
    assert [compiled(tenon.ones(1), 5).item() for _ in range(2)] == [5, 5]
    assert explain(compiled).graph_calls == 1


def test_the_limit_is_an_error_with_fullgraph():
    probe = Probe(lambda x, n: x * n, recompile_limit=1)
    probe.compiles(1)
    for _ in range(2):
        with pytest.raises(CaptureError, match="recompile_limit of 1"):
            probe.compiled(tenon.ones(3), 2)
    probe.hits(1)


def test_an_exception_passes_through_and_leaves_nothing():
    probe = Probe(lambda x, table: x * table["scale"])
    with pytest.raises(KeyError, match="scale"):
        probe.compiled(tenon.ones(3), {})
    assert explain(probe.compiled)[1:] == (0, 0, 0, (), ())
    assert gc.isenabled() and not tenon.compiler.is_compiling()
    assert "tenon.compile" not in map(sys.monitoring.get_tool, range(6))
    probe.compiles({"scale": 2})


def test_compiled_functions_that_call_each_other_are_one_graph():
    @tenon.compile
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    outer = tenon.compile(lambda x: power(x, 3) + tenon.compiler.is_compiling(), fullgraph=True)
    assert [outer(tenon.tensor(x)).item() for x in (2, 3)] == [9, 28]
    assert (explain(outer).graph_calls, explain(power).recorded_calls) == (1, 0)


def test_inside_a_transform_it_runs_eagerly_and_around_one_it_is_captured():
    inner = tenon.compile(lambda x: (x * x).sum())
    with pytest.warns(CaptureWarning, match="inside vmap"):
        assert tenon.vmap(inner)(tenon.ones(2, 3)).tolist() == [3, 3]
    Probe(tenon.func.grad(inner)).compiles()
    Probe(tenon.vmap(tenon.sin)).compiles()


def test_threads_share_graphs_and_record_side_by_side():
    shared = tenon.compile(lambda x, k: x * k["scale"] + 1, fullgraph=True)
    barrier, wrong = threading.Barrier(4), []

    def work(number):
        own = tenon.compile(lambda x: x - number, fullgraph=True)
        barrier.wait()
        for step in range(200):
            x = tenon.full((20_000,), float(step))
            if own(shared(x, {"scale": number % 2}))[-1].item() != step * (number % 2) + 1 - number:
                wrong.append((number, step))
        wrong.extend([] if explain(own).graph_calls == 199 else [explain(own)])
        done.append(number)

    done, threads = [], [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (wrong, len(done)) == ([], 4)
    assert 1 <= len(explain(shared).graphs) <= 2


@pytest.mark.parametrize("prints", [False, True])
def test_nothing_keeps_arguments_or_results_and_no_collector_is_needed(prints):
    def function(x, config):
        if prints:
            print(end="")
        return [x * part.value for part in config.extra][-1]

    compiled = tenon.compile(function)
    gc.disable()
    try:
        for _ in range(2):
            x, config = tenon.ones(2), Output(0, [Output(tenon.ones(2))])
            with warnings.catch_warnings(action="ignore"):
                objects = x, config, config.extra[0].value, compiled(x, config)
            references = [weakref.ref(value) for value in objects]
            del x, config, objects
            assert [reference() for reference in references] == [None] * 4
        reference = weakref.ref(compiled)
        del compiled
        assert reference() is None
    finally:
        gc.enable()


def test_a_function_in_its_own_globals_is_collected():
    names = {"tenon": tenon}
    exec("f = tenon.compile(lambda x: x * SCALE); SCALE = 2; f(tenon.ones(1))", names)
    reference = weakref.ref(names["f"])
    del names
    gc.collect()
    assert reference() is None


def test_pytorchs_arguments_are_accepted_or_refused_by_name():
    Probe(tenon.sin, mode="max-autotune", dynamic=True, backend="inductor", options={}).compiles()
    assert tenon.compile(abs, disable=True) is tenon.compile(disable=True)(abs) is abs
    for name, value in [("mode", "x"), ("backend", "x"), ("options", {"x": 1}), ("dynamic", "x")]:
        with pytest.raises(ValueError, match=name):
            tenon.compile(abs, **{name: value})
    with pytest.raises(ValueError, match="recompile_limit is 0"):
        tenon.compile(recompile_limit=0)
    with pytest.raises(TypeError, match="a function or a module, not int"):
        tenon.compile(3)
    with pytest.raises(TypeError, match=r"what tenon\.compile returns"):
        explain(abs)


def test_the_log_tells_of_graphs_and_of_fallbacks():
    program = """
import tenon
# Its first call also imports tenon.special.
f = tenon.compile(lambda x, cfg: tenon.special.erf(x) * cfg["scale"] if cfg["scale"] else print())
for scale in (2, 3, 0):
    f(tenon.ones(1), {"scale": scale})
"""
    variables = os.environ | {"TENON_LOG": "info"}
    ran = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True)
    assert ran.returncode == 0
    assert b"not graph 1, as `cfg['scale']` is 3, not 2" in ran.stderr
    assert b"info: compile: <lambda> runs eagerly: it calls print" in ran.stderr
