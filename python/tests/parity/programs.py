"""Random programs of views, updates in place and backward, as lines of Python."""

import random

import torch

import tenon

from .checks import REFUSALS
from .comparison import MismatchError, compare, tolerances
from .transfer import to_tenon

_SHAPES = [(6,), (3, 4), (4, 4), (2, 3, 4), (2, 1, 3), ()]
_BOUNDS = tolerances()


class Machine:
    """Runs lines in one library. Its variables are v0, v1 and so on."""

    def __init__(self, backend=None):
        self.library = tenon if backend else torch
        self.backend = backend
        self.leaves = []
        self.names = {"no_grad": self.library.no_grad}
        for helper in (self.data, self.leaf, self.apart, self.backward, self.backward_twice):
            self.names[helper.__name__] = helper

    @property
    def variables(self):
        return {name: value for name, value in self.names.items() if name.startswith("v")}

    def run(self, line):
        """Returns the error, if the line is refused."""
        try:
            exec(line, self.names)
        except REFUSALS as error:
            return error
        # Until its grad_fn is read, PyTorch takes a view for a leaf after a write to its base.
        for variable in () if self.backend else self.variables.values():
            _ = variable.grad_fn
        return None

    def data(self, shape, seed):
        generator = torch.Generator().manual_seed(seed)
        values = torch.rand(shape, generator=generator, dtype=torch.float64) * 2 - 1
        return to_tenon(values, self.backend) if self.backend else values

    def leaf(self, shape, seed):
        self.leaves.append(self.data(shape, seed).requires_grad_())
        return self.leaves[-1]

    def apart(self, operand):
        """An operand that may overlap the output. Tenon acts as if it had been copied first."""
        return operand if self.backend else operand.clone()

    def backward(self, result, seed):
        result.backward(self.data(tuple(result.shape), seed), retain_graph=True)

    def backward_twice(self, result):
        grad = self.library.autograd.grad
        first = grad(result.sin().sum(), self.leaves, create_graph=True, allow_unused=True)
        sum((g.sin().sum() for g in first if g is not None), result.sum()).backward(
            retain_graph=True
        )


def _overlaps_itself(tensor):
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    offsets = torch.arange(size).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return offsets.unique().numel() < tensor.numel()


def _is_expanded(tensor):
    return any(n > 1 and step == 0 for n, step in zip(tensor.shape, tensor.stride(), strict=True))


