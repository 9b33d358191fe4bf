"""Runs the scripts in samples/models as a user would, on `cpu` and on the simulators."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

SAMPLES = Path(__file__).parents[2] / "samples" / "models"
GPT2, RESNET = "openai-community/gpt2", "timm/resnet18.a1_in1k"
PROMPT = "The capital of France is"


def run(script, *arguments, backend="cpu", succeeds=True):
    settings = {"TENON_BACKEND": backend, "TENON_FALLBACK": "error", "TENON_OPTIONS": "sim.delay=1"}
    command = [sys.executable, "-B", SAMPLES / script, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout if succeeds else done.stderr


def downloaded(model, *names):
    try:
        paths = [hf_hub_download(model, name) for name in ("config.json", *names)]
    except OSError as error:
        pytest.skip(f"the weights of {model} cannot be downloaded: {error}")
    return Path(paths[0]).parent


@pytest.fixture(scope="module")
def greedy_tokens():
    folder = downloaded(GPT2, "model.safetensors", "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    prompt = torch.tensor([tokenizer.encode(PROMPT)])
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    return model.generate(prompt, max_new_tokens=24, do_sample=False)[0, prompt.size(1) :].tolist()


@pytest.mark.parametrize(("backend", "count"), [("cpu", 24), ("sim", 3), ("npu", 3)])
def test_gpt2_gives_the_greedy_tokens_of_transformers(greedy_tokens, backend, count):
    output = run("gpt2.py", PROMPT, "--tokens", count, "--ids", backend=backend)
    assert list(map(int, output.split())) == greedy_tokens[:count]


# From Abraham Lincoln's Gettysburg Address (1863), which is in the public domain.
ADDRESS = (
    "Four score and seven years ago our fathers brought forth on this continent, a new nation, "
    "conceived in Liberty, and dedicated to the proposition that all men are created equal. Now we "
    "are engaged in a great civil war, testing whether that nation, or any nation so conceived and "
    "so dedicated, can long endure. We are met on a great battle-field of that war."
)


def perplexity_of_transformers(model, tokens, context):
    windows = [window[None] for window in tokens.split(context) if len(window) > 1]
    with torch.no_grad():
        loss = sum(model(w, labels=w).loss * (w.numel() - 1) for w in windows)
    return (loss / sum(w.numel() - 1 for w in windows)).exp().item()


@pytest.mark.filterwarnings("ignore:.*quantize_per")
@pytest.mark.parametrize(("backend", "count", "context"), [("cpu", 70, 32), ("sim", 4, 4)])
def test_gpt2_in_int8_has_the_perplexity_of_transformers(tmp_path, backend, count, context):
    folder = downloaded(GPT2, "model.safetensors", "tokenizer.json")
    (text := tmp_path / "address.txt").write_text(ADDRESS)
    options = ("--model", folder, "--tokens", count, "--context", context)
    output = run("gpt2_int8.py", text, *options, backend=backend)
    floats, weights, both = map(float, re.findall(r"perplexity +(\S+)", output))
    changes = [float(change) for change in re.findall(r"(\S+)%", output)]
    assert changes == pytest.approx([100 * (p / floats - 1) for p in (weights, both)], abs=0.02)

    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    tokens = torch.tensor(tokenizer.encode(ADDRESS)[:count])
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    assert floats == pytest.approx(perplexity_of_transformers(model, tokens, context), rel=2e-4)

    def rounded(x, axis):
        scales = x.abs().amax(1 - axis) / 127
        zeros = torch.zeros(len(scales), dtype=torch.int64)
        return torch.quantize_per_channel(x, scales, zeros, axis, torch.qint8).dequantize()

    layers = [m for m in model.modules() if isinstance(m, transformers.Conv1D)]
    for layer in layers:
        layer.weight.data = rounded(layer.weight.data, 1)
    assert weights == pytest.approx(perplexity_of_transformers(model, tokens, context), rel=2e-4)
    for layer in layers:
        layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0][0], 0)[None])
    # An activation that differs in its last bit can round to another level.
    assert both == pytest.approx(perplexity_of_transformers(model, tokens, context), rel=0.1)
    assert both != weights


def resnet_of_transformers(weights):
    """An implementation that shares nothing with the sample's but the numbers."""
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    renamings = {
        r"^conv1": "resnet.embedder.embedder.convolution",
        r"^bn1": "resnet.embedder.embedder.normalization",
        r"^fc": "classifier.1",
        r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
        r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
        r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
        r"downsample.0": "shortcut.convolution",
        r"downsample.1": "shortcut.normalization",
    }
    for pattern, replacement in renamings.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    model = transformers.ResNetForImageClassification(config)
    model.load_state_dict(weights)
    return model.eval()


