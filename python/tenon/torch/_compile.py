"""Registers the backend "tenon" once Dynamo is imported, which takes too long to do unasked."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_REGISTRY = "torch._dynamo.backends.registry"


def _backend(*arguments: Any, **options: Any) -> Callable[..., Any]:
    from tenon.torch._backend import compile_graph

    return compile_graph(*arguments, **options)


class _RegistryWatcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _REGISTRY else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            module.register_backend(_backend, name="tenon")

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    if _REGISTRY in sys.modules:
        sys.modules[_REGISTRY].register_backend(_backend, name="tenon")
    else:
        sys.meta_path.insert(0, _RegistryWatcher())
