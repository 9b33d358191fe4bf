"""The base of all layers and models."""

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import tenon
from tenon import Tensor
from tenon._types import DeviceLike, cuda_device
from tenon.nn import _state_dict
from tenon.nn._hooks import Hook, Hooks, RemovableHandle
from tenon.nn.parameter import Parameter

_TABLES = ("_parameters", "_buffers", "_modules")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A tree of parameters, buffers and modules, each registered by assigning it to an attribute.

    A subclass defines `forward`, and is called like a function.
    """

    __module__ = "tenon.nn"
    training: bool
    forward: Callable[..., Any]
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent: set[str]
    _hooks: Hooks | None = None
    _compiled: Callable[..., Any] | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        vars(made).update({table: {} for table in _TABLES}, training=True, _non_persistent=set())
        return made

    def __init__(self) -> None:
        """Has nothing left to do, so attributes may be set before it is called."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._compiled is not None:
            return self._compiled(self, *args, **kwargs)
        if self._hooks is None:
            return self.forward(*args, **kwargs)
        return self._hooks.call(self, args, kwargs)

    def _call_eagerly(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._hooks is None:
            return self.forward(*args, **kwargs)
        return self._hooks.call(self, args, kwargs)

    def compile(self, **settings: Any) -> None:
        """Compiles its calls from now on. The settings are those of tenon.compile."""
        self._compiled = tenon.compile(Module._call_eagerly, **settings)
        self._compiled.__name__ = self._compiled.__qualname__ = type(self).__name__

    # Members

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        for table in _TABLES:
            if name in own.get(table, ()):
                return own[table][name]
        if name == "forward":
            return self._no_forward
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter) or name in self._parameters:
            table = "_parameters"
        elif isinstance(value, Module) or name in self._modules:
            table = "_modules"
        elif name in self._buffers:
            table = "_buffers"
        else:
            super().__setattr__(name, value)
            return
        self._register(table, name, value, replaces=True)

    def __delattr__(self, name: str) -> None:
        self._non_persistent.discard(name)
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        members = [name for table in _TABLES for name in vars(self)[table] if name.isidentifier()]
        return [*super().__dir__(), *members]

    def _register(self, table: str, name: str, value: object, replaces: bool = False) -> None:
        kind = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}[table]
        if not isinstance(name, str):
            raise TypeError(f"the name of a module's member is a string, not {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"'{name}' takes a {kind.__name__} or None, not {type(value).__name__}")
        if not name or "." in name:
            raise KeyError(f"a module's member needs a name without a dot, not '{name}'")
        if name not in vars(self)[table] and hasattr(self, name):
            if not replaces or hasattr(type(self), name):
                raise KeyError(f"{type(self).__name__} already has an attribute '{name}'")
            delattr(self, name)
        vars(self)[table][name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not learned. Unless `persistent`, state_dict() leaves it out."""
        self._register("_buffers", name, tensor)
        (self._non_persistent.discard if persistent else self._non_persistent.add)(name)

    def add_module(self, name: str, module: "Module | None") -> None:
        self._register("_modules", name, module)

    register_module = add_module

    def _find[T](self, target: str, kind: type[T]) -> T:
        found: Any = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        if not isinstance(found, kind):
            raise AttributeError(f"'{target}' is no {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> "Module":
        """The module at a dotted path, such as "layers.0.norm"."""
        return self._find(target, Module)

    def get_parameter(self, target: str) -> Parameter:
        return self._find(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        return self._find(target, Tensor)

    # Traversal. What is registered under several names comes once, under the first.

    def named_modules(
        self, memo: set["Module"] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, parents first."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _members(
        self, table: str, prefix: str, recurse: bool, distinct: bool
    ) -> Iterator[tuple[str, Any]]:
        seen: set[object] = set()
        for path, module in (
            self.named_modules(None, prefix, distinct) if recurse else [(prefix, self)]
        ):
            for name, member in vars(module)[table].items():
                if member is not None and not (distinct and member in seen):
                    seen.add(member)
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._members("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._members("_buffers", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return self._members("_modules", "", False, True)

    def modules(self, remove_duplicate: bool = True) -> Iterator["Module"]:
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on each module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        """Switches the whole tree between training and evaluation, for dropout and batch norm."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode is True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter.grad_sample = None
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else parameter.grad.detach().zero_()

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Parameters stay the same objects. Buffers, which a caller may hold too, are replaced."""
        with tenon.no_grad():
            for parameter in self.parameters():
                grad = None if parameter.grad is None else fn(parameter.grad)
                converted = fn(parameter)
                if grad is not None and converted.is_sparse:
                    # A sparse gradient is coalesced, and needs the indices of its tensor.
                    converted = converted.coalesce()
                if converted is not parameter:
                    parameter.data = converted
                parameter.grad = grad
        buffers = {buffer: fn(buffer) for buffer in self.buffers()}
        for module in self.modules():
            module._buffers.update(
                {k: buffers[v] for k, v in module._buffers.items() if v is not None}
            )
        return self

    def to(
        self,
        *args: Any,
        device: DeviceLike = None,
        dtype: tenon.dtype | None = None,
        non_blocking: bool = False,
        memory_format: tenon.memory_format | None = None,
    ) -> Self:
        """Moves the module in place to a device, a floating-point dtype, or those of a tensor.

        Parameters keep their identity, so tied weights and optimizers survive.
        """
        for argument in args:
            match argument:
                case Tensor():
                    device, dtype = argument.device, argument.dtype
                case tenon.dtype():
                    dtype = argument
                case bool():
                    non_blocking = argument
                case _ if argument is not None:
                    device = tenon.device(argument)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"to: a module needs a floating-point dtype, not {dtype}")
        ranks = {tenon.channels_last: (4,), tenon.channels_last_3d: (5,)}

        def convert(tensor: Tensor) -> Tensor:
            wanted = dtype if tensor.is_floating_point() else None
            tensor = tensor.to(device=device, dtype=wanted, non_blocking=non_blocking)
            if memory_format is not None and tensor.dim() in ranks.get(memory_format, (4, 5)):
                return tensor.to(memory_format=memory_format)
            return tensor

        return self._apply(convert)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        return self.to(cuda_device(device))

    def half(self) -> Self:
        return self.to(tenon.float16)

    def bfloat16(self) -> Self:
        return self.to(tenon.bfloat16)

    def float(self) -> Self:
        return self.to(tenon.float32)

    def double(self) -> Self:
        return self.to(tenon.float64)

    # State

    def state_dict(
        self,
        *,
        destination: dict[str, Tensor] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Tensor]:
        """Parameters and persistent buffers under all of their names: detached, but not copied."""
        result = OrderedDict() if destination is None else destination
        for key, (_, _, tensor) in _state_dict.entries_of(self).items():
            result[prefix + key] = tensor if keep_vars else tensor.detach()
        return result

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> _state_dict.IncompatibleKeys:
        """Copies the values in, or with `assign` takes the tensors themselves.

        If a shape or layout differs, or with `strict` a key, it raises RuntimeError, names every
        mismatch, and has changed nothing.
        """
        return _state_dict.load(self, state_dict, strict, assign)

    # Hooks

    def _all_hooks(self) -> Hooks:
        if self._hooks is None:
            self._hooks = Hooks()
        return self._hooks

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args[, kwargs])` runs before forward, and may return new arguments."""
        return RemovableHandle(self._all_hooks().before, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """`hook(module, args[, kwargs], output)` runs after forward, and may return an output."""
        entry = Hook(hook, with_kwargs, always_call)
        return RemovableHandle(self._all_hooks().after, entry, prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_output)` may return a new grad_output."""
        return RemovableHandle(self._all_hooks().before_backward, Hook(hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` may return a new grad_input."""
        return RemovableHandle(self._all_hooks().after_backward, Hook(hook), prepend)

    def extra_repr(self) -> str:
        """The settings that repr() shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        body = "\n".join(lines)
        if self._modules or len(lines) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{type(self).__name__}({body})"
