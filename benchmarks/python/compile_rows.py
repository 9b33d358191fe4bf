"""Chains of small ops, as a researcher writes them: compiled in ROWS, and eager in EAGER_ROWS."""

import random
from collections.abc import Callable
from typing import Any

from rows import Bench, Row, Step

type Chain = tuple[Callable[..., Any], list[Any]]
type Prepare = Callable[[Bench, Callable[..., Any]], Callable[..., Any]]

# With its result, the first fits the first level of cache, the second the third, and the last none.
SHAPES = ((16, 256), (500, 1000), (4096, 2048))
CHAINS, OTHERS, NEW_GRAPH = "chains", "others", "new graph"


def tanh_gelu(x: Any) -> Any:
    return 0.5 * x * (1 + (0.7978845608028654 * (x + 0.044715 * x**3)).tanh())


def normalized(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred * centred).mean(-1, keepdim=True)
    return centred * (variance + 1e-5).rsqrt() * weight + bias


def next_state(gates: Any, cell: Any) -> tuple[Any, Any]:
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


def gelu_tanh(b: Bench, rows: int, columns: int) -> Chain:
    return tanh_gelu, [b.values(rows, columns, scale=3)]


def gelu_erf(b: Bench, rows: int, columns: int) -> Chain:
    def chain(x: Any) -> Any:
        return 0.5 * x * (1 + (x * 0.7071067811865476).erf())

    return chain, [b.values(rows, columns, scale=3)]


def layer_norm(b: Bench, rows: int, columns: int) -> Chain:
    return normalized, [b.values(rows, columns), b.values(columns), b.values(columns)]


def rms_norm(b: Bench, rows: int, columns: int) -> Chain:
    def chain(x: Any, weight: Any) -> Any:
        return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * weight

    return chain, [b.values(rows, columns), b.values(columns)]


def softmax(b: Bench, rows: int, columns: int) -> Chain:
    def chain(x: Any) -> Any:
        powers = (x - x.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True)

    return chain, [b.values(rows, columns, scale=8)]


def lstm_cell(b: Bench, rows: int, columns: int) -> Chain:
    """All that follows the two products, whose shape is given."""

    def chain(of_input: Any, of_state: Any, bias: Any, cell: Any) -> Any:
        return next_state(of_input + of_state + bias, cell)

    products = [b.values(rows, columns, scale=2) for _ in range(2)]
    return chain, [*products, b.values(columns), b.values(rows, columns // 4)]


def whole_lstm_cell(b: Bench, rows: int, columns: int) -> Chain:
    def chain(x: Any, state: Any, cell: Any, for_input: Any, for_state: Any, bias: Any) -> Any:
        return next_state(x @ for_input + state @ for_state + bias, cell)

    width = columns // 4
    weights = [b.values(width, columns, scale=width**-0.5) for _ in range(2)]
    return chain, [*(b.values(rows, width) for _ in range(3)), *weights, b.values(columns)]


def adam_step(b: Bench, rows: int, columns: int) -> Chain:
    def chain(parameter: Any, grad: Any, mean: Any, square: Any, count: Any) -> None:
        count.add_(1)
        mean.mul_(0.9).add_(grad, alpha=0.1)
        square.mul_(0.999).addcmul_(grad, grad, value=0.001)
        denominator = (square / (1 - 0.999**count)).sqrt_().add_(1e-8)
        parameter.addcdiv_(mean * (-1e-3 / (1 - 0.9**count)), denominator)

    # Parameters of the size of a step, so that the check of the results sees a wrong one.
    operands = [b.values(rows, columns, scale=scale) for scale in (1e-3, 1)]
    states = [b.t.zeros(shape, device=b.device) for shape in ((rows, columns),) * 2 + ((),)]
    return chain, [*operands, *states]


NAMED_CHAINS = {
    "GELU by tanh": gelu_tanh,
    "GELU by erf": gelu_erf,
    "layer norm": layer_norm,
    "RMS norm": rms_norm,
    "softmax": softmax,
    "LSTM cell": lstm_cell,
    "Adam step": adam_step,
}
WITH_BACKWARD = ("GELU by tanh", "layer norm", "softmax", "LSTM cell")


def compiled(b: Bench, function: Callable[..., Any]) -> Callable[..., Any]:
    if b.t.__name__ == "torch":
        b.t.compiler.reset()  # Or each call would first try the guards of the other shapes.
        return b.t.compile(function, fullgraph=True, dynamic=False)  # type: ignore[no-any-return]
    return b.t.compile(function, fullgraph=True)  # type: ignore[no-any-return]


def forward(b: Bench, function: Callable[..., Any], operands: list[Any]) -> Step:
    written = tuple(operands)
    return lambda: written if (result := function(*operands)) is None else result


def forward_and_backward(b: Bench, function: Callable[..., Any], operands: list[Any]) -> Step:
    inputs = [operand.requires_grad_() for operand in operands]
    results = function(*inputs)
    grads = [b.values(*r.shape) for r in (results if isinstance(results, tuple) else [results])]
    return lambda: tuple(b.t.autograd.grad(function(*inputs), inputs, grads))


def chain_step(
    chain: Callable[[Bench, int, int], Chain],
    shape: tuple[int, int],
    passes: Callable[..., Step] = forward,
    prepare: Prepare = compiled,
) -> Callable[[Bench], Step]:
    def make(b: Bench) -> Step:
        function, operands = chain(b, b.few(shape[0]), shape[1])
        step = passes(b, prepare(b, function), operands)
        step()  # Tenon's first call is eager, and it is the next that must be checked.
        return step

    return make


def rows_for(prepare: Prepare) -> list[Row]:
    def row(
        group: str,
        name: str,
        chain: Callable[[Bench, int, int], Chain],
        shape: tuple[int, int],
        passes: Callable[..., Step] = forward,
    ) -> Row:
        make = chain_step(chain, shape, passes, prepare)
        return Row(group, f"{name}, {shape[0]}x{shape[1]}", "float32", make)

    return [
        *(row(CHAINS, *named, shape) for named in NAMED_CHAINS.items() for shape in SHAPES),
        *(
            row(OTHERS, f"{n} and its backward", NAMED_CHAINS[n], SHAPES[1], forward_and_backward)
            for n in WITH_BACKWARD
        ),
        row(OTHERS, "LSTM cell with its products", whole_lstm_cell, (64, 1024)),
        Row(NEW_GRAPH, NEW_GRAPH, "float32", new_graph),
    ]


def new_graph(b: Bench) -> Step:
    """Compiles a function that no cache can have seen, and runs the result."""
    operands = layer_norm(b, *SHAPES[0])[1]
    factor = random.SystemRandom().uniform(1, 2)

    def chain(x: Any, weight: Any, bias: Any) -> Any:
        return tanh_gelu(normalized(x, weight, bias)) * factor

    def step() -> Any:
        function = compiled(b, chain)
        return function(*operands), function(*operands)

    return step


ROWS = rows_for(compiled)
EAGER_ROWS = rows_for(lambda _, function: function)
