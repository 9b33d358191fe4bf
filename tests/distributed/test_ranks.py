"""Each function `check_*` of the programs in ranks/ is a test. A program's share one launch."""

import functools
import json
import re

import pytest
from jobs import BUILD, HERE, MPI, PYTHON, launch

RUNS = [("groups", 3), ("training", 2), ("training", 3), ("calls", 3)]
CHECKS = [
    (program, ranks, name)
    for program, ranks in RUNS
    for name in re.findall(r"^def check_(\w+)", (HERE / f"ranks/{program}.py").read_text(), re.M)
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    @functools.cache
    def of(program, ranks):
        folder = tmp_path_factory.mktemp(program)
        done = launch(ranks, *PYTHON, HERE / f"ranks/{program}.py", folder, succeeds=None)
        return done, [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]

    return of


@pytest.mark.parametrize(("program", "ranks", "name"), CHECKS)
def test_on_every_rank(outcomes, program, ranks, name):
    done, results = outcomes(program, ranks)
    found = [result.get(name, "It did not run.\n") for result in results]
    assert found == [""] * ranks, "".join(found) + done.stdout + done.stderr


@pytest.mark.parametrize(("program", "ranks"), RUNS)
def test_the_job_ends_cleanly(outcomes, program, ranks):
    done, _ = outcomes(program, ranks)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("backend", "library"), [("cpu", "libmpi.so.12"), ("sim", "libmpi_abi.so.1")]
)
def test_the_cpp_api_with_each_abi_of_mpich(backend, library):
    settings = {"TENON_BACKEND": backend, "TENON_MPI_LIBRARY": MPI / "lib" / library}
    done = launch(3, BUILD / "tests/bin/ranks_test", "--gtest_brief=1", **settings)
    # The ranks' lines may be cut into each other.
    assert done.stdout.count("[  PASSED  ]") == 3 and re.search(r"[1-9]\d* tests", done.stdout)
