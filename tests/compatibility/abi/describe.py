"""Says what a copy of the SDK's headers promises, as the lines of a record. Clang reads them."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Node = dict[str, Any]

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPE_SETS = {"integers": INTEGERS, "floats": FLOATS, "all": ["bool", *INTEGERS, *FLOATS]}
# DLPack's header is not ours, but these parts of it are in the ABI.
OURS = re.compile(
    r"Tenon|TENON_|tenon_|DL(Tensor|Device|DataType)$|kDL(CPU|ExtDev|U?Int|Float|Bfloat|Bool)$"
)


@dataclass
class Field:
    path: str
    type: str
    offset: int
    size: int


@dataclass
class Struct:
    name: str
    size: int
    alignment: int
    fields: list[Field]

    def can_grow(self) -> bool:
        return self.fields[0].path in ("struct_size", "header") and self.name != "TenonExtension"

    def has_padding(self) -> bool:
        return sum(field.size for field in self.fields if "." not in field.path) != self.size


def _inner(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") == kind]


def _type_of(node: Node) -> str:
    """Spelt in one way, whichever way the header or this version of clang spells it."""
    text = re.sub(r"\b(struct|enum) ", "", node["type"]["qualType"])
    return "union" if text.startswith("union") else re.sub(r" (?=[*(])", "", text)


def _members(record: Node, prefix: str = "") -> Iterator[tuple[str, str]]:
    union: Node = {}
    for child in record["inner"]:
        if child["kind"] == "RecordDecl":
            union = child
        elif child["kind"] == "FieldDecl":
            yield prefix + child["name"], _type_of(child)
            if _type_of(child) == "union":
                yield from _members(union, f"{prefix}{child['name']}.")


class Headers:
    """The C headers under `include`, as clang sees them for `target`."""

    def __init__(self, include: Path, dlpack: Path, clang: Path, target: str) -> None:
        self.include = include
        self.paths = sorted(include.glob("tenon/**/*.h"))
        self.source = "".join(f"#include <{path.relative_to(include)}>\n" for path in self.paths)
        self._command = [clang, f"--target={target}", "-ffreestanding", "-nostdlibinc", "-std=c99"]
        self._command += ["-pedantic-errors", "-I", include, "-isystem", dlpack, "-x", "c", "-"]
        self._declarations = json.loads(self._clang("-fsyntax-only", "-Xclang", "-ast-dump=json"))

        members = dict(self._records())
        names = [
            constant["name"]
            for enum in _inner(self._declarations, "EnumDecl")
            for constant in _inner(enum, "EnumConstantDecl")
            if OURS.match(constant["name"])
        ]
        self.constants = dict(zip(names, self._evaluate(names), strict=True))
        self.numbers = self._measure(members)
        self.structs = [self._struct(name, fields) for name, fields in members.items()]

    def _clang(self, *flags: str, more: str = "") -> str:
        command = [*self._command, *flags]
        done = subprocess.run(command, input=self.source + more, capture_output=True, text=True)
        if done.returncode != 0:
            raise ValueError(f"the headers do not compile:\n{done.stderr}")
        return done.stdout

    def _evaluate(self, expressions: list[str]) -> list[int]:
        """Nothing runs: the values are read from the compiler's output."""
        more = "".join(f"long long v{i} = {text};\n" for i, text in enumerate(expressions))
        code = self._clang("-S", "-emit-llvm", "-o", "-", more=more)
        values = dict(re.findall(r"^@v(\d+) = .*\bi64 (-?\d+)", code, re.MULTILINE))
        return [int(values[str(i)]) for i in range(len(expressions))]

    def _records(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Each struct is defined in its typedef, and so comes just before it."""
        nodes = self._declarations["inner"]
        for record, typedef in zip(nodes, [*nodes[1:], {}], strict=True):
            name = record.get("name") or typedef.get("name", "")
            if record.get("completeDefinition") and OURS.match(name):
                yield name, list(_members(record))

    def _measure(self, members: dict[str, list[tuple[str, str]]]) -> dict[str, int]:
        questions = []
        for name, fields in members.items():
            questions += [f"sizeof({name})", f"__alignof__({name})"]
            for path, _ in fields:
                questions += [f"offsetof({name}, {path})", f"sizeof((({name}*)0)->{path})"]
        return dict(zip(questions, self._evaluate(questions), strict=True))

    def _struct(self, name: str, members: list[tuple[str, str]]) -> Struct:
        of = self.numbers
        fields = [
            Field(path, kind, of[f"offsetof({name}, {path})"], of[f"sizeof((({name}*)0)->{path})"])
            for path, kind in members
        ]
        return Struct(name, of[f"sizeof({name})"], of[f"__alignof__({name})"], fields)

    def lines(self, recorded: set[str]) -> Iterator[str]:
        """`recorded` tells at which sizes the structs were released."""
        for struct in self.structs:
            yield from _struct_lines(struct, recorded)
        yield from (f"constant {name} = {value}" for name, value in self.constants.items())
        for kind, word in (("TypedefDecl", "type"), ("FunctionDecl", "function")):
            for node in _inner(self._declarations, kind):
                if re.match("Tenon|tenon_", node["name"]):
                    is_struct = node["type"]["qualType"].startswith("struct ")
                    yield f"{word} {node['name']}: {'struct' if is_struct else _type_of(node)}"
        yield from _macro_lines(self._clang("-E", "-dM"))
        yield from _op_lines((self.include / "tenon/ops.h").read_text())
        for path in self.paths:
            header = path.relative_to(self.include)
            yield f"header {header}"
            for rule in re.findall(r"^ \* ([A-Z]+-\d+)  ", path.read_text(), re.MULTILINE):
                yield f"rule {rule}"


def _struct_lines(struct: Struct, recorded: set[str]) -> Iterator[str]:
    if struct.has_padding():
        raise AssertionError(f"{struct.name} has padding: name it `reserved`, or move the field")
    size = f"struct {struct.name} has {{}} bytes, aligned to {struct.alignment}"
    yield size.format(struct.size)
    for field in struct.fields:
        # An earlier release ended where a later one's first field starts.
        if struct.can_grow() and size.format(field.offset) in recorded:
            yield size.format(field.offset)
        if not field.path.startswith("reserved"):
            place = f"at {field.offset}, {field.size} bytes"
            yield f"field {struct.name}.{field.path} {place}: {field.type}"


def _macro_lines(definitions: str) -> Iterator[str]:
    for name, body in re.findall(r"^#define (TENON_\w+(?:\(.*?\))?) ?(.*)", definitions, re.M):
        if name == "TENON_ABI_MINOR" or name.endswith("_VERSION"):
            yield from (f"macro {name} >= {least}" for least in range(int(body) + 1))
        elif not name.endswith("_H"):
            yield f"macro {name} = {body}".strip()


def _op_lines(header: str) -> Iterator[str]:
    """The contract's wording may improve, so it is left to conformance to hold the meaning."""
    pieces = re.split(r"/\* ---- (\w+)", header)[1:]
    found = 0
    for kind, section in zip(pieces[::2], pieces[1::2], strict=True):
        ops = re.findall(
            r"^/\* ((\w+)\(.*?)\n \* T: ([^.]*)\.([^\n]*).*?\*/\n#define TENON_OP_\w+ (\d+)",
            section,
            re.DOTALL | re.MULTILINE,
        )
        found += len(ops)
        if kind == "Primitives":
            yield f"there are {len(ops)} primitives"
        for signature, name, dtypes, traits, number in ops:
            whole = re.sub(r"\n \* +", " ", signature)
            yield f"op {name} = {number}, {kind.lower().removesuffix('s')}: {whole}.{traits}"
            for word in dtypes.split(", "):
                yield from (f"op {name} takes {dtype}" for dtype in DTYPE_SETS.get(word, [word]))
    if found != header.count("#define TENON_OP_"):
        raise ValueError("an op of ops.h has no signature that can be read")
