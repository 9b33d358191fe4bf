"""Writes libtenon's version script, which says what the library exports.

| Node | Has the symbols |
|---|---|
| TENON_1.2.3 | of the functions and classes that the installed headers declare |
| TENON_PRIVATE_1.2.3 | of those in core/private_exports.txt |

Every other symbol is local.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# A function or variable of ours, a class's vtable or typeinfo, or a thread-local's initialiser.
_OURS = re.compile(r"_Z(?:T[VISH])?N[KRO]*5tenon")
_LENGTH = re.compile(r"\d+")
# What starts in the first column of a formatted header: a class's definition, or a function.
_CLASS = re.compile(r"(?:class|struct) (\w+)[^;]*\{")
_FUNCTION = re.compile(r"(?!using )[\w\[][^(=]* (operator|\w+)[^\w\s(]*\(")
# Only core's own form of a function has a parameter of this type.
_OUT = "3OutE"


def declared_in(header: str) -> Iterator[str]:
    """The names at namespace scope, such as `nn::Module` or `detail::destroy`."""
    namespaces: list[str] = []
    # clang-format leaves the end of a namespace of one line without its comment.
    header = re.sub(r"(?m)^(namespace .*\n.*\n)\}$", r"\1}  // namespace", header)
    for line in header.splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]+) \{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif found := _CLASS.match(line) or _FUNCTION.match(line):
            yield "::".join([*namespaces, found[1]]).removeprefix("tenon::")


def scopes_of(symbol: str) -> list[str]:
    """`nn`, `nn::Module` and `nn::Module::train` for that method. None unless it is ours."""
    start = _OURS.match(symbol)
    if start is None:
        return []
    names, position = [], start.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        names.append(symbol[length.end() : position])
    if symbol[position].islower():
        names.append("operator")
    return ["::".join(names[: count + 1]) for count in range(len(names))]


def symbols_in(nm: str, objects: list[str]) -> set[str]:
    command = [nm, "--defined-only", "--extern-only", "--portability", *objects]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {line.split()[0] for line in lines.splitlines() if _OURS.match(line)}


def _node(name: str, symbols: set[str], ending: str = "") -> str:
    listed = "".join(f"    {symbol};\n" for symbol in sorted(symbols))
    return f"{name} {{\n  global:\n{listed}{ending}}};\n"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--version", required=True)
    parser.add_argument("--nm", required=True)
    parser.add_argument("--includes", type=Path, nargs="+", required=True)
    parser.add_argument("--private", type=Path, help="without it, all of our other symbols")
    parser.add_argument("--objects", nargs="+", required=True)
    arguments = parser.parse_args()

    headers = [header for folder in arguments.includes for header in folder.rglob("*.hpp")]
    declared = {name for header in headers for name in declared_in(header.read_text("utf-8"))}
    symbols = symbols_in(arguments.nm, arguments.objects)
    public = {s for s in symbols if _OUT not in s and declared.intersection(scopes_of(s))}
    private = symbols - public
    if arguments.private:
        listed = set(arguments.private.read_text("utf-8").splitlines())
        private = {symbol for symbol in private if listed.intersection(scopes_of(symbol))}
    arguments.output.write_text(
        _node(f"TENON_{arguments.version}", public)
        + _node(f"TENON_PRIVATE_{arguments.version}", private, "  local: *;\n"),
        "utf-8",
    )


if __name__ == "__main__":
    main()
