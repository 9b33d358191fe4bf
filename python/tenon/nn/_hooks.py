"""What runs around a module's forward and backward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tenon import _C, Tensor, _trees, is_grad_enabled
from tenon.autograd import Function

type _Gradients = tuple[Tensor | None, ...]


@dataclass(eq=False)
class Hook:
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class RemovableHandle:
    """Removes a hook when asked to, or at the end of a `with` block."""

    def __init__(self, hooks: list[Hook], hook: Hook, prepend: bool) -> None:
        hooks.insert(0 if prepend else len(hooks), hook)
        self._hooks, self._hook = hooks, hook

    def remove(self) -> None:
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _needs_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _watched(values: Sequence[Any], callback: Callable[[_Gradients], _Gradients]) -> list[Any]:
    """Stand-ins for `values`, whose gradients pass through `callback` together."""
    places = [i for i, value in enumerate(values) if _needs_grad(value)]
    count = len(values)

    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        # Copies, so that a later layer may work in place.
        return tuple(tensor.clone() for tensor in tensors)

    def backward(ctx: Any, *grads: Tensor | None) -> _Gradients:
        by_place = dict(zip(places, grads, strict=True))
        replaced = callback(tuple(by_place.get(i) for i in range(count)))
        return tuple(replaced[i] for i in places)

    result = list(values)
    if places:
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type("BackwardHook", (Function,), methods)
        for place, tensor in zip(places, function.apply(*(values[i] for i in places)), strict=True):
            result[place] = tensor
    return result


def _through(hooks: list[Hook], module: object, grads: _Gradients, *more: _Gradients) -> _Gradients:
    for hook in tuple(hooks):
        if (replaced := hook.function(module, grads, *more)) is not None:
            if len(replaced) != len(grads):
                raise RuntimeError(f"a hook gave {len(replaced)} gradients for {len(grads)}")
            grads = tuple(replaced)
    return grads


class _BackwardWatch:
    """The backward hooks of one call."""

    def __init__(self, module: object, hooks: "Hooks", args: tuple[Any, ...]) -> None:
        self.module, self.hooks = module, hooks
        self.input_count = len(args)
        self.reaches_inputs = any(map(_needs_grad, args))
        self.grad_output: _Gradients | None = None

    def at_outputs(self, grads: _Gradients) -> _Gradients:
        grads = self.grad_output = _through(self.hooks.before_backward, self.module, grads)
        if not self.reaches_inputs:
            self.at_inputs((None,) * self.input_count)
        return grads

    def at_inputs(self, grads: _Gradients) -> _Gradients:
        # A pass of a higher order comes here without going through the outputs.
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:
            return grads
        return _through(self.hooks.after_backward, self.module, grads, grad_output)


@dataclass
class Hooks:
    before: list[Hook] = field(default_factory=list)
    after: list[Hook] = field(default_factory=list)
    before_backward: list[Hook] = field(default_factory=list)
    after_backward: list[Hook] = field(default_factory=list)

    def call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Goes over copies of the lists, as a hook may remove itself."""
        pending = list(self.after)
        result = watch = None

        def finish(hook: Hook) -> Any:
            return hook.function(module, args, *([kwargs] if hook.with_kwargs else []), result)

        try:
            for hook in tuple(self.before):
                if hook.with_kwargs:
                    args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
                elif (replaced := hook.function(module, args)) is not None:
                    args = _trees.tuple_of(replaced)
            if (self.before_backward or self.after_backward) and is_grad_enabled():
                _C._give_up_capture("it calls a module that has a backward hook")
                watch = _BackwardWatch(module, self, args)
                args = tuple(_watched(args, watch.at_inputs))
            result = module.forward(*args, **kwargs)
            while pending:
                if (replaced := finish(pending.pop(0))) is not None:
                    result = replaced
        except Exception:
            for hook in pending:
                if hook.always_call:
                    finish(hook)
            raise
        if watch is None:
            return result
        if not isinstance(result, Tensor | tuple):
            raise TypeError("a module with backward hooks has to return a tensor or a tuple")
        outputs = _watched(_trees.tuple_of(result), watch.at_outputs)
        return getattr(result, "_make", tuple)(outputs) if isinstance(result, tuple) else outputs[0]
