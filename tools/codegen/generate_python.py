"""Generates the Python bindings' tables and type stubs from the functions marked `@op`."""

import argparse
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from declarations import DeclarationError, Function, read_functions
from generate_api import NOTICE, write_if_changed
from python_forms import Argument, Overload, overloads_of

# The package's Python files give these their public form.
_WRAPPED = {
    "conv1d",
    "conv2d",
    "conv3d",
    "manual_seed",
    "nonzero",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "tensordot",
    "std",
    "std_mean",
    "var",
    "var_mean",
}
# libtorch has these, and PyTorch has neither a function nor a method of the name.
_ONLY_IN_CPP = {"alias", "linear", "nonzero_numpy", "slice"}
# In a fragment of the stub, the lines after this one belong to the class.
_CLASS_HEAD = "class TensorBase:\n"

_STUB_HEAD = """\
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override, misc"
import builtins
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self, overload

from tenon._tensor import Tensor
from tenon._types import Size
from tenon._types import device as _device
from tenon._types import dtype as _dtype
from tenon._types import layout as _layout
from tenon._types import memory_format as _memory_format
"""

# The overloads of each name, by whether Tensor has it and the name.
Groups = dict[tuple[bool, str], list[Overload]]


def _parameter_lists(overload: Overload, real_defaults: bool) -> Iterator[str]:
    def text(argument: Argument) -> str:
        if argument.name == "self":
            return "self"
        default = argument.default if real_defaults else "..."
        return f"{argument.name}: {argument.annotation}" + f" = {default}" * bool(argument.default)

    texts = [text(argument) for argument in overload.arguments]
    positional, keywords = texts[: overload.positional], texts[overload.positional :]
    yield ", ".join([*positional, *["*"] * bool(keywords), *keywords])
    if overload.variadic:
        last = overload.arguments[overload.positional - 1]
        spread = f"*{last.name}: {'int' if last.kind == 'integers' else 'Tensor'}"
        yield ", ".join([*positional[:-1], spread, *keywords])


def _doc(overloads: list[Overload]) -> str:
    return "\n\n".join(dict.fromkeys(overload.doc for overload in overloads if overload.doc))


def _signatures(overloads: list[Overload]) -> str:
    lines = []
    for overload in overloads:
        result = f"({', '.join(overload.result_names)})" if overload.result_names else None
        for parameters in _parameter_lists(overload, real_defaults=True):
            given = re.sub(r"^self(, )?", "", parameters)
            lines.append(f"{overload.name}({given}) -> {result or overload.result}")
    text = "\n".join(lines).replace("builtins.", "")
    return re.sub(r"\b_(dtype|device|layout|memory_format|Generator)\b", r"\1", text)


def _tables(groups: Groups) -> str:
    names: dict[str, str] = {}

    def named(declaration: str) -> str:
        """Equal declarations are written once."""
        return names.setdefault(declaration, f"k{len(names)}")

    def entry(overload: Overload) -> str:
        parameters = ", ".join(
            f'{{"{a.name}", Kind::{a.kind}, {json.dumps(a.default is not None)}, '
            f"{json.dumps(a.takes_none)}}}"
            for a in overload.arguments
        )
        table = named(f"constexpr Parameter @[] = {{{parameters}}};") if parameters else "{}"
        thunk = named(f"void @([[maybe_unused]] Arguments& a) {{ {overload.call} }}")
        results = f'"{" ".join(overload.result_names)}"' if overload.result_names else "nullptr"
        variadic, sparse = json.dumps(overload.variadic), json.dumps(overload.takes_sparse)
        return f"{{{table}, {overload.positional}, {variadic}, {sparse}, {results}, {thunk}}}"

    functions = []
    for (_, name), overloads in groups.items():
        table = named(f"constexpr Overload @[] = {{{', '.join(map(entry, overloads))}}};")
        signatures = json.dumps(_signatures(overloads), ensure_ascii=False)
        doc = json.dumps(_doc(overloads), ensure_ascii=False)
        functions.append(f'{{"{name}", Role::{overloads[0].role}, {signatures}, {doc}, {table}}},')
    lines = [
        "#include <tenon/functions.hpp>\n",
        '#include "arguments.hpp"',
        '#include "ops/generator.hpp"',
        '#include "ops/internal_functions.hpp"\n',
        "namespace tenon::python {\nnamespace {\n",
        *(declaration.replace("@", name, 1) for declaration, name in names.items()),
        "\nconstexpr Function kFunctions[] = {",
        *functions,
        "};\n\n}  // namespace\n",
        "std::span<const Function> generated_functions() { return kFunctions; }\n",
        "}  // namespace tenon::python\n",
    ]
    return "\n".join(lines)


