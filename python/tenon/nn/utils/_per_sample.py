"""A gradient for each example of a batch, from one backward pass."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tenon import _C, Tensor, _trees
from tenon.nn._module import Module

type Rule = Callable[[Any, tuple[Any, ...], Tensor], Mapping[str, Tensor]]

_rules: dict[type[Module], Rule] = {}


def register_per_sample_rule[R: Rule](module_type: type[Module]) -> Callable[[R], R]:
    """Decorates `rule(module, args, grad_output)`, which gives a layer's per-sample gradients.

    `args` are the arguments of the layer's forward, by position. That returns one tensor. The rule
    returns a dict with a tensor [examples, ...] for each name in `module.named_parameters()`. It
    also serves subclasses that keep that forward.
    """
    if not isinstance(module_type, type) or not issubclass(module_type, Module):
        raise TypeError(f"register_per_sample_rule: expected a Module's class, not {module_type!r}")

    def register(rule: R) -> R:
        _rules[module_type] = rule
        return rule

    return register


def _rule_of(module: Module) -> Rule | None:
    for kind in type(module).__mro__:
        if kind in _rules:
            return _rules[kind]
        if "forward" in vars(kind):
            break
    return None


def _forward_by_rule(
    module: Module, forward: Callable[..., Any], rule: Rule, /, *args: Any, **kwargs: Any
) -> Tensor:
    name = type(module).__name__
    bound = inspect.signature(forward).bind(*args, **kwargs)
    bound.apply_defaults()
    args, kwargs = bound.args, bound.kwargs
    parameters = {key: p for key, p in module.named_parameters() if p.requires_grad}
    # The graph holds the tensors, and checks that they stay as they are.
    frame = [None if isinstance(x, Tensor) else x for x in args]

    def run() -> Tensor:
        result = forward(*args, **kwargs)
        if not isinstance(result, Tensor):
            raise TypeError(f"per-sample gradients: a rule needs {name} to return one Tensor")
        return result

    def gradients(inputs: list[Tensor | None], grad_output: Tensor) -> list[Tensor]:
        given = tuple(other if x is None else x for x, other in zip(inputs, frame, strict=True))
        found = rule(module, given, grad_output)
        for key in parameters:
            if not isinstance(found, Mapping) or not isinstance(found.get(key), Tensor):
                raise TypeError(
                    f"per-sample gradients: the rule of {name} gave no tensor for {key!r}"
                )
        return [found[key] for key in parameters]

    inputs = [x if isinstance(x, Tensor) else None for x in args]
    return _C._with_per_sample_rule(name, inputs, list(parameters.values()), run, gradients)


@contextlib.contextmanager
def _registered_rules(root: Module) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for module in root.modules() if _rules else ():
            if (rule := _rule_of(module)) is not None:
                own = vars(module)
                if "forward" in own:
                    undo.callback(own.update, forward=own["forward"])
                else:
                    undo.callback(own.pop, "forward")
                own["forward"] = functools.partial(_forward_by_rule, module, module.forward, rule)
        yield


def call_for_per_sample_grads(
    module: Module, batch_size: int | None = None, loss_reduction: str = "sum"
) -> Callable[..., Any]:
    """`module`, called such that backward gives each parameter a `grad_sample`, and no `grad`.

    That has the gradient of each example in dimension 0. `batch_size` is by default dimension 0 of
    all tensor arguments. If the loss is a mean over the batch, "mean" undoes its division.
    """
    if not isinstance(module, Module):
        raise TypeError(
            f"call_for_per_sample_grads: expected a Module, not {type(module).__name__}"
        )
    if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
        raise ValueError(
            f"call_for_per_sample_grads: batch_size is {batch_size!r}; expected None, or 1 or more"
        )
    if loss_reduction not in ("sum", "mean"):
        raise ValueError(
            f"call_for_per_sample_grads: loss_reduction is {loss_reduction!r}; "
            "expected 'sum' or 'mean'"
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        given = [*_trees.named_leaves(args, "args"), *_trees.named_leaves(kwargs, "kwargs")]
        size = batch_size or _C._batch_size_of([(n, x) for n, x in given if isinstance(x, Tensor)])
        with _registered_rules(module):
            return _C._call_for_per_sample_grads(
                lambda: module(*args, **kwargs),
                list(module.named_parameters()),
                size,
                loss_reduction,
            )

    return call
