"""State in the form that checkpoints and C++ have: `param_groups.0.betas.1`, `state.3.exp_avg`."""

from collections.abc import Mapping
from typing import Any

from tenon import Tensor

# Options that say how a step is run, or that the class settles in C++. A state may lack them.
_OPTIONAL = {"foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay"}


def numbers_of(group: Mapping[str, Any]) -> dict[str, float]:
    """The options of a group that are numbers, or sequences of them."""
    numbers = {}
    for name, value in group.items():
        if name in ("params", "param_names"):
            continue
        if isinstance(value, tuple | list):
            numbers.update(numbers_of({f"{name}.{i}": item for i, item in enumerate(value)}))
        elif hasattr(value, "__float__"):
            numbers[name] = float(value)
    return numbers


def flattened(nested: Mapping[str, Any]) -> tuple[dict[str, Tensor], dict[str, float]]:
    tensors, numbers = {}, {}
    for index, state in nested["state"].items():
        for name, value in state.items():
            if isinstance(value, Tensor):
                tensors[f"state.{index}.{name}"] = value
            elif isinstance(value, int | float):
                numbers[f"state.{index}.{name}"] = float(value)
            elif value is not None:
                raise TypeError(f"flat_state_dict: the state {name} is neither tensor nor number")
    for index, group in enumerate(nested["param_groups"]):
        for name, number in numbers_of({**group, "size": len(group["params"])}).items():
            numbers[f"param_groups.{index}.{name}"] = number
    return tensors, numbers


def _like(present: object, number: float) -> float:
    """A flag stays a flag, and a count a count."""
    if isinstance(present, bool):
        return bool(number)
    return int(number) if isinstance(present, int) and float(number).is_integer() else number


def _group_from(
    saved: dict[str, float], index: int, present: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    if missing := {"size", *numbers_of(defaults)} - _OPTIONAL - saved.keys():
        raise ValueError(f"load_state_dict: the state has no param_groups.{index}.{min(missing)}")
    if (size := saved.pop("size")) != len(present["params"]):
        raise ValueError(
            f"load_state_dict: group {index} has {len(present['params'])} parameters, and was "
            f"saved with {size:g}"
        )
    group = dict(present)
    for name, value in present.items():
        if isinstance(value, tuple | list) and name != "params":
            group[name] = type(value)(
                _like(item, saved.pop(f"{name}.{i}")) if f"{name}.{i}" in saved else item
                for i, item in enumerate(value)
            )
    return group | {name: _like(present.get(name), number) for name, number in saved.items()}


def nested_from(
    tensors: Mapping[str, Tensor],
    numbers: Mapping[str, float],
    groups: list[dict[str, Any]],
    defaults: Mapping[str, Any],
) -> dict[str, Any]:
    """The inverse of `flattened`. `groups`, from a state dict, give the types and all else."""
    state: dict[int, dict[str, Any]] = {}
    saved: list[dict[str, float]] = [{} for _ in groups]
    entries: dict[str, Any] = {**tensors, **numbers}
    for key, value in entries.items():
        kind, _, rest = key.partition(".")
        index, _, name = rest.partition(".")
        if kind == "state" and index.isdecimal():
            state.setdefault(int(index), {})[name] = value
        elif kind == "param_groups" and index.isdecimal() and int(index) < len(groups):
            saved[int(index)][name] = float(value)
        else:
            raise ValueError(f"load_state_dict: an optimizer of {len(groups)} groups has no {key}")
    return {
        "state": state,
        "param_groups": [
            _group_from(saved[i], i, group, defaults) for i, group in enumerate(groups)
        ],
    }
