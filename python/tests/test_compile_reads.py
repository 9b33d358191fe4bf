"""Seeded random Python over nested data. After any one change, a compiled call is still eager's."""

import collections
import functools
import itertools
import operator
import os
import random
import types

import pytest

import tenon
from tenon.compiler import explain


class Box:
    def __init__(self, held):
        self.held = held

    @property
    def shown(self):
        return self.held

    def get(self):
        return self.held

    def __getitem__(self, key):
        return self.held

    def __iter__(self):
        yield self.held

    def __neg__(self):
        return self.held

    def __enter__(self):
        return self.held

    def __exit__(self, *exception):
        pass


class Slots:
    __slots__ = ("a", "b")

    def __init__(self, a, b):
        self.a, self.b = a, b


Pair = collections.namedtuple("Pair", "a b")


def entered(value):
    with Box(value) as held:
        return held


def raised(value):
    try:
        raise ValueError(value)
    except ValueError as error:
        return error.args[0]


def delegated(value):
    def inner():
        yield 0
        return value

    yield (yield from inner())


def appended(value):
    found = [0]
    for item in found:
        found += [value] if item == 0 else []
    *_, last = found
    return last


def matched(value):
    match Pair(0, [value]):
        case Pair(_, [held]):
            return held


# Each gives the value that it is handed, by another way.
DETOURS = """
    {}; [{}][0]; ({}, 0)[-2]; {{'k': {}}}['k']; dict(k={})['k']; [0, {}][1:][0]; ([0] + [{}])[1]
    (lambda v: v)({}); (lambda *v: v[0])({}); (lambda **v: v['k'])(k={}); (lambda v={}: v)()
    Box({}).held; Box({}).shown; Box({}).get(); Box({})[0]; (-Box({})); next(iter(Box({})))
    [*Box({})][0]; getattr(Box({}), 'he' + 'ld'); vars(Box({}))['held']; Slots({}, 0).a
    Pair({}, 0).a; Pair(0, {})[1]; types.SimpleNamespace(k={}).k; collections.deque([{}]).pop()
    [v for v in [{}]][0]; next(v for v in [{}]); [v for _, v in enumerate([{}])][0]
    next(zip([{}], [0]))[0]; dict(zip('k', [{}]))['k']; next(reversed([{}])); max([{}], key=bool)
    next(map(Box, [{}])).held; next(itertools.chain([], [{}])); sorted([{}], key=bool)[0]
    functools.partial(lambda v: v, {})(); operator.getitem([{}], 0); {{0: {}}}.popitem()[1]
    [*{{0: {}}}.values()][0]; next(iter({{0: {}}}.items()))[1]; {{}}.setdefault(0, {})
    {{}}.get(0, {}); getattr(0, 'k', {}); ({} or 0); ([{}] * 2)[len('k')]; list(tuple([{}])).pop()
    entered({}); raised({}); list(delegated({}))[-1]; appended({}); matched({})
"""
TABLE_READS = """
    {0}[{1!r}]; {0}.get({1!r}); {0}.copy()[{1!r}]; {{**{0}}}[{1!r}]; dict({0}.items())[{1!r}]
    [v for k, v in {0}.items() if k == {1!r}][0]; (lambda **k: k[{1!r}])(**{0}); {0}[min([{1!r}])]
"""
SEQUENCE_READS = """
    {0}[{1}]; {0}[{1} - 2]; {0}[{1}:][0]; list({0})[{1}]; (lambda *v: v[{1}])(*{0}); [*{0}][{1}]
    [v for i, v in enumerate({0}) if i == {1}][0]; [(a, b) for a, b in [{0}]][0][{1}]
    {0}[::-1][1 - {1}]; {0}[sum([{1}])]
"""
OBJECT_READS = "{0}.{1}; getattr({0}, {1!r}); getattr({0}, {1!r}, None)"
MAKERS = [
    (lambda a, b: {"a": a, "b": b}, TABLE_READS, "ab"),
    (lambda a, b: collections.OrderedDict(a=a, b=b), TABLE_READS, "ab"),
    (lambda a, b: [a, b], SEQUENCE_READS, (0, 1)),
    (lambda a, b: (a, b), SEQUENCE_READS, (0, 1)),
    (Pair, SEQUENCE_READS, (0, 1)),
    (Pair, OBJECT_READS, "ab"),
    (Slots, OBJECT_READS, "ab"),
    (lambda a, b: types.SimpleNamespace(a=a, b=b), OBJECT_READS, "ab"),
]
DEPTH = 3
MODULES = {module.__name__: module for module in (functools, itertools, operator)}


def pick(choose, forms):
    return choose.choice(
        [f.strip() for line in forms.strip().splitlines() for f in line.split(";")]
    )


def tree(makers, leaves):
    if not makers:
        return leaves[0]
    half = len(leaves) // 2
    return makers[0][0](tree(makers[1:], leaves[:half]), tree(makers[1:], leaves[half:]))


@pytest.mark.parametrize("batch", range(int(os.environ.get("TENON_TEST_PROGRAMS", "30")) // 10))
def test_no_read_is_missed(batch):
    for seed in range(100 * batch, 100 * batch + 100):
        choose = random.Random(seed)
        makers, expression, leaf = [choose.choice(MAKERS) for _ in range(DEPTH)], "data", 0
        for _, reads, keys in makers:
            for _ in range(choose.randrange(3)):
                expression = pick(choose, DETOURS).format(expression)
            side = choose.randrange(2)
            expression, leaf = pick(choose, reads).format(expression, keys[side]), 2 * leaf + side
        function = eval(f"lambda data: {expression}", globals() | MODULES)
        compiled, leaves = tenon.compile(function, fullgraph=True), list(range(1, 2**DEPTH + 1))
        assert [compiled(tree(makers, leaves)) for _ in range(2)] == [leaf + 1] * 2, expression
        assert explain(compiled).graph_calls == 1, expression
        changed = list(leaves)
        changed[leaf] = -1
        assert compiled(tree(makers, changed)) == -1, expression
