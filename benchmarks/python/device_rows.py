"""What is timed on an accelerator."""

from collections.abc import Callable
from typing import Any

import compile_rows
import models
from rows import Bench, Row, Step

ROWS: list[Row] = []
BOTH = ("float32", "bfloat16")


def add(group: str, name: str, dtypes: tuple[str, ...], make: Callable[[Bench], Step]) -> None:
    ROWS.extend(Row(group, name, dtype, make) for dtype in dtypes)


def on_matrices(name: str, op: Callable[..., Any], dtypes: tuple[str, ...] = BOTH) -> None:
    def make(b: Bench) -> Step:
        x, y = b.values(b.few(16384), 4096), b.values(b.few(16384), 4096)
        return lambda: op(b, x, y)

    add("large", name, dtypes, make)


def with_backward(
    name: str, dtypes: tuple[str, ...], setup: Callable[[Bench], tuple[Step, list[Any]]]
) -> None:
    def forward(b: Bench) -> Step:
        return b.t.no_grad()(setup(b)[0])  # type: ignore[no-any-return]

    def backward(b: Bench) -> Step:
        step, inputs = setup(b)
        return b.backward(step(), *inputs)

    add("large", name, dtypes, forward)
    add("large", f"{name}, backward", dtypes, backward)


on_matrices("add", lambda b, x, y: x + y)
on_matrices("add a row", lambda b, x, y: x + y[0])
on_matrices("add a transpose", lambda b, x, y: x + y.view(4096, -1).t())
on_matrices("exp", lambda b, x, y: x.exp())
on_matrices("where", lambda b, x, y: b.t.where(x < y, x, y))
on_matrices("cast to bfloat16", lambda b, x, y: x.bfloat16(), ("float32",))
on_matrices("transposing copy", lambda b, x, y: x.t().contiguous())
on_matrices("sum of rows", lambda b, x, y: x.sum(1))
on_matrices("sum of columns", lambda b, x, y: x.sum(0))
on_matrices("maximum of all", lambda b, x, y: x.amax())
on_matrices("argmax", lambda b, x, y: x.argmax(1), ("float32",))
on_matrices("cumsum", lambda b, x, y: x.cumsum(1), ("float32",))
on_matrices("sort", lambda b, x, y: x.sort(dim=1, stable=True), ("float32",))
on_matrices("matmul", lambda b, x, y: x @ y.view(4096, -1)[:, :4096])
on_matrices("linear", lambda b, x, y: b.F.linear(x, y[:4096], y[0, : len(y)]), ("bfloat16",))
on_matrices("batched matmul", lambda b, x, y: x.view(-1, 512, 128) @ y.view(-1, 512, 128).mT)


def rowwise(op: Callable[..., Any], parameters: int = 0) -> Any:
    def setup(b: Bench) -> tuple[Step, list[Any]]:
        inputs = [b.values(b.few(16384), 4096, scale=3, grad=True)]
        inputs += [b.values(4096, grad=True) for _ in range(parameters)]
        return lambda: op(b, *inputs), inputs

    return setup


with_backward("GELU", BOTH, rowwise(lambda b, x: b.F.gelu(x)))
with_backward("softmax", BOTH, rowwise(lambda b, x: x.softmax(1)))
with_backward("layer norm", BOTH, rowwise(lambda b, x, *p: b.F.layer_norm(x, (4096,), *p), 2))


def cross_entropy(b: Bench) -> tuple[Step, list[Any]]:
    x, target = b.values(b.few(4096), 32768, scale=3, grad=True), b.indices(b.few(4096), 32768)
    return lambda: b.F.cross_entropy(x, target), [x]


def embedding(b: Bench) -> tuple[Step, list[Any]]:
    table, tokens = b.values(b.few(32768), 1024, grad=True), b.indices(b.few(65536), b.few(32768))
    return lambda: b.F.embedding(tokens, table), [table]


def images(b: Bench, *shape: int, scale: float = 1) -> Any:
    """Each dtype in the layout that its convolutions are fastest in."""
    layout = b.t.contiguous_format if b.dtype == b.t.float32 else b.t.channels_last
    return b.values(*shape, scale=scale).contiguous(memory_format=layout).requires_grad_()


def convolution(has_bias: bool) -> Any:
    def setup(b: Bench) -> tuple[Step, list[Any]]:
        x, weight = images(b, b.few(64), 128, 56, 56), images(b, 128, 128, 3, 3, scale=0.03)
        bias = b.values(128) if has_bias else None
        return lambda: b.F.conv2d(x, weight, bias, padding=1), [x, weight]

    return setup


