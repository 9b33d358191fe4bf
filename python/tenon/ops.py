"""The ops that plugins add, as `tenon.ops.PLUGIN.NAME(...)`."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, SupportsFloat

from tenon import _C
from tenon._errors import SetupError
from tenon._tensor import Tensor

__all__ = ["VendorOp"]


def _as_bool(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _as_int(value: Any) -> int:
    if isinstance(value, bool | Tensor) or not -(2**63) <= operator.index(value) < 2**63:
        raise TypeError
    return operator.index(value)


def _as_float(value: Any) -> float:
    # A tensor would lose its gradient here.
    if isinstance(value, bool | Tensor) or not isinstance(value, SupportsFloat):
        raise TypeError
    return float(value)


def _as_ints(value: Any) -> list[int]:
    return [_as_int(x) for x in (value if isinstance(value, list | tuple) else [value])]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "bool": _as_bool,
    "int": _as_int,
    "float": _as_float,
    "ints": _as_ints,
}


class VendorOp:
    """Takes the op's inputs and then its attributes, by position or by name."""

    def __init__(self, op: _C._VendorOp) -> None:
        self._op = op
        self._inputs = dict(op.inputs())
        self._attributes = op.attributes()
        self._names = [*self._inputs, *(name for name, _, _ in self._attributes)]
        self._defaults = {name: None for name, optional in self._inputs.items() if optional}
        self._defaults |= {name: x for name, _, x in self._attributes if x is not None}
        self.__doc__ = f"{op.signature()}\n\n{op.doc().decode(errors='replace')}".strip()

    def __repr__(self) -> str:
        return f"<op {self._op.signature()}>"

    def _refuse(self, why: str) -> TypeError:
        return TypeError(f"{self._op.signature()}: {why}")

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._names):
            raise self._refuse(f"{len(args)} arguments are too many")
        given = dict(zip(self._names, args, strict=False))
        for name in kwargs:
            if name in given or name not in self._names:
                raise self._refuse(
                    f"{name} is {'given twice' if name in given else 'no parameter'}"
                )
        given = self._defaults | given | kwargs
        for name in self._names:
            if name not in given:
                raise self._refuse(f"{name} is missing")
        return given

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """The result: a tensor, or a tuple if the op has several outputs."""
        if _C._has_overrider(arguments := (*args, *kwargs.values())):
            return _C._call_overriders(self, arguments, args, kwargs)
        given = self._bind(args, kwargs)
        for name, optional in self._inputs.items():
            if not isinstance(given[name], Tensor) and not (optional and given[name] is None):
                raise self._refuse(f"{name} must be a Tensor, not {type(given[name]).__name__}")
        attributes = []
        for name, kind, _ in self._attributes:
            try:
                attributes.append(_CONVERTERS[kind](given[name]))
            except TypeError:
                raise self._refuse(f"{name} must be {kind}, not {given[name]!r}") from None
        outputs = self._op.call([given[name] for name in self._inputs], attributes)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def register_backward[F: Callable[..., Any] | None](self, function: F) -> F:
        """Makes `function(call, *grad_outputs)` the derivative of later calls; None undoes that.

        `call` has the inputs, attributes and outputs under their names. The function returns one
        gradient or None for each input. This works as a decorator too.
        """
        if function is None:
            self._op.register_backward(None)
            return function
        if not callable(function):
            raise self._refuse(f"a backward must be callable, not {type(function).__name__}")
        names = [*self._names, *(name for name, _ in self._op.outputs())]

        def backward(
            inputs: list[Any], attributes: list[Any], outputs: list[Any], grads: list[Tensor]
        ) -> list[Tensor | None]:
            call = SimpleNamespace(**dict(zip(names, inputs + attributes + outputs, strict=True)))
            result = function(call, *grads)
            gradients = list(result) if isinstance(result, tuple | list) else [result]
            if not all(x is None or isinstance(x, Tensor) for x in gradients):
                raise self._refuse("its backward must return a Tensor or None for each input")
            return gradients

        self._op.register_backward(backward)
        return function

    def register_vmap[F: Callable[..., Any] | None](self, function: F) -> F:
        """Has vmap call `function(in_dims, *inputs, *attributes)` and not loop; None undoes that.

        `in_dims` has 0 for each input with the examples in that dimension, and None for the others.
        All results must have them in dimension 0. This works as a decorator too.
        """
        if function is None:
            self._op.register_vmap(None)
            return function
        if not callable(function):
            raise self._refuse(f"a rule must be callable, not {type(function).__name__}")

        def rule(inputs: list[Any], attributes: list[Any], in_dims: list[Any]) -> list[Tensor]:
            result = function(tuple(in_dims), *inputs, *attributes)
            results = list(result) if isinstance(result, tuple | list) else [result]
            if not all(isinstance(x, Tensor) for x in results):
                raise self._refuse("its rule for vmap must return a Tensor for each output")
            return results

        self._op.register_vmap(rule)
        return function


class _PluginOps:
    def __init__(self, plugin: str) -> None:
        ops = {op.name().partition(".")[2]: VendorOp(op) for op in _C._vendor_ops(plugin)}
        self._summary = f"{plugin} has {', '.join(ops) or 'no ops of its own'}"
        vars(self).update(ops)

    def __repr__(self) -> str:
        return f"<{self._summary}>"

    def __getattr__(self, name: str) -> VendorOp:
        raise AttributeError(f"there is no op {name}: {vars(self).get('_summary')}")


_plugins: dict[str, _PluginOps] = {}


def __getattr__(plugin: str) -> _PluginOps:
    if plugin.startswith("_"):
        raise AttributeError(f"module 'tenon.ops' has no attribute '{plugin}'")
    if plugin not in _plugins:
        try:
            _plugins[plugin] = _PluginOps(plugin)
        except SetupError as error:
            raise AttributeError(f"tenon.ops.{plugin}: {error}") from error
    return _plugins[plugin]
