"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from collections.abc import Iterator, Sequence
from typing import Any


def _children(tree: object) -> dict[Any, Any] | None:
    """None for a leaf."""
    if isinstance(tree, dict):
        return tree
    # A shape is one value, although it is a tuple.
    if isinstance(tree, list | tuple) and type(tree).__name__ != "Size":
        return dict(enumerate(tree))
    return None


def named_leaves(tree: object, name: str) -> Iterator[tuple[str, Any]]:
    """Each with the expression that picks it from a tree called `name`."""
    children = _children(tree)
    if children is None:
        yield name, tree
        return
    for key, child in children.items():
        yield from named_leaves(child, f"{name}[{key!r}]")


def leaves(tree: object) -> list[Any]:
    children = _children(tree)
    return [tree] if children is None else [x for child in children.values() for x in leaves(child)]


def rebuilt(tree: Any, values: Sequence[Any] | Iterator[Any]) -> Any:
    """The same structure, with the next of `values` at each leaf."""
    source = iter(values)
    children = _children(tree)
    if children is None:
        return next(source)
    items = [rebuilt(child, source) for child in children.values()]
    if isinstance(tree, dict):
        made = tree.copy()
        made.update(zip(tree, items, strict=True))
        return made
    return type(tree)(*items) if hasattr(tree, "_make") else type(tree)(items)


def outline(tree: object) -> str:
    """The structure, for a message."""
    children = _children(tree)
    if children is None:
        return "*"
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key!r}: {outline(x)}" for key, x in children.items()) + "}"
    inner = ", ".join(map(outline, children.values()))
    return f"[{inner}]" if isinstance(tree, list) else f"({inner}{',' * (len(children) == 1)})"


def spread(prefix: object, tree: object, exactly: bool = False) -> list[Any] | None:
    """For each leaf of `tree`, the leaf of `prefix` at or above it. None if they do not match.

    Tuples and lists match each other, and dicts match in any order.
    """
    own, others = _children(prefix), _children(tree)
    if own is None:
        return None if exactly and others is not None else [prefix] * len(leaves(tree))
    if others is None or isinstance(prefix, dict) != isinstance(tree, dict):
        return None
    if own.keys() != others.keys():
        return None
    found = []
    for key, child in others.items():
        part = spread(own[key], child, exactly)
        if part is None:
            return None
        found += part
    return found


def tuple_of(result: object) -> tuple[Any, ...]:
    """The values that a function has returned, be they one or several."""
    return result if isinstance(result, tuple) else (result,)
