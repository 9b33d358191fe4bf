"""The `tenon` command of the build tree, as a user without any TENON_* variable runs it."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).parents[2]
BUILD = Path(os.environ["TENON_BINARY_DIR"])


def run(command, folder=None, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TENON_", "GTEST_"))}
    environment |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def attempt(*arguments, folder=None, **variables):
    return run([BUILD / "bin/tenon", *arguments], folder, **variables)


def tenon_command(*arguments, status=0, **variables):
    """What it printed, on both streams."""
    ran = attempt(*arguments, **variables)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


def faulty(fault):
    """The variables that select `reference` with one of conformance's faults."""
    return {
        "TENON_BACKEND": BUILD / "faulty_plugins/libtenon_faulty.so",
        "FAULT_BASE": BUILD / "lib/tenon/libtenon_reference.so",
        "FAULT": fault,
    }
