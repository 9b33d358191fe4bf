"""A compiled module is the module over again: it has a subclass of its class and shares its
attributes, so parameters, keys, modes and hooks are the original's. Only its calls differ."""

import types
from typing import Any

from tenon.compiler._function import CompiledFunction, Settings
from tenon.nn.parallel import DistributedDataParallel


class _Compiled:
    __slots__ = ()
    _compiled_call: CompiledFunction

    def __init_subclass__(cls) -> None:
        """Keeps the module's own from running, which may want arguments or keep a list."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """A method that makes another of its `type(self)` gets one of the original class."""
        return cls.__bases__[1](*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled_call(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return compiled_module, (self._orig_mod, self._compiled_call._settings)

    @property
    def _orig_mod(self) -> Any:
        """PyTorch's name for the original."""
        return self._compiled_call.__wrapped__


def compiled_module(module: Any, settings: Settings) -> Any:
    if isinstance(module, _Compiled):
        module = module._orig_mod
    plain = type(module)
    members: dict[str, Any] = {"__module__": plain.__module__, "__doc__": plain.__doc__}
    if isinstance(module, DistributedDataParallel):
        # No graph holds a collective, so the wrapper runs as it is, around a compiled module.
        call = compiled_module(module.module, settings)._compiled_call
        members.update(__call__=plain.__call__, _call_module=staticmethod(call), _orig_mod=module)
    else:
        call = CompiledFunction(module, settings)
    cls = types.new_class(
        plain.__name__,
        (_Compiled, plain),
        exec_body=lambda body: body.update(members, __slots__=("_compiled_call",)),
    )
    made: Any = object.__new__(cls)
    object.__setattr__(made, "__dict__", vars(module))
    object.__setattr__(made, "_compiled_call", call)
    return made
