"""Works out what each public function looks like in Python, and the C++ call behind it."""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from declarations import DeclarationError, Function, Parameter
from forms import GENERATOR, OPTIONS

# Each C++ type's Kind in python/bindings/arguments.hpp, and its Python annotation.
_TYPES = {
    "const Tensor&": ("tensor", "Tensor"),
    "const Operand&": ("operand", "Tensor | builtins.complex"),
    "TensorList": ("tensors", "Sequence[Tensor]"),
    "Scalar": ("scalar", "builtins.complex"),
    "int64_t": ("integer", "int"),
    "uint64_t": ("bits", "int"),
    "double": ("real", "float"),
    "bool": ("boolean", "bool"),
    "IntArrayRef": ("integers", "int | Sequence[int]"),
    "std::span<const double>": ("reals", "float | Sequence[float]"),
    "DType": ("dtype", "_dtype"),
    "Device": ("device", "_device | str | int"),
    "MemoryFormat": ("memory_format", "_memory_format"),
    "std::string_view": ("text", "str"),
    "Layout": ("layout", "_layout"),
    GENERATOR: ("generator", "_Generator"),
}
_RESULTS = {
    "Tensor": "Tensor",
    "const Tensor&": "Tensor",
    "std::vector<Tensor>": "tuple[Tensor, ...]",
    "bool": "bool",
    "int64_t": "int",
    "uint64_t": "int",
    "double": "float",
    "Scalar": "float",
    "DType": "_dtype",
    "void": "None",
}
_DEFAULTS = {
    "{}": "None",
    "std::nullopt": "None",
    "true": "True",
    "false": "False",
    "MemoryFormat::Contiguous": "contiguous_format",
    "MemoryFormat::Preserve": "preserve_format",
}
_OPTION_PARAMETERS = (
    Parameter("std::optional<DType>", "dtype", "{}"),
    Parameter("std::optional<Device>", "device", "{}"),
    Parameter("bool", "requires_grad", "false"),
    Parameter("bool", "pin_memory", "false"),
    # There is only one, so nothing reads it.
    Parameter("std::optional<Layout>", "layout", "{}"),
)
_MAX_PARAMETERS = 20
# Where PyTorch's keywords are not the names of our C++ parameters.
_KEYWORDS = {
    "dot": {"other": "tensor"},
    "linalg_diagonal": {"input": "A"},
    "linalg_inv": {"input": "A"},
    "native_group_norm": {"n": "N", "c": "C", "hxw": "HxW"},
    "one_hot": {"tensor": "input"},
    "result_type": {"tensor1": "tensor", "tensor2": "other"},
    "split": {"input": "tensor"},
    "Tensor.split": {"split_size_or_sections": "split_size"},
    "unsafe_split": {"split_size_or_sections": "split_size"},
}

_ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "pow", "matmul")},
    **{f"bitwise_{name}": name for name in ("and", "or", "xor")},
    "div": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "bitwise_left_shift": "lshift",
    "bitwise_right_shift": "rshift",
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UNARY = {"neg": "neg", "abs": "abs", "bitwise_not": "invert"}


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    annotation: str
    default: str | None  # as Python would write it
    takes_none: bool


@dataclass(frozen=True)
class Overload:
    name: str
    role: str  # a Role in python/bindings/arguments.hpp
    arguments: tuple[Argument, ...]
    positional: int
    variadic: bool
    result: str
    result_names: tuple[str, ...]
    call: str  # a C++ statement over `Arguments& a`
    doc: str
    takes_sparse: bool = False


def _plain_type(parameter: Parameter) -> str:
    return re.sub(r"^std::optional<(.*)>$", r"\1", parameter.type)


def _argument(parameter: Parameter) -> Argument:
    plain = _plain_type(parameter)
    if plain not in _TYPES:
        raise DeclarationError(f"Python cannot pass a {parameter.type}")
    kind, annotation = _TYPES[plain]
    default = parameter.default
    takes_none = plain != parameter.type or default in ("{}", '""')
    takes_none = takes_none or (default is not None and kind == "memory_format")
    if default is not None:
        default = _DEFAULTS.get(default, default.replace("{", "(").replace("}", ")"))
    name = "input" if parameter.name == "self" else parameter.name
    name += "_" * keyword.iskeyword(name)
    return Argument(name, kind, annotation + " | None" * takes_none, default, takes_none)


def _reader(parameter: Parameter, slot: int) -> str:
    """The C++ expression for one argument."""
    plain, default = _plain_type(parameter), parameter.default
    if plain == OPTIONS:
        return f"a.options({slot})"
    if plain == "const Tensor&":
        return f"a.tensor({slot})"
    if plain == "const Operand&":
        given = f"a.operand({slot})"
        return given if default in (None, "{}") else f"a.has({slot}) ? {given} : Operand({default})"
    getter = "get" if plain == parameter.type else "optional"
    return f"a.{getter}<{plain}>({slot}{f', {default}' if default else ''})"


def _result(function: Function) -> str:
    if function.result.startswith("std::tuple<"):
        return f"tuple[{', '.join(['Tensor'] * function.result.count('Tensor'))}]"
    if function.result not in _RESULTS:
        raise DeclarationError(f"Python cannot take a {function.result}")
    return _RESULTS[function.result]


def _can_deliver(function: Function) -> bool:
    """Without an `_out` form, `out=` takes a copy of the result."""
    if function.result.startswith("std::tuple<"):
        return all(parameter.type != OPTIONS for parameter in function.parameters)
    return function.result in ("Tensor", "std::vector<Tensor>") and "view" not in function.flags


