"""A compiled module is the module over again: it has a subclass of its class and shares its
attributes, so parameters, keys, modes and hooks are the original's. Only its calls differ."""

import types
from typing import Any

from tenon.compiler._function import CompiledFunction, Settings


def _plain_instance(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """A method that makes another of its `type(self)` gets one of the original class."""
    return cls.__base__(*args, **kwargs)


def compiled_module(module: Any, settings: Settings) -> Any:
    if hasattr(type(module), "_compiled_call"):
        module = module._orig_mod
    members = {
        "__module__": type(module).__module__,
        "__doc__": type(module).__doc__,
        "__slots__": ("_compiled_call",),
        "__new__": _plain_instance,
        "__call__": lambda self, /, *args, **kwargs: self._compiled_call(*args, **kwargs),
        "__reduce_ex__": lambda self, _: (compiled_module, (self._orig_mod, settings)),
        "_orig_mod": property(lambda self: self._compiled_call.__wrapped__),
    }
    cls = types.new_class(type(module).__name__, (type(module),), None, lambda t: t.update(members))
    made = object.__new__(cls)
    object.__setattr__(made, "__dict__", vars(module))
    object.__setattr__(made, "_compiled_call", CompiledFunction(module, settings))
    return made
