"""Starts jobs of several ranks on this machine. None of them outlives its time limit."""

import os
import subprocess
import sys
from pathlib import Path

import tenon

BUILD = Path(tenon._C.__file__).parents[2]
HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "samples" / "distributed"
MPI = Path(sys.prefix)
PYTHON = (sys.executable, "-B")
LIMIT = 90

SETTINGS = {
    "PATH": f"{MPI / 'bin'}:{os.environ['PATH']}",
    "MPIEXEC_TIMEOUT": str(LIMIT),
    # Shared memory alone.
    "UCX_TLS": "self,sm",
    "TENON_BACKEND": "cpu",
    "TENON_NUM_THREADS": "1",
    "TENON_FALLBACK": "allow",
    "TENON_OPTIONS": "sim.delay=1",
}


def run(*command, succeeds=True, **variables):
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | SETTINGS | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=LIMIT + 10,
    )
    output = done.stdout + done.stderr
    assert "APPLICATION TIMED OUT" not in output, output
    assert succeeds is None or (done.returncode == 0) == succeeds, output
    return done


def launch(ranks, *command, **settings):
    return run(MPI / "bin/mpiexec", "-iface", "lo", "-n", ranks, *command, **settings)
