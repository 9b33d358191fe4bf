"""From examples to a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tenon
from tenon import Tensor


def _is_array(value: object) -> bool:
    """A NumPy array or scalar of numbers."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("b", "i", "u", "f")


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _like(model: Any, items: Iterable[Any]) -> Any:
    """As in PyTorch, a named tuple keeps its class, and any other sequence becomes a list."""
    return type(model)(*items) if hasattr(model, "_fields") else list(items)


def _each_leaf(function: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _each_leaf(function, item) for key, item in data.items()}
    if _is_list(data):
        return _like(data, (_each_leaf(function, item) for item in data))
    return function(data)


def default_convert(data: Any) -> Any:
    """One example, with its NumPy values as tensors on the host."""
    return _each_leaf(lambda x: tenon.as_tensor(x, device="cpu") if _is_array(x) else x, data)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks the examples' tensors, arrays and numbers, through dicts and sequences.

    Tensors stay on their device, and all else goes to the host. Floats become float64.
    """
    first = batch[0]
    if isinstance(first, Tensor) or _is_array(first):
        return tenon.stack([default_convert(example) for example in batch])
    if isinstance(first, int | float):
        return tenon.tensor(
            list(batch), dtype=tenon.float64 if isinstance(first, float) else None, device="cpu"
        )
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not _is_list(first):
        raise TypeError(f"default_collate: cannot batch a {type(first).__name__}. Pass collate_fn.")
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"default_collate: the examples have the lengths {sorted(lengths)}")
    return _like(first, map(default_collate, zip(*batch, strict=True)))


def _pinned(value: Any) -> Any:
    """A tensor on another device than the host has no copy left to speed up."""
    stays = isinstance(value, Tensor) and not value.is_cpu
    return value.pin_memory() if hasattr(value, "pin_memory") and not stays else value


def pinned(batch: Any) -> Any:
    return _each_leaf(_pinned, batch)
