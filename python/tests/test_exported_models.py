"""The models in samples/models, exported once each, in `tenon program` and in ONNX Runtime.

With -s, pytest prints the errors that docs/export.md gives.
"""

import importlib

import onnx
import onnxruntime
import pytest
from processes import TENON, run
from test_samples import GPT2, RESNET, SAMPLES, downloaded

import tenon
from tenon.export import Dim


@pytest.fixture(autouse=True)
def samples(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    with tenon.no_grad():
        yield


def check_both_ways(folder, model, shapes, inputs, bound):
    """The first input is the example. The bound is on the error over the largest logit."""
    program = tenon.export.export(model, (inputs[0],), dynamic_shapes=[shapes])
    name = program.inputs[0].name
    tenon.export.save(program, folder / "model.tenon")
    ops = {node.op_type for node in tenon.onnx.export(program, f=folder / "model.onnx").graph.node}
    assert "ScatterND" not in ops
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for x in inputs[1:]:
        tenon.io.save_file({name: x}, folder / "in")
        run(folder, [TENON, "program", "model.tenon", "--inputs", "in", "--outputs", "out"])
        expected = model(x)
        for where, actual in [
            ("tenon program", tenon.io.load_file(folder / "out")["output"]),
            ("ONNX Runtime", tenon.tensor(session.run(None, {name: x.numpy()})[0])),
        ]:
            error = ((actual - expected).abs().max() / expected.abs().max()).item()
            print(f"{list(x.shape)} in {where}: {error:.1e}")
            assert actual.shape == expected.shape
            assert error <= bound
            assert actual.argmax(-1).tolist() == expected.argmax(-1).tolist()
    stored = (folder / "model.tenon").stat().st_size
    for path in folder.iterdir():
        path.unlink()
    assert 1 < stored / sum(tensor.nbytes for tensor in model.state_dict().values()) < 1.01
    assert list(dict(program.named_parameters())) == list(dict(model.named_parameters()))


def test_resnet_18_for_any_batch_and_image_size(tmp_path):
    model = importlib.import_module("resnet18").ResNet18(1000).eval()
    model.load_state_dict(tenon.load(downloaded(RESNET, "model.safetensors") / "model.safetensors"))
    shapes = {0: Dim("batch", max=8), 2: Dim("h", min=32, max=320), 3: Dim("w", min=32, max=320)}
    tenon.manual_seed(0)
    sizes = [(1, 64, 64), (1, 224, 224), (3, 97, 150), (8, 32, 32)]
    check_both_ways(tmp_path, model, shapes, [tenon.randn(n, 3, h, w) for n, h, w in sizes], 1e-5)


class AllLogits(tenon.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model.logits(self.model.features(tokens, self.model.new_cache(len(tokens)), 0))


def test_gpt2_for_any_sequence_length(tmp_path):
    folder = downloaded(GPT2, "model.safetensors")
    model = AllLogits(importlib.import_module("gpt2").load_model(str(folder)))
    tenon.manual_seed(0)
    inputs = [tenon.randint(50257, [n]) for n in (5, 1, 77)]
    check_both_ways(tmp_path, model, [Dim("length", max=1024)], inputs, 2e-5)
