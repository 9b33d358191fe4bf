"""Modules as functions of their parameters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tenon
from tenon import _C, Tensor, _trees
from tenon.nn import Module

type _Place = tuple[dict[str, Any], str]


def _places(module: Module, prefix: str = "") -> Iterator[tuple[str, _Place]]:
    """Where each parameter and buffer is kept, under all of its names."""
    for table in module._parameters, module._buffers:
        for name in table:
            yield prefix + name, (table, name)
    for name, child in module._modules.items():
        if child is not None:
            yield from _places(child, f"{prefix}{name}.")


def _merged(given: object) -> dict[str, Tensor | None]:
    parts = given if isinstance(given, list | tuple) else [given]
    merged: dict[str, Tensor | None] = {}
    for part in parts:
        if not isinstance(part, Mapping):
            raise ValueError(
                f"functional_call: expected dicts of tensors, not {type(part).__name__}"
            )
        for name, tensor in part.items():
            if name in merged:
                raise ValueError(f"functional_call: {name} is in two of the dicts")
            if not isinstance(tensor, Tensor | None):
                raise TypeError(f"functional_call: {name} is {type(tensor).__name__}, not a Tensor")
            merged[name] = tensor
    return merged


def _tie(tensors: dict[str, Tensor | None], places: dict[str, _Place]) -> None:
    """Gives each tensor also to the other names of what it replaces."""
    own = {name: table[key] for name, (table, key) in places.items() if table[key] is not None}
    first: dict[int, str] = {}
    for name in own.keys() & tensors.keys():
        other = first.setdefault(id(own[name]), name)
        if tensors[other] is not tensors[name]:
            raise ValueError(
                f"functional_call: {' and '.join(sorted([other, name]))} are tied, and were given "
                "different tensors. Set tie_weights=False to untie them."
            )
    tensors.update({name: tensors[first[id(x)]] for name, x in own.items() if id(x) in first})


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """module(*args, **kwargs), with these tensors in place of its parameters and buffers.

    With `strict`, the names must be exactly the module's. No other thread may use it meanwhile.
    """
    tensors = _merged(parameter_and_buffer_dicts)
    places = dict(_places(module))
    if tie_weights:
        _tie(tensors, places)
    if strict:
        missing = [
            n for n, (table, key) in places.items() if table[key] is not None and n not in tensors
        ]
        unexpected = [name for name in tensors if name not in places]
        if missing or unexpected:
            raise RuntimeError(f"functional_call: missing {missing}, and unexpected {unexpected}")
    replaced = [(*places[name], tensor) for name, tensor in tensors.items() if name in places]
    originals = [(table, key, table[key]) for table, key, _ in replaced]
    try:
        for table, key, tensor in replaced:
            table[key] = tensor
        given = () if args is None else _trees.tuple_of(args)
        result = _C._without_checkpoints(lambda: module(*given, **(kwargs or {})))
        # The module may have assigned to a buffer.
        if isinstance(parameter_and_buffer_dicts, dict):
            for name in parameter_and_buffer_dicts.keys() & places.keys():
                table, key = places[name]
                parameter_and_buffer_dicts[name] = table[key]
        return result
    finally:
        for table, key, tensor in originals:
            table[key] = tensor


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and buffers of like models, stacked for vmap to run them as an ensemble."""
    if not models or any(
        type(model) is not type(models[0]) or model.training != models[0].training
        for model in models
    ):
        raise RuntimeError("stack_module_state: expected models of one class, all in one mode")

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        if any(table.keys() != tables[0].keys() for table in tables):
            raise RuntimeError("stack_module_state: the models' members have different names")
        return {
            name: tenon.stack([table[name].detach() for table in tables]).requires_grad_(
                first.requires_grad
            )
            for name, first in tables[0].items()
        }

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])
