"""No parameter is accepted and then ignored, unless the manual says so."""

import ast
import inspect
import re
import textwrap
from pathlib import Path
from types import FunctionType

import surface

MANUAL = Path(__file__).parents[3] / "docs" / "differences.md"


def functions():
    """Those that are written in Python."""
    for value in surface.public_objects().values():
        found = [value]
        if isinstance(value, type):
            names = ["__init__", *filter(surface.is_public, dir(value))]
            found = [inspect.getattr_static(value, name, None) for name in names]
        for function in (inspect.unwrap(x) for x in found if callable(x)):
            if isinstance(function, FunctionType) and "/tenon/" in function.__code__.co_filename:
                yield function


def unread(function):
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    if isinstance(node.body[-1], ast.Raise):  # It is for a subclass to define.
        return set()
    read = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
    given = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    return {parameter.arg for parameter in given} - read - {"self", "cls"}


def test_the_manual_names_each_parameter_that_nothing_reads():
    section = MANUAL.read_text().partition("## Arguments that change nothing")[2].partition("##")[0]
    named = set(re.findall(r"`(\w+)`", section))
    found = {(f.__qualname__, name) for f in set(functions()) for name in unread(f)}
    assert ("gradcheck", "fast_mode") in found
    # A scaler's state has no tensors.
    assert {entry for entry in found if entry[1] not in named} == {
        ("GradScaler.load_flat_state_dict", "tensors")
    }
