"""tenon.compile: its arguments and results, its limit, and what it leaves behind."""

import collections
import contextlib
import copy
import dataclasses
import gc
import inspect
import os
import pickle
import random
import subprocess
import sys
import threading
import types
import typing
import warnings
import weakref

import numpy
import pytest
from compiling import Probe, assert_same
from processes import python, run

import tenon
from tenon.compiler import CaptureError, CaptureWarning, explain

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
    Probe(tenon.sin, mode="max-autotune", dynamic=False, backend="inductor", options={}).compiles()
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


@pytest.mark.parametrize(
    ("variables", "warnings"),
    [
        ({"TENON_CPU_COMPILER": "no-such-cc"}, ["TENON_CPU_COMPILER=no-such-cc: no such program"]),
        ({"TENON_CPU_COMPILER": "/bin/false"}, ["/bin/false failed with status 1"]),
        ({"TENON_CPU_COMPILER": "", "PATH": "/no/such/folder"}, []),
    ],
)
def test_a_broken_c_compiler_is_one_warning_and_the_lack_of_one_is_none(
    tmp_path, variables, warnings
):
    program = """
f = tenon.compile(lambda x: x * 2 + 1)
print([f(tenon.ones(n)).sum().item() for n in (2, 2, 3, 3)])
"""
    done = run(tmp_path, python(program), TENON_BACKEND="cpu", **variables)
    assert done.stdout == "[6.0, 6.0, 9.0, 9.0]\n"
    prefix = "tenon: warning: graphs run without fused kernels: "
    assert done.stderr.splitlines() == [prefix + warning for warning in warnings]
