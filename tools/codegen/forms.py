"""Writes each public function's forms: plain, method, in place and `_out`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from declarations import DeclarationError, Function, Parameter
from records import boxed_call

OPTIONS = "const TensorOptions&"
GENERATOR = "const Generator&"
_OUT = Parameter("const Tensor&", "out", None)


@dataclass(frozen=True)
class Form:
    name: str
    result: str
    parameters: tuple[Parameter, ...]
    body: str | None  # None if the definition is this very function
    is_method: bool = False
    is_public: bool = True
    doc: tuple[str, ...] = ()

    def declaration(self) -> str:
        parameters = ", ".join(
            f"{p.type} {p.name}" + (f" = {p.default}" if p.default else "") for p in self.parameters
        )
        doc = "".join(f"/// {line}".rstrip() + "\n" for line in self.doc)
        return f"{doc}{self.result} {self.name}({parameters}){' const' * self.is_method};\n"

    def definition(self) -> str:
        parameters = ", ".join(f"{p.type} {p.name}" for p in self.parameters)
        name = f"Tensor::{self.name}" if self.is_method else self.name
        return (
            f"{self.result} {name}({parameters}){' const' * self.is_method} {{\n  {self.body}\n}}\n"
        )


def _new_result(function: Function, arguments: list[str]) -> str:
    """The statements that return the function's result as a new tensor."""
    arguments_and_out = [*arguments, "Out{}"] if function.takes_out else arguments
    body = f"return tenon::{function.name}({', '.join(arguments_and_out)});"
    if "autocast" in function.settings or "per_sample" in function.flags:
        boxed = boxed_call(function, arguments)
        return f"if (is_on(kModeLayers)) {{\n    return {boxed};\n  }}\n  {body}"
    return body


def _kept_from(target: str, function: Function, arguments: list[str]) -> list[str]:
    tensor_types = ("const Tensor&", "const Operand&")
    return [
        f"kept_from({target}, {argument})" if parameter.type in tensor_types else argument
        for parameter, argument in zip(function.parameters, arguments, strict=True)
    ]


def _written(function: Function, arguments: list[str], target: str, in_place: bool) -> str:
    """The statements that write the function's result to `target`, and return that."""
    out = f"in_place({target})" if in_place else f"into({target})"
    if function.takes_out:
        return f"tenon::{function.name}({', '.join([*arguments, out])});\n  return {target};"
    kept = _kept_from(target, function, arguments)
    return (
        "const WithoutLayers as_given(kAutocastLayer);\n"
        f'  deliver("{function.name}", tenon::{function.name}({", ".join(kept)}), {out});\n'
        f"  return {target};"
    )


def _out_form(function: Function) -> Form:
    name, parameters = f"{function.name}_out", function.parameters
    if not function.result.startswith("std::tuple<"):
        # A factory takes its dtype and device from the output.
        arguments = ["out.options()" if p.type == OPTIONS else p.name for p in parameters]
        given = tuple(p for p in parameters if p.type != OPTIONS)
        body = _written(function, arguments, "out", in_place=False)
        return Form(name, "const Tensor&", (_OUT, *given), body)

    if "returns" not in function.settings:
        raise DeclarationError(f"{function.source}: {name} needs `returns=` to name its outputs")
    targets = function.settings["returns"].split(",")
    arguments = [p.name for p in parameters]
    for target in targets:
        arguments = _kept_from(target, function, arguments)
    call = f"tenon::{function.name}({', '.join(arguments + ['Out{}'] * function.takes_out)})"
    results = ", ".join(f"std::get<{i}>(results)" for i in range(len(targets)))
    outputs = f"{{{', '.join(targets)}}}"
    body = (
        "const WithoutLayers as_given(kAutocastLayer);\n"
        f"  const auto results = {call};\n"
        f'  deliver_all("{function.name}", {{{results}}}, {outputs});\n'
        f"  return {outputs};"
    )
    return Form(
        name, function.result, (*(replace(_OUT, name=t) for t in targets), *parameters), body
    )


def _with_generator(form: Form) -> Form:
    """As in libtorch, the generator goes before the options, or else last."""
    types = [p.type for p in form.parameters]
    position = types.index(OPTIONS) if OPTIONS in types else len(types)
    before = (replace(p, default=None) for p in form.parameters[:position])
    parameters = (*before, Parameter(GENERATOR, "generator", None), *form.parameters[position:])
    target = form.name if form.is_method else f"tenon::{form.name}"
    body = (
        "const DrawingFrom chosen(&generator);\n"
        f"  return {target}({', '.join(p.name for p in form.parameters)});"
    )
    return replace(form, parameters=parameters, body=body, doc=())


def forms_of(function: Function) -> Iterator[Form]:
    own = list(_own_forms(function))
    if "random" in function.flags:
        own += [_with_generator(form) for form in own if form.is_public]
    yield from own
    for alias in filter(None, function.settings.get("alias", "").split(",")):
        for form in own:
            if form.is_public:
                target = form.name if form.is_method else f"tenon::{form.name}"
                body = f"return {target}({', '.join(p.name for p in form.parameters)});"
                name = alias + form.name.removeprefix(function.name)
                yield replace(form, name=name, body=body, doc=(f"The same as {form.name}.",))


def _own_forms(function: Function) -> Iterator[Form]:
    flags, parameters = function.flags, function.parameters
    names = [p.name for p in parameters]
    is_free = not flags & {"method_only", "internal"}
    plain = Form(function.name, function.result, parameters, None, doc=function.doc)
    if function.takes_out:
        with_out = (*(replace(p, default=None) for p in parameters), Parameter("Out", "out", None))
        yield replace(plain, parameters=with_out, is_public=False, doc=())
        yield replace(plain, body=_new_result(function, names), is_public=is_free)
    else:
        yield replace(plain, is_public=is_free)
    if "out" in flags:
        yield _out_form(function)

    with_this = ["*this", *names[1:]]
    if flags & {"method", "method_only"}:
        body = _new_result(function, with_this)
        yield replace(plain, parameters=parameters[1:], body=body, is_method=True)
    if "in_place" in flags:
        body = _written(function, with_this, "*this", in_place=True)
        yield Form(f"{function.name}_", "const Tensor&", parameters[1:], body, is_method=True)
