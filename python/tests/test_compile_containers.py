"""Guards on containers are lazy: they cover what was read, and nothing else."""

import collections
import contextlib
import functools
import importlib
import operator
import types

import numpy
import pytest
from compiling import Probe, falls_back

import tenon

# For the expressions.
MODULES = {m.__name__: m for m in (collections, functools, importlib, operator, tenon, types)}


def read_nested(table):
    return table["inner"]["scale"]


def walk(table):
    yield table["inner"]


def first(*args, **kwargs):
    return (*args, *kwargs.values())[0]


class Wrapper:
    def __init__(self, table):
        self.table = table

    def __getitem__(self, key):
        return self.table[key]

    @property
    def inner(self):
        return self.table["inner"]

    @property
    def parts(self):
        yield self.table["inner"]

    def __iter__(self):
        yield self.table["inner"], 0


def by_match(t):
    match t:
        case {"inner": {"scale": float(scale)}}:
            return scale


def by_loop(t):
    total = 0
    for index, (name, part) in enumerate([("scale", t["inner"])]):
        total += index + part[name]
    return total


def by_exception(t):
    try:
        return t["missing"]
    except KeyError:
        return t["inner"]["scale"]
    finally:
        t = None


def by_context(t):
    @contextlib.contextmanager
    def opened():
        yield t["inner"]

    with opened() as inner:
        return inner["scale"]


def by_list(t):
    found = []
    found.append(t["inner"])
    return found.pop()["scale"]


LAZY_READS = [
    "t['inner']['scale']",
    "t.get('inner').get('scale', 1)",
    "t.get('missing', t['inner'])['scale']",
    "read_nested(t)",
    "read_nested(table=t)",
    "first(*[t['inner']])['scale']",
    "first(**{'a': t['inner']})['scale']",
    "functools.partial(read_nested, t)()",
    "(lambda: t['inner'])()['scale']",
    "t['in' + str('ner')][f'{NAME}le']",
    "[part['scale'] for part in (t['inner'],)][0]",
    "sum(part['scale'] for part in [t['inner']])",
    "sum(part['scale'] * i for i, part in enumerate([t['inner']], 1))",
    "[p['scale'] for p, _ in zip([t['inner']], 'a', strict=True)][0]",
    "next(walk(t))['scale']",
    "list(walk(t))[0]['scale']",
    "{'a': t}['a']['inner']['scale']",
    "(t if t else None)['inner']['scale']",
    "Wrapper(t)['inner']['scale']",
    "Wrapper(t).inner['scale']",
    "[part['scale'] for part, _ in Wrapper(t)][0]",
    "t['inner']['scale'] if isinstance(t, collections.abc.Mapping) and 'other' in t else 0",
    "t['list'][0]['scale']",
    "t['list'][:1][-1]['scale']",
    "t['tuple'][-2]['scale']",
    *(f"by_{way}(t)" for way in ("match", "loop", "exception", "context", "list")),
]


def table(scale=2.0, unread=0):
    def inner():
        return {"scale": scale, "unread": unread}

    lists = {"list": [inner(), unread], "tuple": (inner(), unread)}
    return {"inner": inner(), "other": unread, **lists}


def function_of(expression, place="argument"):
    """It, and what gives it a table and returns its further arguments."""
    names = {**globals(), **MODULES, "NAME": "sca", "owner": types.SimpleNamespace()}
    start = {"argument": "x, t", "global": "x", "attribute": "x"}[place]
    body = f"(lambda t: {expression})(owner.t)" if place == "attribute" else expression
    function = eval(f"lambda {start}: x * ({body})", names)

    def give(t):
        names["t"] = names["owner"].t = t
        return [t] if place == "argument" else []

    return function, give


@pytest.mark.parametrize("place", ["argument", "global", "attribute"])
@pytest.mark.parametrize("expression", LAZY_READS)
def test_only_the_entries_that_are_read_are_guarded(expression, place):
    function, give = function_of(expression, place)
    probe = Probe(function)
    probe.compiles(*give(table()))
    probe.hits(*give(table(unread="changed")))
    assert probe.compiles(*give(table(scale=3.0))).endswith("['scale']` is 3.0, not 2.0")


