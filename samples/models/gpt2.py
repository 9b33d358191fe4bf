"""Continues a text with GPT-2, on the backend that TENON_BACKEND selects."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

from published import model_config, model_file
from tokenizers import Tokenizer  # type: ignore[import-untyped]

import tenon
from tenon import Tensor, nn
from tenon.nn import functional as F


class Dense(nn.Module):
    """A linear layer whose weight is [in, out], as GPT-2's are published."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(tenon.empty(inputs, outputs))
        self.bias = nn.Parameter(tenon.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return tenon.addmm(self.bias, x, self.weight)


class Block(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = nn.ModuleDict(
            {"c_attn": Dense(width, 3 * width), "c_proj": Dense(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": Dense(width, 4 * width), "c_proj": Dense(4 * width, width)}
        )

    def forward(self, x: Tensor, cache: Tensor, mask: Tensor) -> Any:
        """`cache` is [2, heads, positions, features]. This fills its last positions, those of x."""
        length, heads = len(x), cache.size(1)
        projected = self.attn.c_attn(self.ln_1(x)).view(length, 3, heads, -1).permute(1, 2, 0, 3)
        cache[:, :, -length:] = projected[1:]
        mixed = F.scaled_dot_product_attention(projected[0], cache[0], cache[1], mask)
        x = x + self.attn.c_proj(mixed.transpose(0, 1).flatten(1))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.config = config
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.wte = nn.Embedding.from_pretrained(tenon.empty(config["vocab_size"], width))
        self.wpe = nn.Embedding.from_pretrained(tenon.empty(config["n_positions"], width))
        self.h = nn.ModuleList(Block(width, eps) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, eps)

    def new_cache(self, positions: int) -> Tensor:
        """Room for each block's keys and values."""
        heads = self.config["n_head"]
        return tenon.empty(len(self.h), 2, heads, positions, self.config["n_embd"] // heads)

    def features(self, tokens: Tensor, cache: Tensor, start: int) -> Tensor:
        """A row for each token. `cache` holds the `start` tokens that came before these."""
        end = start + len(tokens)
        positions = tenon.arange(start, end)
        mask = tenon.arange(end) <= positions[:, None]
        x = self.wte(tokens) + self.wpe(positions)
        for block, kept in zip(self.h, cache, strict=True):
            x = block(x, kept[:, :, :end], mask)
        return x  # type: ignore[no-any-return]

    def logits(self, features: Tensor) -> Tensor:
        return F.linear(self.ln_f(features), self.wte.weight)

    def forward(self, tokens: Tensor, cache: Tensor, start: int) -> Tensor:
        """The logits of the next token."""
        return self.logits(self.features(tokens, cache, start)[-1])


def load_model(name: str) -> GPT2:
    config = model_config(name)
    if config.get("model_type") != "gpt2" or config.get("activation_function") != "gelu_new":
        raise SystemExit(f"{name} is no GPT-2")
    # Files also hold causal masks, and perhaps a second name for the embeddings.
    weights = {
        key.removeprefix("transformer."): value.float()
        for key, value in tenon.load(model_file(name, "model.safetensors")).items()
        if not key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight"))
    }
    model = GPT2(config)
    model.load_state_dict(weights, assign=True)
    return model.eval()


@tenon.inference_mode()
def generate(model: GPT2, prompt: list[int], count: int, temperature: float) -> Iterator[int]:
    """Up to `count` tokens: the likeliest each time, or with a temperature, one that is drawn."""
    cache = model.new_cache(len(prompt) + count)
    tokens, start = tenon.tensor(prompt), 0
    for _ in range(count):
        logits = model(tokens, cache, start)
        start += len(tokens)
        if temperature > 0:
            tokens = tenon.multinomial(F.softmax(logits / temperature, -1), 1)
        else:
            tokens = logits.argmax(-1, keepdim=True)
        token = tokens.item()
        if token == model.config["eos_token_id"]:
            return
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub id or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--temperature", type=float, default=0, help="0 is greedy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ids", action="store_true", help="print the new tokens' numbers")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(model_file(options.model, "tokenizer.json")))
    prompt = tokenizer.encode(options.prompt).ids
    room = model_config(options.model).get("n_positions", 0) - len(prompt)
    if not prompt or not 0 < options.tokens <= room or not options.temperature >= 0:
        parser.error(f"needs a prompt, 1 to {room} tokens after it, and a temperature of 0 or more")
    model = load_model(options.model)

    tenon.manual_seed(options.seed)
    began = time.perf_counter()
    tokens = list(generate(model, prompt, options.tokens, options.temperature))
    seconds = time.perf_counter() - began
    print(*tokens if options.ids else [tokenizer.decode(prompt + tokens)])
    print(
        f"{len(tokens)} tokens in {seconds:.2f} s on {tenon.get_default_device()}", file=sys.stderr
    )


if __name__ == "__main__":
    main()