class _Writer:
    """Chooses each line by what PyTorch has made of those before it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.machine = Machine()

    def pick(self, suits=lambda _: True):
        """A variable's name and value, more often a recent one, or two Nones."""
        found = [item for item in self.machine.variables.items() if suits(item[1])]
        weights = range(1, len(found) + 1)
        return self.random.choices(found, weights)[0] if found else (None, None)

    def seed(self):
        return self.random.randrange(100)

    def view(self):
        name, x = self.pick()
        choose, shape = self.random, tuple(x.shape)
        views = [".reshape(-1)", ".view(-1)", "[None]", ".squeeze()", "[...]", ".detach()"]
        if x.numel() <= 12:
            views.append(f".expand({(2, *shape)})")
        if shape:
            dim = choose.randrange(len(shape))
            start = choose.randrange(shape[dim])
            length = choose.randint(1, shape[dim] - start)
            before = ":, " * dim
            views += 2 * [f"[{before}{start}]", f"[{before}{start}::{choose.randint(1, 3)}]"]
            views += 2 * [f".narrow({dim}, {start}, {length})"]
            views.append(f".unfold({dim}, {length}, {choose.randint(1, 3)})")
        if len(shape) > 1:
            order = choose.sample(range(len(shape)), len(shape))
            views += 2 * [f".permute({order})", f".transpose({order[0]}, {order[1]})"]
            if min(shape[order[0]], shape[order[1]]) > 1:
                views.append(f".diagonal({choose.randint(-1, 1)}, {order[0]}, {order[1]})")
        if x.numel() > 3 and x.is_contiguous():
            views.append(f".as_strided((2, 2), ({choose.randint(1, 2)}, 1))")
        return name + choose.choice(views)

    def operand(self, x):
        """Something that broadcasts to the shape of `x`."""
        name, _ = self.pick(lambda y: y.shape == x.shape[max(x.dim() - y.dim(), 0) :])
        fresh = f"({tuple(x.shape)}, {self.seed()})"
        return self.random.choice([name, name, f"leaf{fresh}", f"data{fresh}"])

    def computation(self):
        name, x = self.pick()
        other = self.operand(x)
        ends = [".clone()", " * 2", ".sin()", ".tanh()", ".sum(0)", f" + {other}", f" * {other}"]
        return name + self.random.choice(ends)

    def update(self):
        # PyTorch notices that an output overlaps itself only if it has a stride of 0.
        name, x = self.pick(lambda x: _is_expanded(x) or not _overlaps_itself(x))
        other = self.operand(x)
        updates = [f".add_(apart({other}))", f".sub_(apart({other}), alpha=2)", ".mul_(0.5)"]
        if not _is_expanded(x):
            updates += [f".copy_(apart({other}))", f".mul_({other}.clone())", ".zero_()"]
            updates += [".tanh_()", ".neg_()", ".fill_(0.25)", f"[...] = apart({other})"]
            if x.dim() and len(x) > 1:
                updates += [f"[1:].add_(apart({name}[:-1]))", f"[0] = apart({name}[-1])"]
                updates += ["[[1, 0]] += 1", f"[:-1].copy_(apart({name}[1:]))"]
        line = name + self.random.choice(updates)
        is_of_leaf = x.requires_grad and (x if x._base is None else x._base).is_leaf
        if self.random.random() < (0.6 if is_of_leaf else 0.1):
            return f"with no_grad(): {line}"
        return line

    def differentiation(self):
        name, _ = self.pick(lambda x: x.requires_grad)
        return self.random.choice([f"backward({name}, {self.seed()})", f"backward_twice({name})"])

    def lines(self):
        for i, source in enumerate(["leaf{}", "leaf{} * 1", "data{}"]):
            yield f"v{i} = " + source.format((self.random.choice(_SHAPES), self.seed()))
        for i in range(3, self.random.randint(8, 24)):
            kinds = [self.view, self.computation, self.update, self.differentiation]
            kind = self.random.choices(kinds, [8, 3, 7, 1])[0]
            yield f"v{i} = {kind()}" if kind in kinds[:2] else kind()
        for _ in range(3):
            yield self.differentiation()


def generate(seed):
    writer = _Writer(seed)
    program = []
    for line in writer.lines():
        program.append(line)
        # What a failed backward leaves in the gradients is unspecified.
        if writer.machine.run(line) and line.startswith("backward"):
            break
    return program


def _state(machine):
    zeros_like = machine.library.zeros_like
    gradients = [zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in machine.leaves]
    flags = [variable.requires_grad for variable in machine.variables.values()]
    return {
        "variables": list(machine.variables.values()),
        "requires_grad": flags,
        "gradients": gradients,
    }


def disagreement(program, backend):
    """How Tenon first departs from PyTorch in values, gradients or errors, or None."""
    ours, theirs = Machine(backend), Machine()
    for line in program:
        try:
            errors = ours.run(line), theirs.run(line)
            if (errors[0] is None) != (errors[1] is None):
                raise MismatchError("only one refuses it", *errors)
            if errors[0] and line.startswith("backward"):
                break
            for (what, mine), other in zip(
                _state(ours).items(), _state(theirs).values(), strict=True
            ):
                compare(what, mine, other, _BOUNDS)
        except MismatchError as error:
            return f"after `{line}`: {error}"
    return None


def shrink(program, backend):
    """The program without the lines that its disagreement does not need."""
    for i in reversed(range(len(program))):
        shorter = program[:i] + program[i + 1 :]
        try:
            if disagreement(shorter, backend):
                program = shorter
        except NameError:
            continue
    return program
