"""A graph of ATen's ops, which runs once under Tenon's capture and from then on without PyTorch."""

import itertools
import warnings
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule

_graphs = torch.ops.tenon_graphs
_replay = _graphs.replay.default
_alive: "weakref.WeakValueDictionary[int, Replayed]" = weakref.WeakValueDictionary()
_serial = itertools.count()


@dataclass(frozen=True)
class Options:
    # Whether it is an error to run eagerly.
    fullgraph: bool = False
    # The most captures of one graph. After them, a call that fits none runs eagerly.
    recompile_limit: int = 8

    def __post_init__(self) -> None:
        if not isinstance(self.fullgraph, bool):
            raise TypeError(f"fullgraph is {self.fullgraph!r}; expected True or False")
        if type(self.recompile_limit) is not int or self.recompile_limit < 1:
            raise ValueError(f"recompile_limit is {self.recompile_limit!r}; expected 1 or more")


class _Captured:
    """One run's ops, and those of its results that are no tensors."""

    def __init__(self, number: int, numbers: list[str], cause: str, results: object) -> None:
        self.number = number
        self.numbers = numbers
        self.cause = cause
        self._is_one = not isinstance(results, tuple | list)
        listed = _listed(results)
        self._others = [(i, x) for i, x in enumerate(listed) if not isinstance(x, torch.Tensor)]
        weakref.finalize(self, _graphs.release, number)

    def results(self, tensors: list[Any]) -> Any:
        for position, value in self._others:
            tensors.insert(position, value)
        return tensors[0] if self._is_one else tuple(tensors)


def _listed(results: object) -> Sequence[object]:
    return results if isinstance(results, tuple | list) else (results,)


def _tensors(values: Sequence[object]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _attributes(module: GraphModule) -> Iterator[object]:
    """Its constants and its nested graphs, and theirs."""
    for node in module.graph.nodes:
        if node.op == "get_attr":
            yield (value := attrgetter(node.target)(module))
            if isinstance(value, GraphModule):
                yield from _attributes(value)


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, torch.Tensor | int | float | GraphModule)


class Replayed:
    def __init__(self, name: str, module: Any, options: Options, refusal: str = "") -> None:
        self._name = name
        self._module = module
        self._options = options
        attributes = list(_attributes(module))
        self._constants = [x for x in _tensors(attributes) if x.device.type == "tenon"]
        graphs = [module, *(x for x in attributes if isinstance(x, GraphModule))]
        targets = {node.target for each in graphs for node in each.graph.nodes}
        # Why nothing more is captured.
        self._refusal = refusal or _hidden_effect(targets)
        self._captured: tuple[_Captured, ...] = ()
        self._fallbacks: list[str] = []
        _alive[next(_serial)] = self

    def __call__(self, *arguments: object) -> Any:
        tensors = _tensors(arguments) + self._constants
        # As text, so that -0.0 and NaN compare as their bits do.
        numbers = [repr(x) for x in arguments if not isinstance(x, torch.Tensor)]
        cause = "" if self._captured else "it is new"
        for captured in self._captured:
            if captured.numbers == numbers:
                results, mismatch = _replay(captured.number, tensors)
                if not mismatch:
                    return captured.results(results)
                cause = cause or mismatch
        cause = cause or f"its sizes and numbers are {', '.join(numbers)}"
        if not self._refusal and len(self._captured) >= self._options.recompile_limit:
            self._refusal = f"it has reached its limit of {len(self._captured)}, and now {cause}"
        if not all(map(_is_plain, arguments)):
            self._refusal = "it takes something that is neither a tensor nor a number"
        if reason := self._refusal or _graphs.begin(tensors):
            self._fall_back(reason)
            return self._module(*arguments)
        return self._capture(arguments, numbers, cause)

    def _capture(self, arguments: Sequence[object], numbers: list[str], cause: str) -> Any:
        try:
            results = self._module(*arguments)
            if all(map(_is_plain, _listed(results))):
                number, reason = _graphs.finish(_tensors(_listed(results)))
            else:
                number, reason = 0, "it gives something that is neither a tensor nor a number"
        finally:
            _graphs.cancel()
        if reason:
            self._refusal = reason
            self._fall_back(reason)
        else:
            self._captured = (_Captured(number, numbers, cause, results), *self._captured)
        return results

    def _fall_back(self, reason: str) -> None:
        if self._options.fullgraph:
            raise RuntimeError(f"tenon cannot capture a {self._name} graph, as {reason}")
        if reason not in self._fallbacks:
            self._fallbacks.append(reason)
            warnings.warn(f"tenon runs a {self._name} graph eagerly, as {reason}", stacklevel=2)

    def explain(self) -> str:
        parts = [
            f"{self._name} graph, as {captured.cause}: "
            + _graphs.describe(captured.number).removeprefix("forward ")
            for captured in reversed(self._captured)
        ]
        parts += [f"a {self._name} graph ran eagerly, as {why}\n" for why in self._fallbacks]
        return "".join(parts)


def _hidden_effect(targets: set[object]) -> str:
    """A replay repeats only what reached the device, and a library's op may do anything."""
    for target in sorted(targets, key=str):
        if target is torch.ops.higher_order.with_effects:
            return "one of its ops has a side effect, such as printing"
        if isinstance(target, torch._ops.OpOverload) and target.namespace not in ("aten", "prims"):
            return f"it calls {target}, which may do more than Tenon can see"
    return ""


def explain() -> str:
    return "".join(graph.explain() for graph in list(_alive.values()))
