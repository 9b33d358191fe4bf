"""Writes the Op record through which conformance and the layers see a composite."""

import json
import re
import zlib

from declarations import DeclarationError, Function, Parameter

_TENSOR_TYPES = {"const Tensor&", "const Operand&"}
_INPUT_TYPES = _TENSOR_TYPES | {"TensorList"}
_ATTR_TYPES = {
    "int64_t": "int",
    "IntArrayRef": "ints",
    "bool": "bool",
    "double": "float",
    "Scalar": "scalar",
    "DType": "dtype",
    "std::string_view": "text",
}


def has_record(function: Function) -> bool:
    return bool(function.samples) or "autocast" in function.settings


def _record_name(function: Function) -> str:
    """Overloads differ in their parameters' types."""
    types = ",".join(p.type for p in function.parameters)
    return f"{function.name}_{zlib.crc32(types.encode()):08x}"


def _attr_type(function: Function, parameter: Parameter) -> str:
    plain = re.sub(r"std::optional<(.*)>", r"\1", parameter.type)
    if plain not in _ATTR_TYPES:
        raise DeclarationError(
            f"{function.source}: {function.name} has samples or an autocast class, "
            f"so it cannot take a {parameter.type}"
        )
    return _ATTR_TYPES[plain]


def boxed_call(function: Function, arguments: list[str]) -> str:
    """The expression that sends a call through the layers, as its record."""
    pairs = list(zip(function.parameters, arguments, strict=True))
    inputs = ", ".join(argument for p, argument in pairs if p.type in _TENSOR_TYPES)
    attrs = ", ".join(f"Attr({argument})" for p, argument in pairs if p.type not in _INPUT_TYPES)
    inputs = f"{{{inputs}}}"
    for p, argument in pairs:
        if p.type == "TensorList":
            inputs = f"with_list({inputs}, {argument})"
    return f"call({_record_name(function)}, {inputs}, {{{attrs}}})"


def record(function: Function) -> str:
    if "vector" in function.result:
        raise DeclarationError(
            f"{function.source}: {function.name} has samples or an autocast class, "
            "so it cannot return a list"
        )
    inputs: list[str] = []
    attrs: list[str] = []
    arguments = []
    for p in function.parameters:
        if p.type in _TENSOR_TYPES:
            arguments.append(f"call.in({len(inputs)})")
            inputs.append(p.name + "?" * (p.default is not None))
        elif p.type == "TensorList":
            single = sum(other.type in _TENSOR_TYPES for other in function.parameters)
            arguments.append(f"inputs_from(call, {single})")
        else:
            default = f", {p.default}" if p.default else ""
            arguments.append(f"unbox<{p.type}>(call.attrs[{len(attrs)}]{default})")
            attrs.append(f"{p.name}: {_attr_type(function, p)}")
    # A list takes all the inputs that remain, so it comes last wherever the function has it.
    inputs += [f"{p.name}..." for p in function.parameters if p.type == "TensorList"]
    outputs = ", ".join(["out", "indices", "third"][: function.result.count("Tensor")])
    parameters = "; ".join([", ".join(inputs), ", ".join(attrs)]).removesuffix("; ")
    settings = function.settings
    arguments += ["Out{}"] * function.takes_out
    return f"""const Op {_record_name(function)}({{
    .signature = "{function.name}({parameters}) -> {outputs}",
    .doc = {json.dumps(" ".join(function.doc))},
    .family = Family::{settings.get("family", "other")},
    .accuracy = Accuracy::{settings.get("accuracy", "exact")},
    .autocast = AutocastClass::{settings.get("autocast", "none")},
    .sized_by = "{settings.get("sized_by", "")}",
    .decompose = [](const Call& call) -> Results {{
      return tenon::{function.name}({", ".join(arguments)});
    }},
    .samples = {json.dumps(chr(10).join(function.samples))},
}});
"""
