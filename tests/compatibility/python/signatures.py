"""Signatures as plain text, and whether one takes every call that another did."""

import ast
import inspect
from inspect import Parameter, Signature
from types import FunctionType
from typing import Any

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Text(str):
    """A default, as it is written."""

    def __repr__(self) -> str:
        return str(self)


def _default(value: Any) -> Text:
    """1 and 1.0 are one default, and nothing holds an address."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if hasattr(type(value), "__members__"):  # an enum, be it Python's or pybind11's
        return Text(value.name)
    if callable(value):
        return Text(getattr(value, "__name__", ""))
    return Text(
        repr(value).removeprefix("tenon.").removeprefix("torch.").replace("<factory>", "...")
    )


def _written(node: ast.expr | None) -> object:
    if node is None:
        return Parameter.empty
    try:
        return Text("...") if ast.unparse(node) == "..." else _default(ast.literal_eval(node))
    except ValueError:
        return Text(ast.unparse(node))


def of_node(node: ast.arguments) -> Signature:
    named = [(x, Parameter.POSITIONAL_ONLY) for x in node.posonlyargs]
    named += [(x, Parameter.POSITIONAL_OR_KEYWORD) for x in node.args]
    defaults = [None] * (len(named) - len(node.defaults)) + node.defaults
    found = [(x, kind, default) for (x, kind), default in zip(named, defaults, strict=True)]
    if node.vararg:
        found.append((node.vararg, Parameter.VAR_POSITIONAL, None))
    for x, default in zip(node.kwonlyargs, node.kw_defaults, strict=True):
        found.append((x, Parameter.KEYWORD_ONLY, default))
    if node.kwarg:
        found.append((node.kwarg, Parameter.VAR_KEYWORD, None))
    return Signature([Parameter(x.arg, kind, default=_written(d)) for x, kind, d in found])


def parsed(text: str) -> Signature:
    """From such as "(input, dim=0)", which may be annotated."""
    definition: Any = ast.parse(f"def f{text}: ...").body[0]
    return of_node(definition.args)


def without_first(signature: Signature) -> Signature:
    first, *others = signature.parameters.values()
    return signature.replace(parameters=others) if first.kind in POSITIONAL else signature


def of_python(function: Any) -> Signature:
    return Signature(
        [
            Parameter(
                p.name, p.kind, default=p.empty if p.default is p.empty else _default(p.default)
            )
            for p in inspect.signature(function).parameters.values()
        ]
    )


def _documented(function: Any) -> list[tuple[str, str]]:
    """The parameters and the result of each overload. The extension's docstrings start so."""
    lines = function.__doc__.partition("\n\n")[0].splitlines()
    return [(head[head.index("(") :], end) for head, _, end in (x.partition(" -> ") for x in lines)]


def overloads_of(function: Any, is_method: bool = False) -> list[Signature]:
    """Without `self`, and without annotations."""
    if isinstance(inspect.unwrap(function), FunctionType):
        return [without_first(of_python(function)) if is_method else of_python(function)]
    found = [parsed(text) for text, _ in _documented(function)]
    return [without_first(x) if list(x.parameters)[:1] == ["self"] else x for x in found]


def result_fields_of(function: Any) -> list[str]:
    """Such as "(values, indices)", for each overload that returns a named tuple."""
    if isinstance(inspect.unwrap(function), FunctionType):
        return []
    return [result for _, result in _documented(function) if result.startswith("(")]


def takes_all_calls_of(new: Signature, old: Signature) -> bool:
    """Whether each call that `old` took binds to the same parameters, with the same defaults."""
    before, now = list(old.parameters.values()), list(new.parameters.values())
    places = [p for p in now if p.kind in POSITIONAL]
    kept = set()
    for place, p in enumerate(before):
        if p.kind in VARIADIC:
            is_moved = p.kind is p.VAR_POSITIONAL and len(places) != place
            if is_moved or all(q.kind is not p.kind for q in now):
                return False
            continue
        if p.kind is p.KEYWORD_ONLY:
            q = new.parameters.get(p.name)
        else:
            q = places[place] if place < len(places) else None
        if q is None or (p.default is not p.empty and q.default != p.default):
            return False
        takes_keyword = q.kind in (q.POSITIONAL_OR_KEYWORD, q.KEYWORD_ONLY)
        if p.kind is not p.POSITIONAL_ONLY and not (takes_keyword and q.name == p.name):
            return False
        kept.add(q.name)
    return all(q.name in kept or q.kind in VARIADIC or q.default is not q.empty for q in now)
