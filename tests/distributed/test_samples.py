"""The samples, against one process: also after a kill, and across two network namespaces."""

import re
import shutil

import pytest
from jobs import HERE, MPI, PYTHON, SAMPLES, launch, run

import tenon

TRAINING = (SAMPLES / "data_parallel.py", "--epochs", 3)


def assert_same_weights(path, other, tolerance):
    ours, theirs = tenon.io.load_file(path), tenon.io.load_file(other)
    assert ours.keys() == theirs.keys() and len(ours) >= 4
    for name, weights in ours.items():
        assert (weights - theirs[name]).abs().max().item() <= tolerance, name


@pytest.fixture(scope="module")
def trained_alone(tmp_path_factory):
    path = tmp_path_factory.mktemp("alone") / "weights"
    losses = re.findall(r"loss ([\d.]+)", run(*PYTHON, *TRAINING, "--output", path).stdout)
    assert float(losses[-1]) < float(losses[0]) / 2
    return path


def test_a_killed_job_resumes_to_the_same_weights(tmp_path, trained_alone):
    whole, resumed, checkpoint = (tmp_path / name for name in ("whole", "resumed", "checkpoint"))
    launch(3, *PYTHON, *TRAINING, "--output", whole)
    assert_same_weights(whole, trained_alone, 1e-5)
    job = (*TRAINING, "--checkpoint", checkpoint, "--output", resumed)
    launch(3, *PYTHON, HERE / "ranks/killed.py", *job, succeeds=False)
    assert not resumed.exists()
    assert launch(3, *PYTHON, *job).stdout.startswith("epoch 2")
    assert_same_weights(resumed, whole, 0)


def test_the_parameter_server_matches_local_training(tmp_path):
    sample = (*PYTHON, SAMPLES / "parameter_server.py", "--output")
    losses = re.findall(r"loss ([\d.]+)", run(*sample, tmp_path / "local").stdout)
    assert float(losses[-1]) < float(losses[0]) / 2
    launch(3, *sample, tmp_path / "served")
    assert_same_weights(tmp_path / "served", tmp_path / "local", 1e-5)


def test_a_job_crosses_two_network_namespaces(tmp_path, trained_alone):
    own = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("it needs unshare and ip, of util-linux and iproute2")
    trial = run(*own, "ip", "link", "add", "type", "veth", succeeds=None)
    if trial.returncode != 0:
        pytest.skip(f"this user cannot make network namespaces: {trial.stderr}")
    job = (*PYTHON, *TRAINING, "--output", tmp_path / "weights")
    done = run(
        *own, "bash", HERE / "two_machines.sh", MPI / "bin/mpiexec", *job, TENON_BACKEND="sim"
    )
    assert_same_weights(tmp_path / "weights", trained_alone, 1e-5)
    assert "the collectives of sim go through the host: its ranks share no memory" in done.stderr
    # Each of the 15 steps sends the gradients of 8,705 parameters.
    assert int(re.search(r"bytes over the link: (\d+)", done.stdout)[1]) > 15 * 8705 * 4
