"""Every OpInfo entry that Tenon has, in all of its samples, dtypes and forms."""

import functools

import pytest

import tenon

from . import checks
from .differences import DIFFERENCES
from .entries import ALL, SHARED

pytestmark = pytest.mark.filterwarnings("ignore")

AGREEING = 505
# These transform, invert or factorise, which only the host does. CTest forbids other fallbacks.
ON_THE_HOST = (
    *("norm.nuc", "linalg.norm", "linalg.matrix_", "linalg.inv", "linalg.svd", "linalg.qr"),
    *("linalg.cholesky", "linalg.solve", "linalg.eig", "fft.", "svd_lowrank", "pca_lowrank"),
)


@functools.cache
def outcome_of(name):
    policy = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow" if name.startswith(ON_THE_HOST) else policy)
    try:
        return checks.run(SHARED[name])
    finally:
        tenon.set_fallback_policy(policy)


@pytest.mark.parametrize("name", SHARED)
def test_op(name):
    outcome = outcome_of(name)
    assert outcome.compared > 0
    listed = [difference for difference in DIFFERENCES if name in difference.entries]
    unexplained = [f for f in outcome.failures if not any(d.explains(f) for d in listed)]
    if unexplained:
        pytest.fail(checks.summary(unexplained), pytrace=False)
    for difference in listed:
        shows = any(map(difference.explains, outcome.failures))
        assert shows or not difference.is_certain, f"no longer true: {difference.reason}"


def test_enough_agree(request, capsys):
    if request.config.option.keyword:
        pytest.skip("the count needs every entry, and -k selects some")
    outcomes = {name: outcome_of(name) for name in SHARED}
    listed = {name for difference in DIFFERENCES for name in difference.entries}
    assert listed <= SHARED.keys()
    rest = [o for name, o in outcomes.items() if name not in listed and not o.failures]
    agreeing = sum(not outcome.has_arbitrary_values for outcome in rest)
    with capsys.disabled():
        print(
            f"\nOf {len(ALL)} OpInfo entries Tenon has {len(SHARED)}: {agreeing} agree fully, "
            f"{len(rest) - agreeing} with random or uninitialised values agree in all else, "
            f"{len(listed)} differ on purpose, and "
            f"{len(SHARED) - len(rest) - len(listed)} have faults. "
            f"{sum(outcome.compared for outcome in outcomes.values())} calls were compared."
        )
    assert agreeing >= AGREEING
