"""Ranks that die, freeze or leave, and jobs that were started wrongly."""

import pytest
from jobs import HERE, MPI, PYTHON, launch, run

FAULTS = (*PYTHON, HERE / "ranks/faults.py")
WAITS = ("backward", "all_reduce", "recv", "rpc", "shutdown")
JOIN = (*PYTHON, "-c", "import tenon; tenon.distributed.init_process_group(timeout=1)")


def errors_in(done):
    pairs = (line.partition(": ") for line in done.stdout.splitlines())
    errors = {name: error for name, _, error in pairs if name in WAITS}
    assert tuple(errors) == WAITS, done.stdout + done.stderr
    return errors.values()


@pytest.mark.parametrize("fault", ["dies", "raises"])
def test_a_rank_that_dies_ends_the_job_long_before_the_time_out(fault):
    done = launch(2, *FAULTS, fault, "patiently", succeeds=False)
    assert "timed out" not in done.stderr
    assert {"dies": "signal 9", "raises": "a planted error"}[fault] in done.stdout + done.stderr


@pytest.mark.parametrize("fault", ["dies", "freezes"])
def test_every_wait_for_a_silent_rank_times_out(fault):
    # The shell hides the death from the launcher, as the loss of a machine would.
    hidden = ("sh", "-c", '"$@" || exec sleep 100', "sh")
    for error in errors_in(launch(2, *hidden, *FAULTS, fault, succeeds=None)):
        assert error.startswith("DistTimeoutError") and ("rank 1" in error or "worker1" in error)


def test_every_wait_for_a_rank_that_has_exited_says_so():
    for error in errors_in(launch(2, *FAULTS, "exits")):
        assert error.startswith("DistError") and "has exited" in error


def test_ctrl_c_ends_every_wait_and_so_does_the_last_senders_exit():
    assert launch(2, *PYTHON, HERE / "ranks/interrupted.py").stdout == "all ended\n"


def test_a_rank_that_has_ended_its_part_may_work_on_past_the_time_out(tmp_path):
    done = launch(2, *PYTHON, HERE / "ranks/lingers.py", tmp_path)
    assert (done.stdout, done.stderr) == ("saved\n", "")


def test_a_rank_that_never_joins_is_not_waited_for():
    done = launch(1, *JOIN, ":", "-n", 1, "sleep", 100, succeeds=False)
    assert "starting MPI timed out after 1 s" in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PMI_SIZE": 2, "TENON_MPI_LIBRARY": "/absent.so"}, "/absent.so: it cannot be loaded"),
        ({"PMI_SIZE": 2, "TENON_MPI_LIBRARY": MPI / "lib/libz.so"}, "is not an MPI library"),
        ({"OMPI_COMM_WORLD_SIZE": 2}, "finds 1: it is not the launcher's library"),
        ({"WORLD_SIZE": 2}, "Use mpiexec -n 2"),
    ],
)
def test_a_job_that_cannot_start_says_why(variables, message):
    program = "import tenon; tenon.distributed.init_process_group()"
    stderr = run(*PYTHON, "-c", program, succeeds=False, **variables).stderr
    assert "SetupError" in stderr and message in stderr


def test_one_process_loads_no_mpi():
    program = """
import pathlib, tenon, tenon.distributed as dist
dist.init_process_group()
dist.all_reduce(tenon.ones(1), async_op=True).wait()
dist.rpc.init_rpc("alone")
print(dist.rpc.rpc_sync(0, dist.rpc.register(abs), (-2,)))
print("libmpi" in pathlib.Path("/proc/self/maps").read_text())
"""
    assert run(*PYTHON, "-c", program).stdout == "2\nFalse\n"
