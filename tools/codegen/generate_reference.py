"""Prints docs/functions.md from the functions marked `@op`."""

import re
import sys
from pathlib import Path

from declarations import Function, read_functions

_OPS = Path(__file__).resolve().parents[2] / "core" / "ops"

_OPENING = """# Functions

Generated from the definitions by `./dev generate`. Each is in
`<tenon/functions.hpp>` and in Python, with PyTorch's meaning unless it says otherwise.
Python leaves out `alias`, `slice` and `nonzero_numpy`, and has `linear` under `nn.functional`.

| Note | Meaning |
|---|---|
| view | The result shares its input's memory, or does so where the strides allow. |
| method, in place, out | It also exists as `x.f()`, `x.f_()`, or `f_out()` and `out=`. |
| functional | In Python it is under `nn.functional`, `special` or `linalg`. |
| generator | It has an overload that takes a `Generator`, or `generator=`. |
| sparse | It takes [sparse tensors](sparse.md). |
| reads on the host | That input's values give a shape, so `vmap` cannot batch it. |
| autocast | Its class. Without one, each [op](ops.md) that it calls runs by its own. |
"""

_NOTES = {
    "view": "**view**",
    "method": "method",
    "method_only": "method only",
    "in_place": "in place",
    "out": "out",
    "functional": "functional",
    "random": "generator",
    "sparse": "sparse",
}


def _row(function: Function) -> str:
    parameters = ", ".join(
        p.name + (f"={p.default}" if p.default else "") for p in function.parameters
    )
    notes = [note for flag, note in _NOTES.items() if flag in function.flags]
    if autocast := function.settings.get("autocast"):
        notes.append(f"autocast: {autocast}")
    if name := function.settings.get("sized_by"):
        notes.append(f"reads `{name}` on the host")
    notes += [f"also `{name}`" for name in function.settings.get("alias", "").split(",") if name]
    # A table's cell ends at a bar, and Markdown reads stars and angle brackets.
    doc = re.sub(r"[|*<]", r"\\\g<0>", " ".join(function.doc))
    return f"| `{function.name}({parameters})` | {', '.join(notes)} | {doc} |\n"


def main() -> None:
    sys.stdout.write(_OPENING)
    for source in [*sorted(_OPS.glob("*.cpp")), *sorted(_OPS.glob("../sparse/*.cpp"))]:
        if functions := [f for f in read_functions(source) if "internal" not in f.flags]:
            title = source.stem.replace("_", " ").capitalize()
            sys.stdout.write(f"\n## {title}\n\n| Function | Notes | |\n|---|---|---|\n")
            sys.stdout.writelines(_row(function) for function in functions)


if __name__ == "__main__":
    main()
