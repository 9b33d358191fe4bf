"""Saved programs give the results of the functions that they were exported from."""

import pytest
from built import tenon_command
from stored import EXPECTED, FILES, with_metadata

import tenon

CXX = FILES / "program_cxx.tenon"
PYTHON = FILES / "program_python.tenon"


def test_one_from_cxx_runs_in_the_command(tmp_path):
    """Of x [n, 2], for n up to 50, and h = relu(linear(x, [[1, 2], [3, 4]], [1, -20])), it gives
    cat([h, x], 1).mean(0) and h[::2, 0] / sqrt(2 * n) * (2 + 1j).
    """
    program = tenon.export.load(CXX)
    inputs, outputs = tmp_path / "in", tmp_path / "out"
    tenon.io.save_file({program.inputs[0].name: tenon.tensor([[1.0, 0.0], [4.0, 3.0]])}, inputs)
    tenon_command("program", CXX, "--inputs", inputs, "--outputs", outputs)
    results = tenon.io.load_file(outputs)
    assert [results[one.name].tolist() for one in program.outputs] == [[6.5, 2, 2.5, 1.5], [2 + 1j]]


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("batch", [1, 3])
def test_one_from_python_keeps_its_nesting_and_its_dynamic_size(device, batch):
    """A convolution, norms, pooling, an embedding, attention, a scan and a sort."""
    program = tenon.export.load(PYTHON, device)
    images = tenon.arange(batch * 36.0).sin().view(batch, 1, 6, 6)
    ids = (tenon.arange(batch * 3) % 5).view(batch, 3)
    result = program({"images": images, "ids": ids}, scale=0.5)
    assert (list(result), result["label"]) == (["scores", "best", "label"], "v1")
    found = {
        "scores": result["scores"].flatten().tolist(),
        "values": result["best"].values.flatten().tolist(),
        "indices": result["best"].indices.flatten().tolist(),
    }
    for name, expected in EXPECTED[f"program_{batch}"].items():
        assert found[name] == pytest.approx(expected, abs=1e-5), name


def test_one_from_python_keeps_its_names():
    program = tenon.export.load(PYTHON)
    assert [(dim.name, dim.min, dim.max) for dim in program.dims] == [("batch", 1, 64)]
    assert [one.name for one in program.inputs] == ["batch.images", "batch.ids"]
    state = [*program.named_parameters(), *program.named_buffers()]
    assert sorted(name for name, _ in state) == EXPECTED["program_state"]


def test_a_newer_one_is_refused(tmp_path):
    newer = with_metadata(CXX, {"tenon.program.version": "999"}, tmp_path)
    assert "version 999" in tenon_command("program", newer, status=2)