def on_images(op: Callable[[Bench, Any], Any]) -> Any:
    def setup(b: Bench) -> tuple[Step, list[Any]]:
        x = images(b, b.few(64), 64, 112, 112)
        return lambda: op(b, x), [x]

    return setup


def attention(width: int, causal: bool) -> Any:
    def setup(b: Bench) -> tuple[Step, list[Any]]:
        qkv = [b.values(4, 16, b.few(2048), width, grad=True) for _ in range(3)]
        return lambda: b.F.scaled_dot_product_attention(*qkv, is_causal=causal), qkv

    return setup


with_backward("cross-entropy", ("float32",), cross_entropy)
with_backward("embedding", ("float32",), embedding)
with_backward("convolution 3x3", BOTH, convolution(has_bias=False))
add("large", "convolution 3x3 with a bias", BOTH, lambda b: convolution(has_bias=True)(b)[0])
with_backward("max pool", BOTH, on_images(lambda b, x: b.F.max_pool2d(x, 3, 2, 1)))
with_backward("average pool", BOTH, on_images(lambda b, x: b.F.avg_pool2d(x, 2)))
with_backward(
    "batch norm", BOTH, on_images(lambda b, x: b.F.batch_norm(x, None, None, training=True))
)
with_backward("attention, 64 wide, causal", BOTH, attention(64, causal=True))
with_backward("attention, 128 wide", ("bfloat16",), attention(128, causal=False))


def adam(b: Bench) -> Step:
    weight = b.values(b.few(16384), 4096, grad=True)
    weight.grad = b.values(*weight.shape)
    optimizer = b.t.optim.AdamW([weight], lr=0.1, fused=True)
    return lambda: (optimizer.step(), weight)[1]


def uniform(b: Bench) -> Step:
    return lambda: b.t.rand(b.few(16384), 4096, device=b.device)


add("large", "AdamW step", ("float32",), adam)
ROWS.append(Row("large", "rand", "float32", uniform, is_random=True))


def tiny(name: str, op: Callable[..., Any], grad: bool = False) -> None:
    def make(b: Bench) -> Step:
        x, y = b.values(4, 4, grad=grad), b.values(4, 4)
        return lambda: op(x, y)

    add("overhead", name, ("float32",), make)


tiny("add", lambda x, y: x + y)
tiny("add in place", lambda x, y: x.add_(y))
tiny("add with grad", lambda x, y: x + y, grad=True)
tiny("multiply by a number", lambda x, y: x * 2)
tiny("sum", lambda x, y: x.sum(1))
tiny("softmax", lambda x, y: x.softmax(1))
tiny("matmul", lambda x, y: x @ y)


def add_compiled(name: str, dtypes: tuple[str, ...]) -> None:
    chain, large = compile_rows.NAMED_CHAINS[name], (16384, 4096)
    add("compiled", name, dtypes, compile_rows.chain_step(chain, large))
    if name in compile_rows.WITH_BACKWARD:
        both_passes = compile_rows.chain_step(chain, large, compile_rows.forward_and_backward)
        add("compiled", f"{name} and its backward", ("float32",), both_passes)


add_compiled("GELU by tanh", BOTH)
add_compiled("layer norm", BOTH)
add_compiled("softmax", BOTH)
add_compiled("LSTM cell", ("float32",))
add_compiled("Adam step", ("float32",))


def gpt2_training(b: Bench) -> Step:
    count, vocabulary = b.few(16) * 512, 50304
    tokens, labels = b.indices(count, vocabulary).view(-1, 512), b.indices(count, vocabulary)
    return models.training(b, models.transformer(b, 768, b.few(12), vocabulary), tokens, labels)


def resnet18_training(b: Bench) -> Step:
    x, model = images(b, b.few(128), 3, 224, 224).detach(), models.resnet18(b)
    if b.dtype != b.t.float32:
        model.to(memory_format=b.t.channels_last)
    # Rounding flips ReLUs: PyTorch's own first gradient moves by 40% from float32 to bfloat16.
    return models.training(b, model, x, b.indices(len(x), 1000), momentum=True, checked=-2)


for title, make_step in models.STEPS.items():
    add("models", title, ("float32",), make_step)
add("models", "GPT-2, training on 16x512", BOTH, gpt2_training)
add("models", "ResNet-18, training on 128", BOTH, resnet18_training)
