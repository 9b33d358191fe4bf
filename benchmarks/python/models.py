"""Steps of whole models, as an ordinary PyTorch program writes them."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

from rows import Bench, Step


def initialised(b: Bench, model: Any) -> Any:
    """With the same weights in both libraries. Norms keep their ones and zeros."""
    model.to(b.device)
    with b.t.no_grad():
        for module in model.modules():
            if isinstance(module, (b.t.nn.Linear, b.t.nn.Conv2d, b.t.nn.Embedding)):
                scale = (3 / module.weight[0].numel()) ** 0.5
                for parameter in module.parameters():
                    parameter.copy_(b.values(*parameter.shape, scale=scale))
    return model


def training(
    b: Bench, model: Any, x: Any, labels: Any, momentum: bool = False, checked: int = 0
) -> Step:
    """A 16-bit row runs under autocast. The two sides compare the gradient of `checked`."""
    parameters = list(initialised(b, model).parameters())
    precision: Callable[[], Any] = (
        nullcontext if b.dtype == b.t.float32 else partial(b.t.autocast, x.device.type, b.dtype)
    )
    # So low that the model never fits its one batch, which would fill it with subnormals.
    options = {"lr": 1e-6, "fused": True}
    # The last bias moves far enough to show whether the two optimizers agree.
    groups = [{"params": parameters[:-1]}, {"params": parameters[-1:], "lr": 1e-2}]
    optimizer = (
        b.t.optim.SGD(groups, momentum=0.9, **options)
        if momentum
        else b.t.optim.AdamW(groups, **options)
    )

    def step() -> Any:
        optimizer.zero_grad()
        with precision():
            loss = b.F.cross_entropy(model(x).flatten(0, -2), labels)
        loss.backward()
        optimizer.step()
        return loss, parameters[checked].grad, parameters[-1]

    return step


def mlp(b: Bench) -> Step:
    nn = b.t.nn
    model = nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )
    return training(b, model, b.values(256, 784), b.indices(256, 10))


def normalised_convolution(b: Bench, inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    convolution = b.t.nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return b.t.nn.Sequential(convolution, b.t.nn.BatchNorm2d(outputs))


def cnn(b: Bench) -> Step:
    nn = b.t.nn
    layers = []
    for inputs, outputs in pairwise((3, 32, 64, 128)):
        layers += [normalised_convolution(b, inputs, outputs, 3), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    return training(b, model, b.values(64, 3, 32, 32), b.indices(64, 10), momentum=True)


def resnet18(b: Bench) -> Any:
    nn = b.t.nn

    class Block(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            self.first = normalised_convolution(b, inputs, outputs, 3, stride)
            self.second = normalised_convolution(b, outputs, outputs, 3)
            self.skip = (
                normalised_convolution(b, inputs, outputs, 1, 2) if stride > 1 else nn.Identity()
            )

        def forward(self, x: Any) -> Any:
            y = self.second(self.first(x).relu_())
            y += self.skip(x)
            return y.relu_()

    return nn.Sequential(
        normalised_convolution(b, 3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(Block(*sizes) for sizes in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512))),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )


def resnet18_inference(b: Bench) -> Step:
    model = initialised(b, resnet18(b)).eval()
    images = b.values(8, 3, 224, 224)
    b.mode = b.t.inference_mode
    return lambda: model(images)


def transformer(b: Bench, width: int, depth: int, vocabulary: int) -> Any:
    """Like GPT-2, with heads of 64 features."""
    nn = b.t.nn

    class Block(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.merge = nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                nn.Linear(4 * width, width),
            )

        def forward(self, x: Any, cache: Any) -> Any:
            batch, length, _ = x.shape
            q, k, v = self.project(x).view(batch, length, 3, -1, 64).permute(2, 0, 3, 1, 4).unbind()
            if cache is not None:
                cache[0, :, :, -length:] = k
                cache[1, :, :, -length:] = v
                k, v = cache.unbind()
            mixed = b.F.scaled_dot_product_attention(q, k, v, is_causal=length > 1)
            x = x + self.merge(mixed.transpose(1, 2).flatten(2))
            return x + self.mlp(x)

    class Transformer(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.positions = nn.Embedding(512, width)
            self.blocks = nn.ModuleList(Block() for _ in range(depth))
            self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

        def forward(self, tokens: Any, caches: Any = None) -> Any:
            """With caches, the tokens fill their last positions, and only the last has logits."""
            end = tokens.size(1) if caches is None else caches.size(4)
            places = b.t.arange(end - tokens.size(1), end, device=b.device)
            x = self.tokens(tokens) + self.positions(places)
            for i, block in enumerate(self.blocks):
                x = block(x, None if caches is None else caches[i])
            return self.head(x if caches is None else x[:, -1])

    return Transformer()


def transformer_training(b: Bench) -> Step:
    tokens, labels = b.indices(8 * 128, 4096).view(8, 128), b.indices(8 * 128, 4096)
    return training(b, transformer(b, 256, 4, 4096), tokens, labels)


def generation(count: int) -> Callable[[Bench], Step]:
    """The last `count` of 256 tokens."""

    def make(b: Bench) -> Step:
        model = initialised(b, transformer(b, 512, 6, 8192)).eval()
        tokens, caches = b.indices(count, 8192).view(1, count), b.values(6, 2, 1, 8, 256, 64)
        b.mode = b.t.inference_mode
        return lambda: model(tokens, caches)

    return make


STEPS = {
    "MLP, training": mlp,
    "CNN with batch norm, training": cnn,
    "transformer, training": transformer_training,
    "transformer, prefill": generation(256),
    "transformer, one token": generation(1),
    "ResNet-18, inference": resnet18_inference,
}
