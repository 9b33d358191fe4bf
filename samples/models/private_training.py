"""Trains a small CNN with per-example clipping and noise (DP-SGD), on the selected backend.

The method is that of Abadi et al., "Deep Learning with Differential Privacy" (2016). This shows its
mechanics only: it keeps no account of the privacy spent, and its noise is not cryptographic.
"""

import argparse

import tenon
from tenon import Tensor, func, nn
from tenon.nn import functional as F

CLASSES = 4


def draw_examples(patterns: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Noisy copies of each class's pattern."""
    labels = tenon.randint(CLASSES, (count,))
    return patterns[labels] + tenon.randn(count, *patterns.shape[1:]), labels


def by_layers(model: nn.Module, images: Tensor, labels: Tensor) -> list[Tensor]:
    logits = nn.utils.call_for_per_sample_grads(model, loss_reduction="mean")(images)
    F.cross_entropy(logits, labels).backward()
    return [p.grad_sample for p in model.parameters() if p.grad_sample is not None]


def by_vmap(model: nn.Module, images: Tensor, labels: Tensor) -> list[Tensor]:
    def loss(parameters: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(func.functional_call(model, parameters, image[None]), label[None])

    parameters = {name: p.detach() for name, p in model.named_parameters()}
    return list(func.vmap(func.grad(loss), (None, 0, 0))(parameters, images, labels).values())


def private_means(gradients: list[Tensor], clip: float, noise: float) -> list[Tensor]:
    """No example moves the sum by more than `clip`, and the noise hides that much."""
    norms = tenon.stack([g.flatten(1).norm(dim=1) for g in gradients]).norm(dim=0)
    factors = clip / norms.clamp(min=clip)
    sums = [tenon.tensordot(factors, g, 1) for g in gradients]
    return [(total + tenon.randn_like(total) * noise * clip) / len(norms) for total in sums]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument(
        "--clip", type=float, default=1, help="the most norm of an example's gradient"
    )
    parser.add_argument(
        "--noise", type=float, default=1, help="its deviation, as a multiple of that"
    )
    parser.add_argument("--way", choices=["layers", "vmap"], default="layers")
    options = parser.parse_args()
    if not (min(options.steps, options.batch, options.clip) > 0 and options.noise >= 0):
        parser.error("--steps, --batch and --clip have to be positive, and --noise 0 or more")
    return options


def main() -> None:
    options = parse_options()
    tenon.manual_seed(0)
    patterns = tenon.randn(CLASSES, 1, 8, 8)
    held_out, answers = draw_examples(patterns, 200)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, stride=2, padding=1),
        nn.GroupNorm(2, 8),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(8 * 4 * 4, CLASSES),
    )
    optimizer = tenon.optim.SGD(model.parameters(), lr=0.2)
    per_example = by_layers if options.way == "layers" else by_vmap

    def report(step: int) -> None:
        with tenon.no_grad():
            accuracy = (model(held_out).argmax(1) == answers).float().mean().item()
        print(f"step {step}: held-out accuracy {accuracy:.3f}")

    report(0)
    for step in range(1, options.steps + 1):
        optimizer.zero_grad()
        gradients = per_example(model, *draw_examples(patterns, options.batch))
        means = private_means(gradients, options.clip, options.noise)
        for parameter, mean in zip(model.parameters(), means, strict=True):
            parameter.grad = mean
        optimizer.step()
        if step % 20 == 0 or step == options.steps:
            report(step)


if __name__ == "__main__":
    main()