@pytest.mark.parametrize(
    "expression",
    [
        "operator.getitem(t, 'inner')['scale']",
        "operator.itemgetter('inner')(t)['scale']",
        "max([t['inner']], key=len)['scale']",
        "sum(map(read_nested, [t]))",
        "list(map(t.get, ['inner']))[0]['scale']",
        "list(filter(None, walk(t)))[0]['scale']",
        "list(Wrapper(t).parts)[0]['scale']",
        "(walk(t), list(next(map(walk, [t])))[0]['scale'])[1]",
        "first(*Wrapper(t))[0]['scale']",
        "importlib.import_module('operator').getitem(t, 'inner')['scale']",
        "sorted(t['inner'].values())[-1]",
        "next(iter(t.values()))['scale']",
        "[v for k, v in t.items() if k == 'inner'][0]['scale']",
        "dict(t)['inner']['scale']",
        "{**t}['inner']['scale']",
        "(t | {})['inner']['scale']",
        "t.copy()['inner']['scale']",
        "(t['list'] + [])[0]['scale']",
        "t[min(t)]['scale']",
        "t['inner'] == {'scale': 2.0, 'unread': 0}",
        "len(f'{t}'.replace('2.0', ''))",
        "2.0 in t['inner'].values()",
        "tenon.tensor([t['inner']['scale']])",
        "types.SimpleNamespace(**t).inner['scale']",
        "Pair(t, 1).left['inner']['scale']",
        "collections.ChainMap({}, t)['inner']['scale']",
        "functools.reduce(lambda a, b: a[b], ['inner', 'scale'], t)",
    ],
)
def test_what_native_code_may_have_read_is_guarded(expression):
    probe = Probe(function_of(expression)[0])
    probe.compiles(table())
    probe.hits(table())
    probe.compiles(table(scale=3.0))


Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    ("expression", "before", "harmless", "different", "cause"),
    [
        ("len(t)", {"a": 1}, {"b": 2}, {}, "`len(t)` is 0, not 1"),
        ("2 if t else 3", [1], [2, 3], [], "`bool(t)` is False, not True"),
        ("'a' in t", {"a": 1}, {"a": 2, "b": 3}, {"b": 1}, "`t['a']` no longer exists"),
        ("'a' in t", {"b"}, {"c"}, {"a"}, "`t['a']` now exists"),
        ("t.get('a', 5)", {}, {"b": 1}, {"a": 1}, "`t['a']` now exists"),
        ("len(next(iter(t)))", {"a": 1, "bb": 2}, {"a": 3, "bb": 4}, {"bb": 2, "a": 1}, "tuple(t)"),
        ("sum([v[0] for v in t])", [[1, 2]], [[1, 3]], [[1], [1]], "`len(t)` is 2, not 1"),
        ("sum([v[0] for v in t.values()])", {0: [1, 2]}, {0: [1]}, {0: [2]}, "`t[0][0]` is 2"),
        ("t[-1]", (1, 2), (5, 6, 2), (2, 1), "`t[-1]` is 1, not 2"),
        ("t[0]", [1], [1, 2], (1,), "`t` is (1,), not a list"),
        ("t.left", Pair(1, 2), Pair(1, 3), Pair(2, 2), "`t.left` is 2, not 1"),
        ("t[1, 2]", {(1, 2): 3}, {(1, 2): 3, 4: 5}, {(1, 2): 4}, "`t[(1, 2)]` is 4, not 3"),
        ("t[0]", *(collections.deque(x) for x in ([1], [1], [2])), "tuple(t)"),
        ("float(t.sum())", *(numpy.array(x) for x in ([1, 2], [1, 2], [1, 3])), "`t` has changed"),
    ],
)
def test_each_use_guards_what_it_reveals(expression, before, harmless, different, cause):
    probe = Probe(function_of(expression)[0])
    probe.compiles(before)
    probe.hits(harmless)
    assert cause in probe.compiles(different)


