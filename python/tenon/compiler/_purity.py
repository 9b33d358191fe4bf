"""Which native callables a graph may stand for: those that only compute from their arguments."""

import functools
import types
from typing import Any

from tenon import _C
from tenon.compiler._kinds import TENON_OPS, is_a, is_heap_type, is_numpy

_PURE_MODULES = frozenset(
    {"math", "cmath", "itertools", "_functools", "functools", "_bisect", "_heapq", "_struct"}
    | {"collections", "_collections", "_operator", "operator", "re", "_sre", "types", "builtins"}
)
# These reach the world outside, or read attributes unseen, or depend on addresses.
_IMPURE = frozenset(
    """
    print input open exec eval compile globals locals dir breakpoint id hash __import__
    __build_class__ getattr hasattr setattr delattr vars attrgetter methodcaller is_ is_not
    __getattribute__ __setattr__ __delattr__ __get__ __set__ __delete__ __getstate__ __reduce__
    __reduce_ex__ __dir__ __subclasses__ format_map fromfile tofile dump datetime64
    """.split()  # noqa: SIM905
)
# Core records these, or guards what they read, or stops the recording itself.
_RECORDED = frozenset(
    """
    _grad _backward _apply_function _run_checkpointed _drawing_from _from_nested _alias_as
    _get_approximate_basis _svd_lowrank _pca_lowrank _lobpcg _recurrent_step _recurrent_layers
    _multi_head_attention _sgd _adam _adamw _clip_grad_norm _clip_grad_value _vmap _all_examples
    _without_checkpoints _checked_argnums _gradients _jvp _jacrev _jacfwd _vendor_ops
    _swap_overrides_enabled _is_overriding_type _has_overrider _inference_scope _autocast_scope
    _autocast_dtype _set_grad_enabled is_grad_enabled is_inference_mode_enabled get_default_dtype
    get_default_device _named_device _current_device _with_index _device_name _device_count
    _device_supports promote_types can_cast _is_capturing _give_up_capture
    TensorBase _Scope _Pullback _VendorOp _Generator _Range
    """.split()  # noqa: SIM905
)
_PUBLIC_NAMES = {"_from_capsule": "from_numpy or from_dlpack", "_to_capsule": "numpy or to_dlpack"}
# Functions of no argument whose answer is guarded.
SETTINGS = (
    _C.get_num_threads,
    _C.get_fallback_policy,
    _C.get_float32_matmul_precision,
    _C.are_deterministic_algorithms_enabled,
    _C.is_deterministic_algorithms_warn_only_enabled,
)


def _home(callee: Any) -> tuple[str, str]:
    """The module that a native callable comes from, and its qualified name."""
    if is_a(callee, type):
        return callee.__module__, callee.__qualname__
    name = getattr(callee, "__name__", None)
    if name is None:
        return _home(type(callee))
    owner = getattr(callee, "__objclass__", None)
    bound = getattr(callee, "__self__", None)
    if owner is None and bound is not None and not is_a(bound, types.ModuleType):
        classes = (bound if is_a(bound, type) else type(bound)).__mro__
        owner = next((c for c in classes if name in c.__dict__), type(bound))
    if owner is not None:
        return owner.__module__, f"{owner.__qualname__}.{name}"
    module = getattr(callee, "__module__", None)
    return str(module or getattr(bound, "__name__", "")), getattr(callee, "__qualname__", name)


def described(callee: Any) -> str:
    """As in "time.time"."""
    module, name = _home(callee)
    if module == "tenon._C":
        return _PUBLIC_NAMES.get(name, f"tenon.{name}")
    is_plain = module in ("builtins", "io", "_io", "__main__", "")
    return name if is_plain else f"{module.lstrip('_')}.{name}"


@functools.cache
def _tensor_natives() -> frozenset[int]:
    """What the methods and properties of TensorBase wrap."""
    members = vars(_C.TensorBase).values()
    wrappers = [*members, *(f for p in members if is_a(p, property) for f in (p.fget, p.fset))]
    return frozenset(id(f.__wrapped__) for f in wrappers if hasattr(f, "__wrapped__"))


def is_pure(callee: Any) -> bool:
    if is_a(callee, TENON_OPS) or id(callee) in _tensor_natives() or is_numpy(callee, "ufunc"):
        return True
    if is_a(callee, type) and issubclass(callee, BaseException):
        return True
    module, name = _home(callee)
    # Some extensions' classes claim to be built in.
    owner = callee if is_a(callee, type) else getattr(callee, "__objclass__", object)
    if (module == "builtins" and is_heap_type(owner)) or name == "object.__hash__":
        return False
    if module == "tenon._C":
        return name.partition(".")[0] in _RECORDED or name.startswith("_init_")
    if name.rpartition(".")[2] in _IMPURE:
        return False
    if module.partition(".")[0] == "numpy":
        return "random" not in module
    return module in _PURE_MODULES or (module == "sys" and name in ("exception", "exc_info"))
