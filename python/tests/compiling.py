"""What the tests of tenon.compile share. A first call runs eagerly, so it proves nothing."""

import math

import pytest

import tenon
from tenon.compiler import CaptureWarning, explain


def assert_same(found, expected, tolerance=1e-5):
    """Of nested results."""
    assert type(found) is type(expected)
    if isinstance(expected, tenon.Tensor):
        facts = [(t.dtype, t.shape, t.requires_grad) for t in (found, expected)]
        assert facts[0] == facts[1]
        values = [t.detach().cpu().reshape(-1).double().tolist() for t in (found, expected)]
        assert values[0] == pytest.approx(values[1], rel=tolerance, abs=tolerance, nan_ok=True)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()), tolerance)
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, tolerance)
    elif hasattr(expected, "__dict__") and found is not expected:
        assert_same(vars(found), vars(expected), tolerance)
    else:
        assert found == expected or (math.isnan(found) and math.isnan(expected))


class Probe:
    """A function of a new tensor, and of more arguments, whose compiled calls give what it does."""

    def __init__(self, function, **settings):
        self.function = function
        self.compiled = tenon.compile(function, **{"fullgraph": True, **settings})

    def _call(self, args, kwargs):
        x = tenon.randn(3)
        before = explain(self.compiled).graph_calls
        assert_same(self.compiled(x, *args, **kwargs), self.function(x, *args, **kwargs))
        return explain(self.compiled).graph_calls > before

    def hits(self, *args, **kwargs):
        assert self._call(args, kwargs), explain(self.compiled).graphs[-1].causes

    def compiles(self, *args, **kwargs):
        """Returns why the newest graph before it did not do."""
        assert not self._call(args, kwargs), "an old graph ran"
        self.hits(*args, **kwargs)
        return "".join(explain(self.compiled).graphs[-1].causes[-1:])


def falls_back(function, *args, reason, calls=3):
    """Returns the results. It has said why once."""
    compiled = tenon.compile(function)
    with pytest.warns(CaptureWarning, match=reason) as caught:
        results = [compiled(*args) for _ in range(calls)]
    assert len(caught) == 1
    assert explain(compiled).graph_calls == 0
    return results
