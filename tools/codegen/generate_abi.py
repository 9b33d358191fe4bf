"""Prints docs/abi.md from the comments and declarations of the ABI's headers."""

import re
import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from c_headers import Declaration, read_header

_INCLUDE = Path(__file__).resolve().parents[2] / "sdk_include"
_RULE = r"[A-Z]+-\d+"
_DEFINITION = rf"^({_RULE})  +"

_OPENING = """# The plugin ABI

Generated from the headers by `./dev generate`. [ops](ops.md) has the ops of
`<tenon/ops.h>`, and the [tutorial](tutorial.md) builds a plugin. Failures of `tenon conform` and of
`TENON_VALIDATE` cite these rules:
"""


def _link(rule: str, text: str) -> str:
    return f"[{text}](#{rule.lower()})"


def _inline(text: str, rules: list[str]) -> str:
    """One line of Markdown, in which each rule that is cited is a link."""

    def cite(found: re.Match[str]) -> str:
        if found[0] in rules:
            return _link(found[0], found[0])
        if any(rule.startswith(found[0].rstrip("0123456789")) for rule in rules):
            raise ValueError(f"{found[0]} is cited, but no header states it")
        return found[0]

    text = " ".join(text.split())
    text = re.sub(r"(`[^`]*`)|<tenon/[\w/.]+>", lambda found: found[1] or f"`{found[0]}`", text)
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(_RULE, cite, re.sub(r"[*<]", r"\\\g<0>", part)) for part in parts[::2]]
    return "".join(parts)


def _table(titles: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [titles, *rows]]
    return "\n".join([f"| {lines[0]} |", "|---|---|", *(f"| {line} |" for line in lines[1:])])


def _prose(comment: str, rules: list[str]) -> Iterator[str]:
    for paragraph in filter(None, comment.split("\n\n")):
        if re.match(_DEFINITION, paragraph):
            pieces = re.split(_DEFINITION, paragraph, flags=re.MULTILINE)[1:]
            rows = [
                (f'<a id="{rule.lower()}"></a>{rule}', _inline(text, rules))
                for rule, text in zip(pieces[::2], pieces[1::2], strict=True)
            ]
            yield _table(("Rule", ""), rows)
        elif paragraph.startswith("  "):
            language = "c" if "{" in paragraph else "text"
            yield f"```{language}\n{textwrap.dedent(paragraph)}\n```"
        else:
            lead, *items = re.split(r"\n +- ", paragraph)
            yield _inline(lead, rules)
            if items:
                yield "\n".join(f"- {_inline(item, rules)}" for item in items)


def _blocks(declaration: Declaration, rules: list[str]) -> Iterator[str]:
    is_struct = declaration.members and declaration.code != "enum"
    if is_struct:
        yield f"#### `{declaration.code}`"
    yield from _prose(declaration.comment, rules)
    if declaration.members:
        rows = [(f"`{one.code}`", _inline(one.comment, rules)) for one in declaration.members]
        yield _table(("Field" if is_struct else "Constant", ""), rows)
    elif declaration.code:
        yield f"```c\n{declaration.code}\n```"


def main() -> None:
    paths = [_INCLUDE / "tenon/plugin.h", *sorted(_INCLUDE.glob("tenon/extensions/*.h"))]
    sources = {path.relative_to(_INCLUDE): path.read_text() for path in paths}
    rules = re.findall(rf"^ \* ({_RULE})  ", "".join(sources.values()), re.MULTILINE)
    index = [
        f"- {group}: " + ", ".join(_link(rule, rule.split("-")[1]) for rule in numbered)
        for group, numbered in groupby(rules, lambda rule: rule.split("-")[0])
    ]
    blocks = [_OPENING.rstrip(), "\n".join(index)]
    for name, source in sources.items():
        header = read_header(source)
        blocks += [f"## `<{name}>`", *_prose(header.comment, rules)]
        for section in header.sections:
            blocks += [f"### {section.title}"] if section.title else []
            for declaration in section.declarations:
                blocks += _blocks(declaration, rules)
    page = "\n\n".join(blocks) + "\n"
    if lost := [rule for rule in rules if page.count(f'id="{rule.lower()}"') != 1]:
        raise ValueError(f"{', '.join(lost)}: state a rule once, in a paragraph of rules alone")
    sys.stdout.write(page)


if __name__ == "__main__":
    main()
