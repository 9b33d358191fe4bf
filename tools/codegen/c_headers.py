"""Reads the ABI's headers as declarations, each with the comment that stands before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_COMMENT = re.compile(r"/\*(.*?)\*/", re.DOTALL)
# Include guards, includes, and what only C++ or one compiler sees.
_PLUMBING = re.compile(
    r"^#if(?:def __cplusplus| defined)\b.*?^#endif\n"
    r"|^#(?:ifndef|define \w+_H$|include|endif)[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_SECTION = re.compile(r"---- (.*?) -+")


@dataclass
class Member:
    code: str
    comment: str


@dataclass
class Declaration:
    """A struct or enum has members. Anything else has only its code."""

    comment: str
    code: str
    members: list[Member] = field(default_factory=list)


@dataclass
class Section:
    title: str
    declarations: list[Declaration] = field(default_factory=list)


@dataclass
class Header:
    comment: str
    sections: list[Section]


def _text_of(comment: str) -> str:
    """Without the stars at the left, but with the indentation after them."""
    return re.sub(r"\n *\* ?", "\n", comment).strip()


def _members(body: str, terminator: str) -> Iterator[Member]:
    comments: list[str] = []
    code = ""
    tokens = re.findall(r"/\*.*?\*/|[^\n]+|\n", body.replace("\n  /*", "\n/*"), re.DOTALL)
    for token in tokens:
        # Inside a union, a comment stays beside its own field.
        is_inner = code.count("{") > code.count("}")
        comments += [] if is_inner else map(_text_of, _COMMENT.findall(token))
        code = " ".join([*code.split(), *(token if is_inner else _COMMENT.sub("", token)).split()])
        is_whole = code.count("{") == code.count("}") and code.count("(") == code.count(")")
        if code and is_whole and (code.endswith(terminator) or terminator == ","):
            yield Member(code.removesuffix(terminator), " ".join(" ".join(comments).split()))
            comments, code = [], ""
    if code or comments:
        raise ValueError(f"cannot read the end of:\n{body}")


def _declaration(comment: str, code: str) -> Declaration:
    if struct := re.fullmatch(r"typedef struct (\w+) \{(.*)\} \1;", code, re.DOTALL):
        return Declaration(comment, struct[1], list(_members(struct[2], ";")))
    if enum := re.fullmatch(r"enum \{(\n.*)\};", code, re.DOTALL):
        return Declaration(comment, "enum", list(_members(enum[1], ",")))
    return Declaration(comment, code)


def read_header(source: str) -> Header:
    opening = _COMMENT.match(source)
    if opening is None:
        raise ValueError("a header starts with a comment")
    rest = _PLUMBING.sub("", source[opening.end() :])
    sections = [Section("")]
    # A declaration ends at a blank line, a comment or an enum that starts at the margin.
    for chunk in re.split(r"\n+(?=/\*|enum \{\n)|\n\n+(?=\S)", rest.replace("*/\nenum", "*/enum")):
        leading = _COMMENT.match(chunk)
        comment = _text_of(leading[1]) if leading else ""
        code = chunk[leading.end() if leading else 0 :].strip()
        if title := _SECTION.fullmatch(comment):
            sections.append(Section(title[1]))
        elif comment or code:
            sections[-1].declarations.append(_declaration(comment, code))
    return Header(_text_of(opening[1]), sections)
