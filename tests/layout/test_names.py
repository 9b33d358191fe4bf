"""Two types of one name in one namespace link without a word, and then run each other's code."""

import collections
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEFINITION = re.compile(r"(?:class|struct|union|enum class|enum) (\w+)(?: final)?(?: : .*)? \{")


def types_in(text):
    """The qualified names that a formatted file defines outside anonymous namespaces."""
    namespaces, since_opened = [], 3
    for line in text.splitlines():
        since_opened += 1
        if opened := re.fullmatch(r"namespace ([\w:]*) ?\{", line):
            namespaces.append(opened.group(1))
            since_opened = 0
        elif line.startswith("}  // namespace") or (line == "}" and since_opened <= 2):
            # clang-format leaves the end of a namespace of one line without its comment.
            namespaces.pop()
        elif (found := DEFINITION.match(line)) and "" not in namespaces:
            yield "::".join([*namespaces, found.group(1)])


def test_a_definition_is_found_unless_it_is_private_to_its_file():
    text = "namespace a::b {\nnamespace {\nstruct Own {};\n}  // namespace\nclass Seen : X {\n"
    assert list(types_in(text)) == ["a::b::Seen"]


@pytest.mark.parametrize("folder", ["bridge", "cli", "conformance", "python/bindings"])
def test_no_type_is_defined_twice_in_what_links_with_core(folder):
    files = collections.defaultdict(set)
    for file in [*(ROOT / "core").rglob("*pp"), *(ROOT / folder).rglob("*pp")]:
        # Each planted fault's file and each template is in a library of its own.
        if file.is_file() and not {"faults", "templates"} & set(file.relative_to(ROOT).parts):
            for name in types_in(file.read_text()):
                files[name].add(str(file.relative_to(ROOT)))
    assert "tenon::Tensor" in files
    assert {name: where for name, where in files.items() if len(where) > 1} == {}
