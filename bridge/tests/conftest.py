import pytest

import tenon
import tenon.torch


@pytest.fixture
def fallback_allowed():
    before = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow")
    yield
    tenon.set_fallback_policy(before)
