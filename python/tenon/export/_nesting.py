"""How nested arguments and results map to a program's lists of tensors.

An outline is JSON: ["tensor"], ["value", v], ["tuple", items], ["list", items],
["dict", items, keys] or ["named", items, fields].
"""

import collections
import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from tenon import _trees
from tenon._tensor import Tensor

type Outline = list[Any]

_MAX_DEPTH = 32
_VALUES = (type(None), bool, int, float, str)


def children_of(tree: object) -> dict[Any, Any] | None:
    if isinstance(tree, dict):
        return tree
    return dict(enumerate(tree)) if isinstance(tree, list | tuple) else None


def tensors_in(tree: object, name: str, depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """With names such as "batch.ids" and "output.0"."""
    if depth > _MAX_DEPTH - 2:
        raise ValueError(f"export: {name[:100]} is nested too deeply")
    if isinstance(tree, Tensor):
        yield name, tree
    fields = getattr(tree, "_fields", None)
    for key, child in (children_of(tree) or {}).items():
        yield from tensors_in(child, f"{name}.{fields[key] if fields else key}", depth + 1)


def with_tensors(tree: object, tensors: Iterator[Tensor]) -> Any:
    leaves = [next(tensors) if isinstance(x, Tensor) else x for x in _trees.leaves(tree)]
    return _trees.rebuilt(tree, leaves)


def outline_of(tree: object, what: str) -> Outline:
    if isinstance(tree, Tensor):
        return ["tensor"]
    if type(tree) in _VALUES:
        return ["value", tree]
    children = children_of(tree)
    if children is None or any(type(key) not in (int, str) for key in children):
        raise TypeError(
            f"export: {what} holds a {type(tree).__name__}. A program has tensors, numbers, "
            "strings and None, in tuples, lists, and dicts with ints or strings as keys."
        )
    items = [outline_of(child, what) for child in children.values()]
    if isinstance(tree, dict):
        return ["dict", items, list(tree)]
    if fields := getattr(tree, "_fields", None):
        return ["named", items, list(fields)]
    return ["list" if isinstance(tree, list) else "tuple", items]


@functools.lru_cache(64)
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Result", fields, rename=True)


def _tensor_count(outline: Any, depth: int = 0) -> int:
    """Raises ValueError if it is no outline."""
    match outline:
        case ["tensor"]:
            return 1
        case ["value", value] if type(value) in _VALUES:
            return 0
        case ["tuple" | "list", list(items)] if depth <= _MAX_DEPTH:
            pass
        case ["dict" | "named" as kind, list(items), list(keys)] if (
            depth <= _MAX_DEPTH
            and all(type(key) is str or (type(key), kind) == (int, "dict") for key in keys)
            and len(set(keys)) == len(keys) == len(items)
        ):
            pass
        case _:
            raise ValueError("the nesting of its arguments or results is damaged")
    return sum(_tensor_count(item, depth + 1) for item in items)


def _built(outline: Outline, tensors: Iterator[Tensor]) -> Any:
    if outline[0] in ("tensor", "value"):
        return next(tensors) if outline[0] == "tensor" else outline[1]
    items = [_built(item, tensors) for item in outline[1]]
    if outline[0] == "dict":
        return dict(zip(outline[2], items, strict=True))
    if outline[0] == "named":
        return _named_tuple(tuple(outline[2]))(*items)
    return items if outline[0] == "list" else tuple(items)


def _matched(outline: Outline, tree: Any, name: str) -> Iterator[Tensor]:
    if outline[0] == "tensor":
        if not isinstance(tree, Tensor):
            raise TypeError(f"the program needs a tensor as {name}, not {type(tree).__name__}")
        yield tree
    elif outline[0] == "value":
        if type(tree) is not type(outline[1]) or repr(tree) != repr(outline[1]):
            raise ValueError(
                f"the program was exported with {outline[1]!r} as {name}, not {tree!r}"
            )
    else:
        is_dict = outline[0] == "dict"
        keys = outline[2] if is_dict else list(range(len(outline[1])))
        children = children_of(tree)
        if children is None or isinstance(tree, dict) != is_dict or children.keys() != set(keys):
            wanted = f"the keys {keys}" if is_dict else f"a length of {len(keys)}"
            found = list(tree) if isinstance(tree, dict) else _trees.outline(tree)
            raise TypeError(f"the program was exported with {wanted} in {name}, and has {found}")
        for key, item in zip(keys, outline[1], strict=True):
            yield from _matched(item, children[key], f"{name}[{key!r}]")


class Nesting(NamedTuple):
    arguments: Outline
    """Of (args, kwargs)."""
    results: Outline

    def text(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def parsed(cls, text: str, inputs: int, outputs: int) -> "Nesting":
        """Without a text, as from C++: positional tensors, and one result or a tuple of them."""
        if not text:
            return cls(
                ["tuple", [["tuple", [["tensor"]] * inputs], ["dict", [], []]]],
                ["tensor"] if outputs == 1 else ["tuple", [["tensor"]] * outputs],
            )
        try:
            parts = json.loads(text)
        except (ValueError, RecursionError):
            parts = None
        match parts:
            case [["tuple", [["tuple", _], ["dict", _, _]]] as arguments, results] if (
                _tensor_count(arguments) == inputs and _tensor_count(results) == outputs
            ):
                return cls(arguments, results)
        raise ValueError("the nesting of its arguments or results does not fit its tensors")

    def inputs_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        positional, by_keyword = self.arguments[1]
        if len(args) != len(positional[1]) or kwargs.keys() != set(by_keyword[2]):
            raise TypeError(
                f"the program was exported with {len(positional[1])} arguments by position and the "
                f"keywords {by_keyword[2]}, and is called with {len(args)} and {list(kwargs)}"
            )
        return [*_matched(positional, args, "args"), *_matched(by_keyword, kwargs, "kwargs")]

    def results_of(self, tensors: list[Tensor]) -> Any:
        return _built(self.results, iter(tensors))
