"""Reads the public functions that the sources under core/ define.

A function is public if its comment has an `@op` line:

    /// What it computes.
    /// @op method in_place out
    /// @sample * * alpha=2
    Tensor add(const Operand& self, const Operand& other, Scalar alpha /*= 1*/, Out out) {

CONTRIBUTING.md explains the words.
"""

import re
from dataclasses import dataclass
from pathlib import Path

FLAGS = {
    "method",
    "method_only",
    "in_place",
    "out",
    "functional",
    "internal",
    "view",
    "variadic",
    "random",
    "per_sample",
    "sparse",
}
SETTINGS = {"autocast", "accuracy", "family", "alias", "returns", "sized_by"}

_BLOCK = re.compile(r"^(?P<comment>(?:///.*\n)+)(?P<head>[^/\n][^;]*?\)) \{", re.MULTILINE)
_HEAD = re.compile(r"(?P<result>.+?) (?P<name>\w+)\((?P<parameters>.*)\)")
_PARAMETER = re.compile(r"(?P<type>.+?) (?P<name>\w+)(?: /\*= (?P<default>.+)\*/)?")


class DeclarationError(Exception):
    """A marked function that cannot be understood."""


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    default: str | None


@dataclass(frozen=True)
class Function:
    source: Path
    name: str
    result: str
    parameters: tuple[Parameter, ...]
    takes_out: bool  # the definition ends in `Out out`, which `parameters` leaves out
    doc: tuple[str, ...]
    flags: frozenset[str]
    settings: dict[str, str]
    samples: tuple[str, ...]


def _split_parameters(text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for position, character in enumerate(text):
        depth += (character in "<({") - (character in ">)}")
        if character == "," and depth == 0:
            parts.append(text[start:position].strip())
            start = position + 1
    return [*parts, text[start:].strip()] if text else []


def _parse(source: Path, comment: list[str], head: str) -> Function:
    match = _HEAD.fullmatch(" ".join(head.split()).replace("( ", "("))
    if match is None:
        raise DeclarationError(f"cannot read the function head: {head}")
    parameters = []
    for text in _split_parameters(match["parameters"]):
        parameter = _PARAMETER.fullmatch(text)
        if parameter is None:
            raise DeclarationError(f"cannot read the parameter: {text}")
        parameters.append(Parameter(parameter["type"], parameter["name"], parameter["default"]))
    takes_out = bool(parameters) and parameters[-1].type == "Out"

    words = [word for line in comment if line.startswith("@op") for word in line.split()[1:]]
    flags = frozenset(word for word in words if "=" not in word)
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    if unknown := (flags - FLAGS) | (settings.keys() - SETTINGS):
        raise DeclarationError(f"unknown words after @op: {', '.join(sorted(unknown))}")
    if ("autocast" in settings or "per_sample" in flags) and not takes_out:
        raise DeclarationError("with an autocast class or `per_sample`, it must end in `Out out`")
    return Function(
        source=source,
        name=match["name"],
        result=match["result"],
        parameters=tuple(parameters[:-1] if takes_out else parameters),
        takes_out=takes_out,
        doc=tuple(line for line in comment if not line.startswith("@")),
        flags=flags,
        settings=settings,
        samples=tuple(x.removeprefix("@sample ") for x in comment if x.startswith("@sample ")),
    )


def read_functions(source: Path) -> list[Function]:
    text = source.read_text(encoding="utf-8")
    functions = []
    for block in _BLOCK.finditer(text):
        comment = [line.removeprefix("///").strip() for line in block["comment"].splitlines()]
        if any(line.startswith("@op") for line in comment):
            try:
                functions.append(_parse(source, comment, block["head"]))
            except DeclarationError as error:
                line = text.count("\n", 0, block.start("head")) + 1
                raise DeclarationError(f"{source}:{line}: {error}") from None
    if len(functions) != len(re.findall(r"^/// @op\b", text, re.MULTILINE)):
        raise DeclarationError(f"{source}: an @op comment is not directly above a definition")
    return functions
