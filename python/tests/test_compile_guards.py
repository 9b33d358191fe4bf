"""A change to what a compiled function has read gives a new graph, and no other change does."""

import dataclasses
import enum
import functools
import math
import os
import sys
import threading

import numpy
import pytest
from compiling import Probe

import tenon
from tenon import nn

SCALE = 2.0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *((1, 1.0), (1, True), (0.0, -0.0), (2, 3), (math.nan, 1.0), (2**70, 2**70 + 1)),
        *((numpy.float32(2), numpy.float32(3)), (numpy.float64(0.0), numpy.float64(-0.0))),
    ],
)
def test_scalars_differ_by_type_and_by_bits(before, after):
    probe = Probe(lambda x, s: (1 / (x.abs() * float(s)), s))
    probe.compiles(before)
    assert probe.compiles(after).startswith("`s` ")
    probe.hits(before)


def test_an_equal_scalar_is_the_same_even_if_it_is_nan():
    probe = Probe(lambda x, s, text: x * s * len(text))
    probe.compiles(float("nan"), "ab" * 2)
    probe.hits(float("nan"), "".join(["ab", "ab"]))


def test_the_way_in_which_arguments_are_passed_is_guarded():
    probe = Probe(lambda x, a=2, b=3: x * a - b)
    probe.compiles(a=4, b=5)
    assert probe.compiles(b=4, a=5) == "the arguments are (_, b=_, a=_), not (_, a=_, b=_)"
    probe.compiles(4)
    probe.compiles()


def scaled(x):
    return x * SCALE


def test_the_globals_of_a_function_that_it_calls_are_guarded(monkeypatch):
    probe = Probe(lambda x: scaled(x) + abs(-1))
    probe.compiles()
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "SCALE", 3.0)
    assert probe.compiles() == "`SCALE` is 3.0, not 2.0"
    monkeypatch.setattr(scaled, "__code__", (lambda x: x - SCALE).__code__)
    assert probe.compiles() == "`scaled.__code__` has changed"
    monkeypatch.setattr(module, "scaled", tenon.sin)
    assert probe.compiles().startswith("`scaled` is ")
    monkeypatch.setattr(module, "abs", lambda x: 7, raising=False)
    assert probe.compiles() == "`abs` now exists"


def test_closures_that_share_their_code_are_told_apart():
    def make(scale):
        def change(new):
            nonlocal scale
            scale = new

        return (lambda x: x * scale), change

    (one, _), (other, change) = make(2), make(2)
    probe = Probe(lambda x: other(one(x) + 1))
    probe.compiles()
    change(5)
    assert probe.compiles() == "`scale` is 5, not 2"


def test_a_function_that_is_made_anew_for_each_call_is_guarded_by_what_it_holds():
    def make(scale):
        return lambda x: x * scale

    probe = Probe(lambda x, f: f(x))
    probe.compiles(make(2))
    probe.hits(make(2))
    probe.compiles(make(3))
    probe.compiles(lambda x: x + 3)
    probe.compiles(functools.partial(tenon.mul, other=2))
    probe.hits(functools.partial(tenon.mul, other=2))
    probe.compiles(functools.partial(tenon.mul, other=3))


def test_defaults_are_guarded():
    def helper(x, table={"a": 2, "b": 0}, *, shift=1):  # noqa: B006
        return x * table["a"] + shift

    probe = Probe(lambda x: helper(x))
    probe.compiles()
    helper.__defaults__[0]["b"] = 1
    probe.hits()
    helper.__defaults__[0]["a"] = 3
    assert probe.compiles() == "`helper.__defaults__[-1]['a']` is 3, not 2"
    helper.__kwdefaults__["shift"] = 2
    probe.compiles()


@pytest.mark.parametrize("slots", [False, True])
def test_the_attributes_of_a_plain_object_are_guarded_one_by_one(slots):
    @dataclasses.dataclass(slots=slots)
    class Config:
        scale: float
        unread: int

        @property
        def twice(self):
            return 2 * self.scale

    probe = Probe(lambda x, cfg: x * cfg.twice)
    probe.compiles(Config(2.0, 0))
    probe.hits(Config(2.0, 1))
    assert probe.compiles(Config(3.0, 0)) == "`cfg.scale` is 3.0, not 2.0"


@pytest.mark.parametrize(
    "read",
    [
        lambda c: c.scale,
        lambda c: c + 1,
        lambda c: c.method(),
        lambda c: getattr(c, "sca" + "le", 0),
        lambda c: max([c], key=bool).scale,
        lambda c: type(c)().scale,
        lambda c: super(type(c), c).method(),
    ],
)
def test_an_attribute_is_guarded_wherever_it_is_looked_for(read):
    class Base:
        scale = 2

        def method(self):
            return self.scale

        def __add__(self, other):
            return self.scale + other

    class Derived(Base):
        def method(self):
            return super().method() + 1

    config = Derived()
    probe = Probe(lambda x: x * read(config))
    probe.compiles()
    Base.scale = 3
    assert probe.compiles() == "`Base.scale` is 3, not 2"
    Derived.scale = 4
    assert probe.compiles() == "`Derived.scale` now exists"