def _overload(function: Function, role: str, in_place: bool = False) -> Overload:
    arguments: list[Argument] = []
    readers = []
    positional = None
    for parameter in function.parameters:
        readers.append(_reader(parameter, len(arguments)))
        if parameter.type == OPTIONS:
            positional = len(arguments) if positional is None else positional
            arguments += map(_argument, _OPTION_PARAMETERS)
        else:
            arguments.append(_argument(parameter))
        if parameter.type == "TensorList" and "variadic" in function.flags:
            positional = len(arguments)
    positional = len(arguments) if positional is None else positional
    kinds = [argument.kind for argument in arguments[:positional]]
    if kinds == ["tensor", "integers", "memory_format"]:
        kinds, positional = kinds[:2], 2
    variadic = kinds in (["integers"], ["tensor", "integers"]) or (
        "variadic" in function.flags and kinds[-1:] == ["tensors"]
    )

    name = function.name + "_" * in_place
    if role == "function":
        call = f"tenon::{name}({', '.join(readers)})"
    else:
        arguments[0] = Argument("self", "tensor", "Tensor", None, False)
        call = f"a.tensor(0).{name}({', '.join(readers[1:])})"
    call = f"{call};" if function.result == "void" else f"a.give({call});"
    is_factory = any(parameter.type == OPTIONS for parameter in function.parameters)
    if is_factory:
        call += f" a.pin_if({[argument.name for argument in arguments].index('pin_memory')});"
    has_plain_out = "out" in function.flags and function.result == "Tensor" and not is_factory
    if role == "function" and has_plain_out:
        out = len(arguments)
        arguments.append(_argument(Parameter("const Tensor&", "out", "{}")))
        written = f"tenon::{name}_out({', '.join([f'a.tensor({out})', *readers])})"
        call = f"if (a.has({out})) {{ a.give({written}); }} else {{ {call} }}"
    elif role == "function" and _can_deliver(function):
        out = len(arguments)
        is_tuple = function.result != "Tensor"
        kind = "TensorList" if is_tuple else "const Tensor&"
        arguments.append(_argument(Parameter(kind, "out", "{}")))
        call = re.sub(r"a\.options\((\d+)\)", rf"a.options(\1, a.tensor({out}))", call)
        call += f' a.deliver("{name}", {out});'
    if "random" in function.flags:
        call = f"const detail::DrawingFrom chosen(a.generator({len(arguments)})); {call}"
        arguments.append(_argument(Parameter(GENERATOR, "generator", "{}")))
    if len(arguments) > _MAX_PARAMETERS:
        raise DeclarationError(f"Python takes at most {_MAX_PARAMETERS} parameters")

    doc = f"{function.name}, in place." if in_place else "\n".join(function.doc)
    names = tuple(filter(None, function.settings.get("returns", "").split(",")))
    result = _result(function)
    return Overload(name, role, tuple(arguments), positional, variadic, result, names, call, doc)


def _operators(function: Function) -> Iterator[Overload]:
    def operator(name: str, count: int, call: str) -> Overload:
        arguments = [Argument("self", "tensor", "Tensor", None, False)]
        arguments += [replace(_argument(p), name="other") for p in function.parameters[1:count]]
        role = "binary_operator" if count == 2 else "method"
        statement = f"a.give({call});"
        return Overload(
            f"__{name}__", role, tuple(arguments), count, False, "Tensor", (), statement, ""
        )

    name = function.name
    required = [p for p in function.parameters if p.default is None]
    if name in _UNARY:
        yield operator(_UNARY[name], 1, f"a.tensor(0).{name}()")
    if len(required) != 2 or (name not in _ARITHMETIC and name not in _COMPARISONS):
        return
    left, right = required
    symbol = _ARITHMETIC.get(name, name)
    yield operator(symbol, 2, f"tenon::{name}({_reader(left, 0)}, {_reader(right, 1)})")
    if name in _ARITHMETIC and left.type == right.type:
        yield operator(f"r{symbol}", 2, f"tenon::{name}({_reader(left, 1)}, {_reader(right, 0)})")
    if name in _ARITHMETIC and "in_place" in function.flags:
        yield operator(f"i{symbol}", 2, f"a.tensor(0).{name}_({_reader(right, 1)})")


def _own_overloads(function: Function) -> Iterator[Overload]:
    if "method_only" not in function.flags:
        yield _overload(function, "function")
    if function.flags & {"method", "method_only"}:
        yield _overload(function, "method")
    if "in_place" in function.flags:
        yield _overload(function, "method", in_place=True)


def _with_keywords(overload: Overload) -> Overload:
    names = _KEYWORDS.get(overload.name, {})
    if overload.role != "function":
        names = _KEYWORDS.get(f"Tensor.{overload.name}", names)
    renamed = (replace(a, name=names.get(a.name, a.name)) for a in overload.arguments)
    return replace(overload, arguments=tuple(renamed))


def overloads_of(function: Function) -> list[Overload]:
    try:
        own = list(_own_overloads(function))
    except DeclarationError as error:
        raise DeclarationError(f"{function.source}: {function.name}: {error}") from None
    aliases = [
        replace(
            overload,
            name=alias + overload.name.removeprefix(function.name),
            doc=f"The same as {overload.name}.",
        )
        for alias in filter(None, function.settings.get("alias", "").split(","))
        for overload in own
    ]
    overloads = [*map(_with_keywords, own + aliases), *_operators(function)]
    return [replace(overload, takes_sparse="sparse" in function.flags) for overload in overloads]