# npu declares approximate functions: each batch norm's scale has 18 bits, not 24.
@pytest.mark.parametrize(
    ("backend", "size", "bound"), [("cpu", 224, 1e-4), ("sim", 40, 1e-4), ("npu", 40, 1e-3)]
)
def test_resnet_logits_are_close_to_those_of_pytorch(tmp_path, backend, size, bound):
    folder = downloaded(RESNET, "model.safetensors")
    rows, columns, channels = numpy.indices((260, 301, 3))
    pixels = (127 + 127 * numpy.sin(rows * columns / 900 + 2 * channels)).astype(numpy.uint8)
    image, logits = tmp_path / "image.npy", tmp_path / "logits.safetensors"
    numpy.save(image, pixels)
    options = ("--model", folder, "--size", size, "--logits", logits)
    output = run("resnet18.py", image, *options, backend=backend)

    # The centre, with 95% of the shorter side.
    batch = torch.tensor(pixels[6:253, 27:274]).permute(2, 0, 1)[None] / 255
    batch = torch.nn.functional.interpolate(batch, size, mode="bicubic", antialias=True).clamp(0, 1)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        model = resnet_of_transformers(load_file(folder / "model.safetensors"))
        expected = model((batch - mean) / deviation).logits[0]
    torch.testing.assert_close(load_file(logits)["logits"], expected, rtol=0, atol=bound)
    assert f"class {expected.argmax()}" in output.splitlines()[0]


def train(*arguments, **keywords):
    sizes = ("--width", 16, "--depth", 1, "--length", 3, "--batch", 16, "--lr", 0.02)
    return run("train_transformer.py", *sizes, *arguments, **keywords)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("backend", ["cpu", "sim", "npu"])
def test_the_loss_of_the_transformer_falls(backend, dtype):
    output = train("--steps", 80, "--dtype", dtype, backend=backend)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[0] > 2, "chance is log(10)"
    assert losses[-1] < 0.5


def test_a_resumed_run_ends_with_the_same_file_as_an_unbroken_one(tmp_path):
    train("--steps", 6, "--checkpoint", tmp_path / "unbroken")
    train("--steps", 3, "--checkpoint", tmp_path / "resumed")
    assert "resuming after step 3" in train("--steps", 6, "--checkpoint", tmp_path / "resumed")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_a_folder_without_the_model_is_named(tmp_path):
    message = run("gpt2.py", PROMPT, "--model", tmp_path, succeeds=False)
    assert message.strip() == f"the folder {tmp_path} has no tokenizer.json"


def accuracies(*arguments, **keywords):
    output = run("private_training.py", *arguments, **keywords)
    return [float(accuracy) for accuracy in re.findall(r"accuracy (\S+)", output)]


@pytest.mark.parametrize("way", ["layers", "vmap"])
@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_training_with_clipping_and_noise_learns(backend, way):
    first, *_, last = accuracies("--way", way, "--steps", 40, backend=backend)
    assert first < 0.5 < 0.9 < last


@pytest.mark.parametrize("options", [("--clip", 1e-6), ("--noise", 1e4)])
def test_enough_clipping_or_noise_stops_the_learning(options):
    assert accuracies(*options)[-1] < 0.6
