"""Per-sample gradients, in the two ways that both libraries have."""

import importlib
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from models import initialised
from rows import Bench, Row, Step

type Problem = tuple[Any, Any, Any]


def mlp(b: Bench) -> Problem:
    nn = b.t.nn
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    return initialised(b, model), b.values(64, 784), b.indices(64, 10)


def cnn(b: Bench) -> Problem:
    nn = b.t.nn
    layers = []
    for inputs, outputs in pairwise((3, 32, 64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    return initialised(b, model), b.values(64, 3, 32, 32), b.indices(64, 10)


def by_layers(b: Bench, model: Any, x: Any, labels: Any) -> Step:
    home = "torch.nn.utils._per_sample_grad" if b.t.__name__ == "torch" else "tenon.nn.utils"
    call = importlib.import_module(home).call_for_per_sample_grads(model, batch_size=len(x))
    parameters = list(model.parameters())

    def step() -> Any:
        for parameter in parameters:
            parameter.grad_sample = None
        b.F.cross_entropy(call(x), labels, reduction="sum").backward()
        return tuple(parameter.grad_sample for parameter in parameters)

    return step


def by_vmap(b: Bench, model: Any, x: Any, labels: Any) -> Step:
    func = b.t.func
    parameters = {name: value.detach() for name, value in model.named_parameters()}

    def loss(values: dict[str, Any], example: Any, label: Any) -> Any:
        return b.F.cross_entropy(func.functional_call(model, values, example[None]), label[None])

    gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))
    return lambda: tuple(gradients(parameters, x, labels).values())


def row(name: str, problem: Callable[[Bench], Problem], way: str, step: Callable[..., Step]) -> Row:
    return Row(name, way, "float32", lambda b: step(b, *problem(b)))


ROWS = [
    row(name, problem, way, step)
    for name, problem in (("MLP", mlp), ("CNN", cnn))
    for way, step in (("call_for_per_sample_grads", by_layers), ("vmap of grad", by_vmap))
]
