"""Programs that run without the code that made them: on any backend, and from a file."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tenon import _C, _types
from tenon._errors import ExportError
from tenon._tensor import Tensor
from tenon.export import _dims, _nesting
from tenon.export._dims import Dim
from tenon.nn import Module

__all__ = ["Dim", "ExportError", "ExportedProgram", "TensorSignature", "export", "load", "save"]

type _Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class TensorSignature(NamedTuple):
    name: str
    dtype: _types.dtype
    shape: tuple[int | str, ...]
    """Numbers, or formulas such as "2*n + 1"."""


def _signatures(raw: list[tuple[str, _types.dtype, list[str]]]) -> list[TensorSignature]:
    return [
        TensorSignature(name, dtype, tuple(int(s) if s.isdigit() else s for s in shape))
        for name, dtype, shape in raw
    ]


class ExportedProgram:
    """What `export` and `load` give. Call it as the function was called at export."""

    def __init__(self, program: _C._Program) -> None:
        self._program = program
        self._nesting = _nesting.Nesting.parsed(
            program.nesting(), len(program.inputs()), len(program.outputs())
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._nesting.results_of(self._program.run(self._nesting.inputs_of(args, kwargs)))

    def module(self) -> "ExportedProgram":
        """Itself, for code that was written for PyTorch."""
        return self

    def to(self, device: _types.device | str | int) -> "ExportedProgram":
        """The program on that device. This one stays where it is."""
        return ExportedProgram(self._program.to(_types.device(device)))

    @property
    def device(self) -> _types.device:
        return self._program.device()

    @property
    def dims(self) -> list[Dim]:
        return [Dim(name, min=low, max=high) for name, low, high in self._program.dims()]

    @property
    def inputs(self) -> list[TensorSignature]:
        return _signatures(self._program.inputs())

    @property
    def outputs(self) -> list[TensorSignature]:
        return _signatures(self._program.outputs())

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Under each name that they had. Later calls see a change made in place."""
        return iter(self._program.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return iter(self._program.named_buffers())

    def __repr__(self) -> str:
        def listed(signatures: list[TensorSignature]) -> str:
            return ", ".join(
                f"{name}: {str(dtype).removeprefix('tenon.')}[{', '.join(map(str, shape))}]"
                for name, dtype, shape in signatures
            )

        return f"ExportedProgram(({listed(self.inputs)}) -> ({listed(self.outputs)}))"


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    """Of the first `count` positional arguments."""
    try:
        parameters = inspect.signature(
            function.forward if isinstance(function, Module) else function
        ).parameters.values()
    except ValueError:
        return [f"input_{i}" for i in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input_{i}" for i in range(count)]


@contextlib.contextmanager
def _keeping_state(owner: object) -> Iterator[None]:
    """Core sees a write to a tensor, but not `self.cache = new`, which no program would repeat."""
    modules = owner.named_modules() if isinstance(owner, Module) else ()
    before = [
        (f'{kind} "{prefix}{"." if prefix else ""}{name}"', table, name, tensor)
        for prefix, module in modules
        for kind, table in (("parameter", module._parameters), ("buffer", module._buffers))
        for name, tensor in table.items()
        if tensor is not None
    ]
    replaced = []
    try:
        yield
    finally:
        for what, table, name, tensor in before:
            if table.get(name) is not tensor:
                table[name] = tensor  # type: ignore[assignment]
                replaced.append(what)
    if replaced:
        raise ExportError(
            f"export: it replaces the {replaced[0]}, and a program changes nothing. Pass it in and "
            "return the new one, or call the module first if that only fills a cache."
        )


def export(
    mod: Callable[..., Any],
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> ExportedProgram:
    """Runs a module or a function without gradients on copies of the example arguments.

    `dynamic_shapes` has an entry for each argument, by name or in order, nested as that is. A
    tensor's is `{axis: Dim}`, or a sequence with a Dim or None for each axis. With any, the
    function runs at several sizes. Raises ExportError if no program can stand for it.
    """
    if not isinstance(args, tuple):
        raise TypeError(f"export: args must be a tuple of arguments, not {type(args).__name__}")
    keywords = dict(kwargs or {})
    names = _argument_names(mod, len(args))
    named = dict(zip(names, args, strict=True)) | keywords
    if len(named) != len(args) + len(keywords):
        raise TypeError("export: an argument is given both by position and by keyword")
    inputs = [leaf for name, value in named.items() for leaf in _nesting.tensors_in(value, name)]
    arguments = _nesting.outline_of((args, keywords), "an argument")
    outlines: list[_nesting.Outline] = []
    output_names: list[str] = []
    owner = getattr(mod, "__self__", mod)

    def flat(tensors: list[Tensor]) -> list[Tensor]:
        positional, by_keyword = _nesting.with_tensors((args, keywords), iter(tensors))
        shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors)
        try:
            with _keeping_state(owner):
                result = mod(*positional, **by_keyword)
        except Exception as error:
            if not outlines or isinstance(error, IndexError | ExportError):
                raise
            raise ExportError(
                f"export: it fails on inputs of the shapes {shapes}, which the range allows: "
                f"{error}"
            ) from error
        outputs = list(_nesting.tensors_in(result, "output"))
        outlines.append(_nesting.outline_of(result, "a result"))
        if repr(outlines[-1]) != repr(outlines[0]):
            raise ExportError(
                f"export: what it returns beside tensors depends on the size: {outlines[0]} for "
                f"the example, and {outlines[-1]} for the shapes {shapes}"
            )
        output_names[:] = [name for name, _ in outputs]
        return [tensor for _, tensor in outputs]

    state: list[list[tuple[str, Tensor]]] = [[], []]
    if isinstance(owner, Module):
        state[0] += owner.named_parameters(remove_duplicate=False)
        state[1] += owner.named_buffers(remove_duplicate=False)
    program = _C._export_program(
        flat,
        [tensor for _, tensor in inputs],
        [name for name, _ in inputs],
        _dims.dynamic_sizes(named, dynamic_shapes),
        *state,
    )
    nesting = _nesting.Nesting(arguments, outlines[0])
    return ExportedProgram(program.completed(output_names, nesting.text()))


def save(ep: ExportedProgram, f: _Path) -> None:
    """Afterwards, even after a crash, `f` is either the old file or the whole new one."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"save: needs an ExportedProgram, not {type(ep).__name__}")
    ep._program.save(os.fsencode(f))


def load(f: _Path, device: _types.DeviceLike = None) -> ExportedProgram:
    """Checks all of the file, and raises RuntimeError with the cause if it is damaged or newer."""
    program = _C._load_program(os.fsencode(f), _types.resolved(device))
    try:
        return ExportedProgram(program)
    except ValueError as error:
        raise RuntimeError(f"cannot load {os.fsdecode(f)}: {error}") from None
