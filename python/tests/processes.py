"""Runs a Python program, or `tenon`, in a process of its own, as a user would."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import tenon

BUILD = Path(tenon._C.__file__).parents[2]
TENON = BUILD / "bin" / "tenon"
TRAINING = Path(__file__).parents[2] / "samples" / "models" / "train_transformer.py"


def python(source):
    return [sys.executable, "-B", "-c", "import tenon\n" + textwrap.dedent(source)]


def run(folder, command, status=0, **variables):
    settings = {"TENON_BACKEND": "cpu", "TENON_FALLBACK": "allow", "TENON_NUM_THREADS": "1"}
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | settings | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def faulty(fault, base="reference"):
    """The variables that select a plugin of conformance/faults."""
    return {
        "TENON_BACKEND": BUILD / "faulty_plugins" / "libtenon_faulty.so",
        "FAULT_BASE": BUILD / "lib" / "tenon" / f"libtenon_{base}.so",
        "FAULT": fault,
    }
