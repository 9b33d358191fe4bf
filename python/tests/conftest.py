"""CTest sees whole runs, so a skip inside one would pass unseen. This adds each to the file that
TENON_SKIP_LOG names, and with CI=true makes it a failure."""

import os
from pathlib import Path

import pytest


def account_for(report):
    if not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ").partition("\n")[0]
    if log := os.environ.get("TENON_SKIP_LOG"):
        with Path(log).open("a", encoding="utf-8") as stream:
            stream.write(f"{report.nodeid}: {reason}\n")
    if os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"with CI=true no test may be skipped, and this one was: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return account_for((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return account_for((yield))


@pytest.fixture
def fallback_allowed():
    import tenon  # The tests of the packages use this file without it.

    before = tenon.get_fallback_policy()
    tenon.set_fallback_policy("allow")
    yield
    tenon.set_fallback_policy(before)
