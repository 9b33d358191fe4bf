"""Measures what int8 weights do to GPT-2's perplexity on a text file."""

import argparse
import math
import time
from pathlib import Path

from gpt2 import GPT2, Dense, load_model
from published import model_config, model_file
from tokenizers import Tokenizer  # type: ignore[import-untyped]

import tenon
from tenon import Tensor, nn
from tenon.nn import functional as F


def quantized(matrix: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The matrix in qint8, and its scales. Each row or column along `axis` spans -127 to 127."""
    scales = matrix.abs().amax(1 - axis).clamp(min=1e-12) / 127
    zero_points = tenon.zeros(len(scales), dtype=tenon.int64)
    return tenon.quantize_per_channel(matrix, scales, zero_points, axis, tenon.qint8), scales


class Int8Dense(nn.Module):
    """A Dense whose weight is in int8, with a scale for each output."""

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        self.weight, self.scales = quantized(dense.weight, axis=1)
        self.bias = dense.bias
        self.multiplies_in_int8 = False

    def forward(self, x: Tensor) -> Tensor:
        if not self.multiplies_in_int8:
            return tenon.addmm(self.bias, x, self.weight.dequantize())
        rows, row_scales = quantized(x, axis=0)
        sums = tenon._int_mm(rows.view(tenon.int8), self.weight.view(tenon.int8))
        return sums.float().mul_(row_scales[:, None]).mul_(self.scales).add_(self.bias)


def quantize_blocks(model: GPT2) -> list[Int8Dense]:
    """Replaces the blocks' linear layers. The embeddings, norms and biases stay in float32."""
    layers = []
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, Dense):
                layers.append(Int8Dense(child))
                setattr(parent, name, layers[-1])
    return layers


@tenon.inference_mode()
def perplexity(model: GPT2, tokens: list[int], context: int) -> float:
    """Over windows that do not overlap. Each predicts all of its tokens but the first."""
    loss, count = 0.0, 0
    for start in range(0, len(tokens) - 1, context):
        window = tenon.tensor(tokens[start : start + context])
        given, following = window[:-1], window[1:]
        logits = model.logits(model.features(given, model.new_cache(len(given)), 0))
        loss += F.cross_entropy(logits, following, reduction="sum").item()
        count += len(following)
    return math.exp(loss / count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub id or a folder")
    parser.add_argument("--tokens", type=int, default=4096, help="the most to read")
    parser.add_argument("--context", type=int, default=1024, help="the tokens in a window")
    options = parser.parse_args()

    try:
        text = options.text.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {options.text}: {error}")
    tokenizer = Tokenizer.from_file(str(model_file(options.model, "tokenizer.json")))
    tokens = tokenizer.encode(text).ids[: max(options.tokens, 0)]
    positions = model_config(options.model).get("n_positions", 0)
    if len(tokens) < 2 or not 2 <= options.context <= positions:
        parser.error(f"needs 2 tokens or more, and a context of 2 to {positions}")
    model = load_model(options.model)

    def report(label: str, baseline: float | None = None) -> float:
        began = time.perf_counter()
        found = perplexity(model, tokens, options.context)
        change = "" if baseline is None else f"{found / baseline - 1:+.2%}"
        print(f"{label:30}perplexity {found:9.4f} {change:>8} {time.perf_counter() - began:7.2f} s")
        return found

    print(f"{len(tokens)} tokens on {tenon.get_default_device()}")
    baseline = report("float32")
    float_bytes = sum(parameter.nbytes for parameter in model.parameters())
    with tenon.no_grad():
        layers = quantize_blocks(model)
    report("int8 weights", baseline)
    for layer in layers:
        layer.multiplies_in_int8 = True
    report("int8 weights and activations", baseline)
    int8_bytes = sum(parameter.nbytes for parameter in model.parameters())
    int8_bytes += sum(layer.weight.nbytes + layer.scales.nbytes for layer in layers)
    print(f"the weights take {int8_bytes / 1e6:.0f} MB in place of {float_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