def test_a_container_that_is_changed_in_place_is_seen():
    settings = collections.OrderedDict(a=1.0, b=2.0)
    probe = Probe(lambda x: x * next(iter(settings.values())))
    probe.compiles()
    settings.move_to_end("a")
    probe.compiles()


def test_a_subclass_of_dict_is_followed_through_its_own_methods():
    class Attributes(dict):
        def __getattr__(self, name):
            return self[name]

        def __getitem__(self, key):
            return super().__getitem__(key.lower())

    probe = Probe(lambda x, t: x * t.SCALE)
    probe.compiles(Attributes(scale=2, unread=1))
    probe.hits(Attributes(scale=2))
    assert probe.compiles(Attributes(scale=3)) == "`t['scale']` is 3, not 2"


def dotted(getter):
    return type("Dotted", (dict,), {"__getattr__": getter, "__setattr__": dict.__setitem__})


@pytest.mark.parametrize("getter", [dict.get, dict.__getitem__])
def test_attributes_that_are_a_dicts_own_methods_are_its_entries(getter):
    cls = dotted(getter)
    probe = Probe(lambda x, t: x * t.inner.scale)
    probe.compiles(cls(inner=cls(scale=2), unread=1))
    probe.hits(cls(inner=cls(scale=2, unread=2)))
    assert probe.compiles(cls(inner=cls(scale=3))) == "`t['inner']['scale']` is 3, not 2"


def test_a_missing_attribute_of_a_dict_is_guarded():
    settings = dotted(dict.get)()
    probe = Probe(lambda x: x * (settings.scale or 2))
    probe.compiles()
    settings.scale = 3
    probe.compiles()


def test_what_a_new_dict_holds_as_an_attribute_is_followed():
    cls, state = dotted(dict.get), types.SimpleNamespace(scale=2)

    def function(x):
        own = cls()
        own.state = state
        return x * own.state.scale

    probe = Probe(function)
    probe.compiles()
    state.scale = 3
    probe.compiles()


def test_a_write_to_an_attribute_of_a_dict_is_a_change():
    state = dotted(dict.get)()

    def function(x):
        state.last = x.add_(1) * 2

    falls_back(function, tenon.zeros(1), reason=r"it changes `state\['last'\]`")
    assert state["last"].item() == 6


TABLE = {"scale": 2}


class Lookup(Wrapper):
    def __call__(self, key):
        return self.table[key]


@pytest.mark.parametrize(
    ("method", "member", "use"),
    [
        ("__getitem__", object.__getattribute__, lambda t: t["scale"]),
        ("__setitem__", object.__setattr__, lambda t: operator.setitem(t, "scale", 3)),
        ("__getitem__", TABLE.get, lambda t: t["scale"]),
        ("__getitem__", staticmethod(TABLE.get), lambda t: type(t)()["scale"]),
        ("__getitem__", Wrapper(TABLE).__getitem__, lambda t: t["scale"]),
        ("__getitem__", Lookup(TABLE), lambda t: t["scale"]),
        ("__len__", TABLE.__len__, lambda t: 1 + len(t)),
        ("__getattr__", TABLE.get, lambda t: t.other),
        ("__setattr__", TABLE.get, lambda t: setattr(t, "other", 3)),
    ],
)
def test_a_special_method_that_reaches_past_the_guards_falls_back(method, member, use):
    holder = type("Holder", (), {"scale": 2, method: member})()
    falls_back(use, holder, reason=f"Holder, whose {method} cannot be followed")


def test_a_native_getattr_of_a_python_module_falls_back():
    module = types.ModuleType("settings")
    module.__getattr__ = TABLE.get
    falls_back(lambda: module.scale, reason="settings, whose __getattr__ cannot be followed")


def test_the_copy_of_a_defaultdict_guards_its_factory():
    probe = Probe(lambda x, t: x * (t.copy()["missing"] == 0))
    probe.compiles(collections.defaultdict(int))
    assert "default_factory" in probe.compiles(collections.defaultdict(list))
