"""vmap over structures of arguments and results."""

import functools
from collections.abc import Callable
from typing import Any

from tenon import _C, _trees
from tenon._tensor import Tensor

__all__ = ["vmap"]


def check_options(caller: str, randomness: str, chunk_size: int | None) -> None:
    if randomness not in ("error", "different", "same"):
        raise ValueError(
            f"{caller}: randomness is {randomness!r}; expected 'error', 'different' or 'same'"
        )
    if chunk_size is not None and (type(chunk_size) is not int or chunk_size < 1):
        raise ValueError(f"{caller}: chunk_size is {chunk_size!r}; expected None, or 1 or more")


def _check_dims(option: str, dims: object) -> None:
    for name, dim in _trees.named_leaves(dims, option):
        if dim is not None and (type(dim) is not int or abs(dim) >= 2**63):
            raise ValueError(
                f"vmap: {name} is {dim!r}; expected the number of a dimension, or None"
            )


def _with_dims(tree: object, name: str, dims: object, option: str) -> list[tuple[Any, Any, str]]:
    """Each leaf, its dimension and its name."""
    each = _trees.spread(dims, tree)
    if each is None:
        raise ValueError(
            f"vmap: {option} is {dims!r}, which does not match the structure of {name}, "
            f"{_trees.outline(tree)}"
        )
    found = [(x, d, n) for (n, x), d in zip(_trees.named_leaves(tree, name), each, strict=True)]
    for leaf, dim, leaf_name in found:
        if dim is not None and not isinstance(leaf, Tensor):
            raise ValueError(
                f"vmap: {option} gives {leaf_name} the dimension {dim}, but it is "
                f"{type(leaf).__name__} and no Tensor. Give it None there."
            )
    return found


def _refilled(tree: object, leaves: list[tuple[Any, Any, str]], tensors: list[Tensor]) -> Any:
    source = iter(tensors)
    return _trees.rebuilt(
        tree, [next(source) if isinstance(x, Tensor) else x for x, _, _ in leaves]
    )


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """The function that applies `func` to each example of its arguments, without a loop.

    `in_dims` says which dimension of each positional argument has the examples, and `out_dims`
    where the results get it. Each is a number, None, or a structure of those that matches nested
    tuples, lists and dicts. Keyword arguments are passed on as they are. `randomness` is "error",
    "different" or "same", and `chunk_size` examples run at a time.
    """
    check_options("vmap", randomness, chunk_size)
    if isinstance(in_dims, dict):
        raise ValueError(
            "vmap: in_dims is a dict; expected a tuple with an entry for each argument"
        )
    _check_dims("in_dims", in_dims)
    _check_dims("out_dims", out_dims)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        inputs = _with_dims(args, "args", in_dims, "in_dims")
        result: Any = None
        outputs: list[tuple[Any, Any, str]] = []

        def on_examples(tensors: list[Tensor]) -> list[tuple[Any, Any, str]]:
            nonlocal result, outputs
            result = func(*_refilled(args, inputs, tensors), **kwargs)
            is_wrapped = (
                isinstance(result, Tensor) and type(out_dims) is tuple and len(out_dims) == 1
            )
            dims = out_dims[0] if is_wrapped else out_dims
            outputs = _with_dims(result, "result", dims, "out_dims")
            return [entry for entry in outputs if isinstance(entry[0], Tensor)]

        tensors = [entry for entry in inputs if isinstance(entry[0], Tensor)]
        found = _C._vmap(on_examples, tensors, randomness, chunk_size)
        return _refilled(result, outputs, found)

    return mapped
