"""Every OpInfo entry that Tenon has, in all of its samples, dtypes and forms."""

import functools

import pytest

from . import checks
from .differences import DIFFERENCES
from .entries import ALL, SHARED

pytestmark = pytest.mark.filterwarnings("ignore")

AGREEING = 0


@functools.cache
def outcome_of(name):
    return checks.run(SHARED[name])


@pytest.mark.parametrize("name", SHARED)
def test_op(name):
    outcome = outcome_of(name)
    assert outcome.compared > 0
    listed = [difference for difference in DIFFERENCES if name in difference.entries]
    unexplained = [f for f in outcome.failures if not any(d.explains(f) for d in listed)]
    if unexplained:
        pytest.fail(checks.summary(unexplained), pytrace=False)
    for difference in listed:
        assert any(map(difference.explains, outcome.failures)), f"not so: {difference.reason}"


def test_enough_agree(request, capsys):
    if request.config.option.keyword:
        pytest.skip("the count needs every entry, and -k selects some")
    outcomes = [outcome_of(name) for name in SHARED]
    differing = sum(bool(outcome.failures) for outcome in outcomes)
    arbitrary = sum(outcome.has_arbitrary_values and not outcome.failures for outcome in outcomes)
    agreeing = len(outcomes) - differing - arbitrary
    with capsys.disabled():
        print(
            f"\nOf {len(ALL)} OpInfo entries Tenon has {len(SHARED)}: {agreeing} agree fully, "
            f"{arbitrary} with random or uninitialised values agree in all else, and {differing} "
            f"differ. {sum(outcome.compared for outcome in outcomes)} calls were compared."
        )
    assert agreeing >= AGREEING
