"""Functions with a backward of their own."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tenon import _C, Tensor, _trees
from tenon._modes import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

type _Tensors = Sequence[Tensor | None]


def _tensors_in(values: Sequence[object]) -> _Tensors:
    return [value if isinstance(value, Tensor) else None for value in values]


def _in_class_of(returned: Tensor, recorded: Tensor) -> Tensor:
    """A subclass that forward returned stays, with its attributes. A Parameter does not."""
    cls = type(returned)
    if type(recorded) is cls or cls is Tensor or not _C._is_overriding_type(cls):
        return recorded
    made = recorded.as_subclass(cls)
    vars(made).update(vars(returned))
    return made


def _check_tensors(
    caller: str, values: Sequence[object], error: type[Exception] = TypeError
) -> None:
    for index, value in enumerate(values):
        if not isinstance(value, Tensor | None):
            raise error(f"{caller}: item {index} is {type(value).__name__}, not a Tensor or None")


class FunctionCtx:
    """What forward tells backward. Anything but tensors can be kept as an attribute of it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: _Tensors = ()
        self._for_jvp: _Tensors | None = None
        self._dirty: _Tensors = ()
        self._non_differentiable: _Tensors = ()
        self._materializes = True
        # The graph owns this object, so it has the saved tensors only during backward.
        self._saved_by_thread: dict[int, _Tensors | None] = {}

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Backward is an error if one of them is changed in place before it."""
        _check_tensors("save_for_backward", tensors)
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """What jvp finds in saved_tensors. By default it finds those of save_for_backward."""
        _check_tensors("save_for_forward", tensors)
        self._for_jvp = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that forward changes in place, which it also has to return."""
        _check_tensors("mark_dirty", tensors)
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names outputs that do not require grad."""
        _check_tensors("mark_non_differentiable", tensors)
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output without a gradient gets zeros, as by default, or None."""
        self._materializes = bool(value)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """In backward: what save_for_backward was given."""
        saved = self._saved_by_thread.get(threading.get_ident())
        if saved is None:
            raise RuntimeError("saved_tensors can be read only in backward")
        return tuple(saved)

    def _take_marks(self) -> tuple[_Tensors, _Tensors, _Tensors, bool]:
        marks = self._to_save, self._dirty, self._non_differentiable, self._materializes
        self._to_save = self._dirty = self._non_differentiable = ()
        return marks


def _run_rule(
    function: type["Function"], rule: str, ctx: FunctionCtx, saved: _Tensors, gradients: _Tensors
) -> _Tensors:
    thread = threading.get_ident()
    outer = ctx._saved_by_thread.get(thread)
    ctx._saved_by_thread[thread] = saved
    try:
        results = _trees.tuple_of(getattr(function, rule)(ctx, *gradients))
    finally:
        ctx._saved_by_thread[thread] = outer
    _check_tensors(f"the result of {function.__name__}.{rule}", results, RuntimeError)
    return results


class Function:
    """Subclass it with static `forward` and `backward` methods, and call `apply`.

    `forward(ctx, *args)` is not recorded, and returns a value or a tuple. With a static
    `setup_context(ctx, inputs, output)`, it takes no `ctx`. `backward(ctx, *grad_outputs)` returns
    a gradient or None for each argument; made of Tenon's ops, it can be differentiated in turn.
    `jvp(ctx, *tangents)` is optional, and returns a tangent for each result.
    """

    forward: ClassVar[Callable[..., Any]]
    jvp: ClassVar[Callable[..., Any] | None] = None
    setup_context: ClassVar[Callable[..., Any] | None] = None

    @classmethod
    def backward(cls, ctx: Any, /, *grad_outputs: Any, **unused: Any) -> Any:
        raise NotImplementedError(f"{cls.__name__} has no backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs forward, and records it as one node of the graph."""
        if not hasattr(cls, "forward"):
            raise NotImplementedError(f"{cls.__name__} has no forward")
        if cls.setup_context is not None:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(f"{cls.__name__}.apply takes no keyword arguments")
        inputs = _tensors_in(args)
        ctx = FunctionCtx(tuple(x is not None and x.requires_grad for x in inputs))
        result: Any = None

        def forward() -> tuple[_Tensors, _Tensors, _Tensors, _Tensors, bool]:
            nonlocal result
            if cls.setup_context is None:
                result = cls.forward(ctx, *args)
            else:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
            return _tensors_in(_trees.tuple_of(result)), *ctx._take_marks()

        def jvp(saved: _Tensors, tangents: _Tensors) -> _Tensors:
            return _run_rule(cls, "jvp", ctx, ctx._for_jvp or saved, tangents)

        backward = functools.partial(_run_rule, cls, "backward", ctx)
        tensors = _C._apply_function(
            cls.__name__, inputs, forward, backward, jvp if cls.jvp else None
        )
        ctx._for_jvp = None
        outputs = tuple(
            value if tensor is None else _in_class_of(value, tensor)
            for value, tensor in zip(_trees.tuple_of(result), tensors, strict=True)
        )
        return outputs if isinstance(result, tuple) else outputs[0]


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a backward that cannot be differentiated. It is not recorded, and trying raises."""

    class OnceDifferentiable(Function):
        @staticmethod
        def forward(ctx: Any, results: Any, *sources: Tensor | None) -> Any:
            return results[0]

        @staticmethod
        def backward(*unused: Any, **keywords: Any) -> Any:
            raise RuntimeError(f"{fn.__qualname__} is marked once_differentiable")

    @functools.wraps(fn)
    def unrecorded(ctx: FunctionCtx, *grad_outputs: Any) -> Any:
        with no_grad():
            results = fn(ctx, *grad_outputs)
        if not _C.is_grad_enabled():
            return results
        return OnceDifferentiable.apply([results], *grad_outputs, *ctx.saved_tensors)

    return unrecorded