def _tuple_class(names: tuple[str, ...]) -> str:
    return "_" + "".join(name.title().replace("_", "") for name in names)


def _stubs(overloads: list[Overload]) -> str:
    heads = []
    for overload in overloads:
        result = _tuple_class(overload.result_names) if overload.result_names else overload.result
        for parameters in _parameter_lists(overload, real_defaults=False):
            heads.append(f"def {overload.name}({parameters}) -> {result}:")
    decorator = "@overload\n" * (len(heads) > 1)
    doc = _doc(overloads).replace("\\", "\\\\").replace('"', '\\"')
    body = "\n" + textwrap.indent(f'"""{doc}"""', "    ") if doc else " ..."
    return "".join(f"{decorator}{head}{body}\n" for head in heads)


def _stub_file(groups: Groups, fragments: list[str]) -> str:
    free, members = [], []
    for fragment in fragments:
        before, _, after = fragment.partition(_CLASS_HEAD)
        free.append(before)
        members.append(after)
    tuples = {overload.result_names for group in groups.values() for overload in group}
    for names in sorted(tuples - {()}):
        fields = "".join(f"    {name}: Tensor\n" for name in names)
        free.append(f"class {_tuple_class(names)}(NamedTuple):\n{fields}")
    for (is_member, _), overloads in groups.items():
        if is_member:
            members.append(textwrap.indent(_stubs(overloads), "    "))
        else:
            free.append(_stubs(overloads))
    return "\n".join([_STUB_HEAD, *free, _CLASS_HEAD + "".join(members)])


def _exports(functions: list[Function]) -> str:
    public = {
        overload.name
        for function in functions
        for overload in overloads_of(function)
        if overload.role == "function" and "functional" not in function.flags
    }
    names = sorted(public - _WRAPPED - _ONLY_IN_CPP)
    imports = "".join(f"    {name},\n" for name in names)
    return f"from tenon._C import (\n{imports})\n\n__all__ = {json.dumps(names, indent=4)}\n"


def generate(functions: list[Function], fragments: list[str]) -> dict[str, str]:
    """The text of each file, by its path in the build folder."""
    groups: Groups = {}
    for function in functions:
        for overload in overloads_of(function):
            is_member = overload.role != "function"
            if not (is_member and overload.name in _ONLY_IN_CPP):
                groups.setdefault((is_member, overload.name), []).append(overload)
    return {
        "generated/python/tables.cpp": f"// {NOTICE}{_tables(groups)}",
        "python/tenon/_C.pyi": f"# {NOTICE}{_stub_file(groups, fragments)}",
        "python/tenon/_functions.py": f"# {NOTICE}{_exports(functions)}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_folder", type=Path)
    parser.add_argument(
        "sources", type=Path, nargs="+", help="C++ files, and fragments of the stub"
    )
    arguments = parser.parse_args()
    sources: list[Path] = arguments.sources
    fragments = [path.read_text(encoding="utf-8") for path in sources if path.suffix == ".pyi"]
    try:
        functions = [f for path in sources if path.suffix != ".pyi" for f in read_functions(path)]
        files = generate(functions, fragments)
    except DeclarationError as error:
        print(error, file=sys.stderr)
        return 1
    for name, text in files.items():
        write_if_changed(arguments.build_folder / name, text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
