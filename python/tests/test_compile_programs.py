"""Seeded random programs give the same results, writes and gradients compiled as eagerly."""

import os
import random

import pytest
from compiling import assert_same

import tenon
from tenon.compiler import explain

SHAPES = [(4, 4), (4, 4), (4,), (4, 1), (1, 4), (2, 4, 4), (3, 1, 4), ()]
DTYPES = [tenon.float32, tenon.float32, tenon.float64, tenon.int64, tenon.int32, tenon.bool]
# Each is continuous in its floats, or compares inputs, so that a last bit cannot change much.
EXPRESSIONS = """
    {a} + {b}; {a} - {b} * 0.5; {a} * {b}; {a} / (1 + {b} * {b}); -{a}; {a}.abs(); {a}.tanh()
    {a}.sigmoid(); {a}.sin(); {a}.clamp(-1, 1).exp(); ({a} * {a} + 1).sqrt(); {a}.relu(); {a} ** 2
    tenon.maximum({a}, {b}); tenon.where({x} > {y}, {a}, {b}); {a}.masked_fill({x} > 0, 2)
    {a}.double(); {a}.float(); {x}.long(); {x}.int() // 2; {x}.long() % 3; {x}.bfloat16().float()
    {a}.transpose(0, -1); {a}[1:]; {a}[..., ::2]; {a}[0]; {a}[None]; {a}.flip(-1); {a}.flatten()
    {a}.expand(2, *{a}.shape); {a}.reshape(-1, 2); {a}.contiguous(); {a}.clone(); {a}.detach()
    {a}.diagonal(); tenon.cat([{a}, {b}], -1); tenon.stack([{a}, {b}]); {a}.chunk(2, -1)[1]
    {a}.sum(); {a}.sum({d}); {a}.mean({d}, keepdim=True); {a}.amax({d}); {a}.cumsum({d})
    {a}.softmax({d}); {a}.logsumexp({d}); {a}.var({d}, correction=0); {x}.argmax({d})
    {a} @ {b} / 8; {a}.mT @ {a} / 8; {a}[tenon.tensor([1, 0, 1])]; {a} * tenon.rand({a}.shape)
    tenon.zeros_like({a}); tenon.arange({a}.size(-1)) + {a}; {x} <= {y}
    tenon.nn.functional.gelu({a})
"""
WRITES = """
    {a}.add_({b}); {a}.mul_(0.5); {a}.copy_({b}); {a}[0] = {b}; {a}[..., 1:] = 2; {a}.zero_()
    {a}.tanh_(); {a}[1:].add_({a}[:-1]); {a} += 1; tenon.add({a}, {b}, out={a})
"""


def forms(text):
    return [form.strip() for line in text.strip().splitlines() for form in line.split(";")]


class Program:
    def __init__(self, seed):
        self.choose = random.Random(seed)
        self.has_gradients = seed % 2 == 1
        self.kinds = [
            (self.choose.choice(SHAPES), self.choose.choice(DTYPES), self.choose.random() < 0.3)
            for _ in range(3)
        ]
        self.kinds[0] = ((4, 4), tenon.float32, False)
        # The longer ones fill whole vectors, and leave a tail.
        self.length = self.choose.choice([4, 4, 18, 35])
        self.overlaps = not self.has_gradients and self.choose.random() < 0.3
        self.lines, self.names = [], ["v0", "v1", "v2"]
        while len(self.lines) < 12:
            self._try_line()

    def inputs(self, seed):
        tenon.manual_seed(seed)
        made = []
        for shape, dtype, is_transposed in self.kinds:
            values = (tenon.randn([self.length if n == 4 else n for n in shape]) * 2).to(dtype)
            if is_transposed and len(shape) > 1:
                values = values.mT.contiguous().mT
            made.append(values.requires_grad_(self.has_gradients and dtype.is_floating_point))
        return [*made[:2], made[0].T[1]] if self.overlaps else made

    def _try_line(self):
        pick, is_write = self.choose.choice, self.choose.random() < 0.2
        operands = {"a": pick(self.names[-3:]), "b": pick(self.names), "d": pick([0, -1])}
        form = pick(forms(WRITES if is_write else EXPRESSIONS))
        # p0 and p1 are inputs that nothing writes.
        line = form.format(**operands, x=pick(["p0", "p1"]), y=pick(["p0", "p1"]))
        before = self.lines, self.names
        if not is_write:
            self.names = [*self.names, f"v{len(self.names)}"]
        self.lines = [*self.lines, line if is_write else f"{self.names[-1]} = {line}"]
        try:
            self.run(self.function(), 0)
            tenon.accelerator.synchronize()
        except (RuntimeError, IndexError, TypeError, ValueError):
            self.lines, self.names = before

    def source(self):
        # A view that requires grad cannot be a graph's result.
        ending = ".clone()" if self.has_gradients else ""
        results = ", ".join(name + ending for name in self.names[-4:])
        body = ["p0, p1 = v0.detach().clone(), v1.detach().clone()", *self.lines]
        return "\n    ".join(["def program(v0, v1, v2):", *body, f"return [{results}]"])

    def function(self):
        names = {"tenon": tenon}
        exec(self.source(), names)
        return names["program"]

    def run(self, function, seed):
        inputs = self.inputs(seed)
        results = function(*inputs)
        terms = [(y * tenon.rand(y.shape)).sum() for y in results if y.requires_grad]
        if terms:
            sum(terms).backward()
        gradients = [tenon.zeros_like(x) if x.grad is None else x.grad for x in inputs]
        return results, inputs, gradients


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_TEST_PROGRAMS", "30"))))
def test_a_random_program_agrees_with_eager(seed):
    program = Program(seed)
    print(program.kinds, program.source(), sep="\n")
    function = program.function()
    compiled = tenon.compile(function, fullgraph=True)
    for values in range(3):
        assert_same(program.run(compiled, values), program.run(function, values), 1e-4)
    assert explain(compiled).graph_calls == 2