def test_whether_two_paths_lead_to_one_object_is_guarded():
    probe = Probe(lambda x, a, b: x * a["k"] + b["k"] + (a is b))
    one, other = {"k": 1}, {"k": 1}
    probe.compiles(one, other)
    assert probe.compiles(one, one) == "`b` is now the same object as `a`"
    probe = Probe(lambda x, a, b: x * a["k"] + b["k"])
    probe.compiles(one, one)
    assert probe.compiles(one, {"k": 2}) == "`b` is no longer the same object as `a`"


def test_an_argument_that_is_also_a_global_is_not_taken_for_it():
    weight = tenon.ones(3)
    probe = Probe(lambda x, y: x * y + weight)
    probe.compiles(weight)
    probe.compiles(tenon.full((3,), 5.0))


def test_tensors_that_paths_lead_to_are_inputs():
    state = {"w": tenon.ones(3)}
    probe = Probe(lambda x: x * state["w"])
    probe.compiles()
    state["w"] = tenon.randn(3)
    probe.hits()
    state["w"] = tenon.randn(1)
    assert probe.compiles() == "`state['w']` has the shape [1], not [3]"


def test_a_dict_may_have_tensors_as_keys_and_a_tensor_attributes():
    weight = nn.Parameter(tenon.ones(3))
    weight.rate, state = 2, {weight: {"rate": 3}}
    probe = Probe(lambda x: x * state[weight]["rate"] + weight.contiguous().rate)
    probe.compiles()
    state[weight]["rate"] = 4
    assert probe.compiles() == "`state[weight]['rate']` is 4, not 3"
    weight.rate = 5
    assert probe.compiles() == "`weight.rate` is 5, not 2"


def test_what_it_asks_of_a_tensor_beyond_its_layout_is_guarded():
    probe = Probe(lambda x, y: x * y[1:].storage_offset() + y.is_leaf)
    leaf = tenon.ones(4, requires_grad=True)
    probe.compiles(leaf)
    assert probe.compiles(leaf * 2) == "`y.is_leaf` is False, not True"
    assert probe.compiles(leaf.repeat(2)[4:]) == "`y.storage_offset()` is 4, not 0"


def test_a_tuple_that_is_returned_is_guarded_to_its_depth():
    probe = Probe(lambda x, t: t)
    probe.compiles(((1, 2), 3))
    probe.compiles(((1, 4), 3))


def test_a_replaced_operator_is_noticed_though_the_old_one_is_also_called_by_name():
    def add(self, other):
        return 1

    add.__code__ = add.__code__.replace(co_name="__add__")
    value = type("Value", (), {"__add__": add})()
    probe = Probe(lambda x: x * add(0, 0) + (value + 1))
    probe.compiles()
    type(value).__add__ = lambda self, other: 5
    probe.compiles()


def test_enums_dtypes_and_generators_are_guarded_by_identity():
    Way = enum.Enum("Way", "UP DOWN")
    probe = Probe(lambda x, way, dtype: (x if way is Way.UP else -x * way.value).to(dtype))
    probe.compiles(Way.UP, tenon.float32)
    probe.compiles(Way.DOWN, tenon.float32)
    assert probe.compiles(Way.DOWN, tenon.half) == "`dtype` is tenon.float16, not tenon.float32"

    draw = tenon.compile(lambda g: tenon.rand(2, generator=g), fullgraph=True)
    for seed in (1, 2):
        mine, eager = (tenon.Generator().manual_seed(seed) for _ in range(2))
        for _ in range(2):
            assert draw(mine).tolist() == tenon.rand(2, generator=eager).tolist()


def test_the_environment_and_a_threads_own_values_are_guarded(monkeypatch):
    local = threading.local()
    local.shift = 1
    probe = Probe(lambda x: x * int(os.environ.get("TENON_TEST_SCALE", "2")) + local.shift)
    probe.compiles()
    monkeypatch.setenv("TENON_TEST_SCALE", "3")
    probe.compiles()
    local.shift = 2
    assert probe.compiles() == "`local.shift` is 2, not 1"


def test_what_a_cached_function_holds_is_guarded():
    @functools.cache
    def settings(name):
        return {"scale": len(name)}

    settings("ab")
    probe = Probe(lambda x: x * settings("ab")["scale"])
    probe.compiles()
    settings("ab")["scale"] = 7
    assert probe.compiles().endswith("settings(...)['scale']` is 7, not 2")


def test_what_a_custom_backward_reads_is_guarded():
    settings = {"slope": 2.0}

    class Straight(tenon.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, grad):
            return grad * settings["slope"]

    compiled = tenon.compile(lambda x: Straight.apply(x).sum(), fullgraph=True)
    for slope in (2.0, 2.0, 3.0, 3.0):
        settings["slope"], x = slope, tenon.randn(2, requires_grad=True)
        compiled(x).backward()
        assert x.grad.tolist() == [slope, slope]
    assert tenon.compiler.explain(compiled).graph_calls == 2


def test_a_long_function_is_followed_past_extended_arguments():
    names = {f"g{i}": i for i in range(300)}
    probe = Probe(eval(f"lambda x: x * sum([{', '.join(names)}]) if g1 else x", names))
    probe.compiles()
    names["g299"] = 0
    assert probe.compiles() == "`g299` is 0, not 299"
