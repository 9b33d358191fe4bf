"""Accounts for skipped tests as the Python package's own tests do."""

import runpy
from pathlib import Path

_hooks = runpy.run_path(str(Path(__file__).parents[2] / "python/tests/conftest.py"))
pytest_runtest_makereport = _hooks["pytest_runtest_makereport"]
collect_ignore = ["ranks"]
