"""Teaches a small transformer to reverse digits, in mixed precision, on the selected backend."""

import argparse
from pathlib import Path
from typing import Any

import tenon
from tenon import Tensor, nn
from tenon.nn import functional as F

DIGITS = 10


class Reverser(nn.Module):
    def __init__(self, length: int, width: int, depth: int) -> None:
        super().__init__()
        self.digits = nn.Embedding(DIGITS, width)
        self.positions = nn.Parameter(tenon.randn(length, width))
        layer = nn.TransformerEncoderLayer(
            width, 4, 4 * width, 0.05, "gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, depth, nn.LayerNorm(width))
        self.head = nn.Linear(width, DIGITS)

    def forward(self, digits: Tensor) -> Any:
        return self.head(self.encoder(self.digits(digits) + self.positions))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="the step to stop after")
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    parser.add_argument("--every", type=int, default=20, help="steps between reports and saves")
    parser.add_argument("--dtype", choices=["bfloat16", "float16"], default="bfloat16")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--length", type=int, default=8, help="digits in a sequence")
    parser.add_argument("--width", type=int, default=64, help="a multiple of 4")
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--lr", type=float, default=3e-3)
    options = parser.parse_args()
    sizes = [
        getattr(options, name) for name in ("steps", "every", "batch", "length", "width", "depth")
    ]
    if min(sizes) < 1 or options.width % 4:
        parser.error("counts and sizes have to be positive, and the width a multiple of 4")
    return options


def main() -> None:
    options = parse_options()
    device = tenon.get_default_device()
    tenon.manual_seed(0)
    model = Reverser(options.length, options.width, options.depth)
    optimizer = tenon.optim.AdamW(model.parameters(), lr=options.lr)
    scaler = tenon.amp.GradScaler()
    progress = {"step": 0}
    parts = {"model": model, "optimizer": optimizer, "scaler": scaler, "progress": progress}
    if options.checkpoint and options.checkpoint.exists():
        tenon.io.load_checkpoint(options.checkpoint, **parts)
        print(f"resuming after step {progress['step']}")

    for step in range(progress["step"] + 1, options.steps + 1):
        # A resumed run then draws the same batches and dropout masks as an unbroken one.
        tenon.manual_seed(step)
        digits = tenon.randint(0, DIGITS, (options.batch, options.length))
        target = digits.flip(1)
        with tenon.autocast(device.type, dtype=getattr(tenon, options.dtype)):
            logits = model(digits)
            loss = F.cross_entropy(logits.flatten(0, 1), target.flatten())

        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

        progress["step"] = step
        if step == 1 or step % options.every == 0 or step == options.steps:
            right = (logits.argmax(2) == target).float().mean()
            print(f"step {step}  loss {loss:.4f}  right {right:.1%}  scale {scaler.get_scale():g}")
            if options.checkpoint:
                tenon.io.save_checkpoint(options.checkpoint, **parts)


if __name__ == "__main__":
    main()
