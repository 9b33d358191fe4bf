"""What all optimizers share: groups, state, and saving both."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tenon import Tensor
from tenon.optim import _flat

__all__ = ["Optimizer"]

type _Params = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


class Optimizer:
    """The base of optimizers. A subclass defines `step`, over `param_groups` and `state`.

    `params` holds tensors, pairs of a name and a tensor, or groups: dictionaries with "params" and
    the options in which they differ from `defaults`.
    """

    def __init__(self, params: _Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("optimizer: expected an iterable of tensors or groups, not a tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer: there are no parameters")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __repr__(self) -> str:
        groups = [
            {**group, "params": len(group["params"])} for group in self.state_dict()["param_groups"]
        ]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds leaves that are not there yet. Options that are left out take their defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"add_param_group: expected a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("add_param_group: a set has no order to save its state in. Use a list.")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(param, tuple) for param in params):
            param_group["param_names"] = [name for name, _ in params]
            params = [param for _, param in params]
        known = {id(param) for param in self._parameters()}
        for index, param in enumerate(params):
            if not isinstance(param, Tensor):
                raise TypeError(f"add_param_group: parameter {index} is {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"add_param_group: parameter {index} is not a leaf")
            if id(param) in known:
                raise ValueError(f"add_param_group: parameter {index} is in the optimizer already")
            known.add(id(param))
        param_group.update(self.defaults | param_group, params=params)
        self._check_options(param_group)
        self.param_groups.append(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient. Calls `closure` first, for its result."""
        raise NotImplementedError(f"{type(self).__name__} has no step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or fills them with zeros."""
        for param in self._parameters():
            param.grad_sample = None
            if set_to_none:
                param.grad = None
            elif (grad := param.grad) is not None:
                param.grad = (grad.detach() if grad.requires_grad else grad).zero_()

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, by each parameter's position. The tensors are not copies."""
        params = self._parameters()
        position = {id(param): index for index, param in enumerate(params)}
        return {
            "state": {
                i: self.state[param] for i, param in enumerate(params) if param in self.state
            },
            "param_groups": [
                {**group, "params": [position[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copies the options and the state. If they do not fit, raises and changes nothing."""
        saved_groups = state_dict["param_groups"]
        sizes = [len(group["params"]) for group in self.param_groups]
        if (saved_sizes := [len(group["params"]) for group in saved_groups]) != sizes:
            raise ValueError(
                f"load_state_dict: the groups have {sizes} parameters, and were saved with "
                f"{saved_sizes}"
            )
        groups = [
            {**group, **copy.deepcopy(saved), "params": group["params"]}
            for group, saved in zip(self.param_groups, saved_groups, strict=True)
        ]
        for group in groups:
            self._check_options(group)
        keys = [key for group in saved_groups for key in group["params"]]
        params = dict(zip(keys, self._parameters(), strict=True))
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, entries in state_dict["state"].items():
            if key not in params:
                raise ValueError(f"load_state_dict: there is state for an unknown parameter, {key}")
            for name, value in entries.items():
                state[params[key]][name] = self._restored(params[key], name, value)
        self.state, self.param_groups = state, groups

    def flat_state_dict(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        """The tensors and the numbers of state_dict(), under the names that C++ gives them."""
        return _flat.flattened(self.state_dict())

    def load_flat_state_dict(
        self, tensors: Mapping[str, Tensor], numbers: Mapping[str, float]
    ) -> None:
        """Options that are no numbers stay as they are."""
        groups = self.state_dict()["param_groups"]
        self.load_state_dict(_flat.nested_from(tensors, numbers, groups, self.defaults))

    def _parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _check_options(self, group: Mapping[str, Any]) -> None:
        """Raises ValueError for an option that is out of range."""

    def _restored(self, param: Tensor, name: str, value: Any) -> Any:
        """A copy of a saved entry of `param`'s state."""
        if not isinstance(value, Tensor) or name == "step":
            return copy.deepcopy(value)
        dtype = param.dtype if value.is_floating_point() or value.is_complex() else value.dtype
        return value.detach().to(param.device, dtype).clone()
