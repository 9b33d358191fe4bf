"""Calls between the ranks of a job: of registered functions, with tensors and plain data."""

import atexit
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, overload

from tenon import _C
from tenon._C import RRef, WorkerInfo
from tenon._errors import RemoteError
from tenon.distributed import _shared
from tenon.futures import Future

__all__ = [
    "RRef",
    "RemoteError",
    "RpcBackendOptions",
    "TensorPipeRpcBackendOptions",
    "WorkerInfo",
    "functions",
    "get_debug_info",
    "get_worker_info",
    "init_rpc",
    "register",
    "remote",
    "rpc_async",
    "rpc_sync",
    "shutdown",
]

type _Worker = str | int | WorkerInfo
type _Function = Callable[..., Any]
type _Timeout = timedelta | float | None

_functions: dict[str, _Function] = {}
_names: dict[_Function, str] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RpcBackendOptions:
    """How many calls a worker serves at once, and the seconds that a call may take by default.

    The launcher has found the other workers, so an `init_method` but "env://" warns.
    """

    num_worker_threads: int = 16
    rpc_timeout: timedelta | float = 60.0
    init_method: str | None = None


TensorPipeRpcBackendOptions = RpcBackendOptions


class functions:
    """Decorators of registered functions."""

    @staticmethod
    def async_execution[F: _Function](fn: F) -> F:
        """The function returns a Future, and its caller gets what that ends with."""
        vars(fn)["_returns_future"] = True
        return fn


def _add(name: str, function: _Function) -> None:
    def serve(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return result.wait() if getattr(function, "_returns_future", False) else result

    _C._rpc_register(name, serve)
    _functions[name] = function
    _names.setdefault(function, name)


@overload
def register[F: _Function](function: F, /, *, name: str | None = None) -> F: ...
@overload
def register[F: _Function](*, name: str) -> Callable[[F], F]: ...
def register(function: Any = None, /, *, name: str | None = None) -> Any:
    """Lets other workers call a function or a class, by default under its `__qualname__`.

    It serves as a decorator. Register before init_rpc, or others may call too early.
    """
    if function is None:
        return lambda decorated: register(decorated, name=name)
    if not callable(function):
        raise TypeError(f"register: expected a function, not {type(function).__name__}")
    name = getattr(function, "__qualname__", "") if name is None else name
    if not name or name.startswith("tenon."):
        raise ValueError(f'cannot register {name!r}: it needs a name outside "tenon."')
    _add(name, function)
    return function


def _name_of(function: _Function | str) -> str:
    if isinstance(function, str):
        return function
    if function not in _names:
        shown = getattr(function, "__qualname__", function)
        raise ValueError(f"{shown} cannot be called remotely: give it to rpc.register first")
    return _names[function]


def _seconds(timeout: _Timeout) -> float | None:
    """As in PyTorch, -1 is the default and 0 is no limit."""
    seconds = -1 if timeout is None else _shared.seconds_in(timeout)
    return None if seconds == -1 else seconds or float("inf")


def _end_with_the_process() -> None:
    _C._rpc_shutdown(False, None)


def init_rpc(
    name: str,
    backend: None = None,
    rank: int = -1,
    world_size: int | None = None,
    rpc_backend_options: RpcBackendOptions | None = None,
) -> None:
    """Every rank of the job calls it, each with a name of its own. It needs no process group."""
    if backend is not None:
        raise ValueError(f"init_rpc: backend is {backend!r}; expected None, as there is only one")
    options = rpc_backend_options or RpcBackendOptions()
    _shared.check_init_method("init_rpc", options.init_method)
    timeout = _shared.seconds_in(options.rpc_timeout) or float("inf")
    place = _C._rpc_init(name, options.num_worker_threads, timeout)
    atexit.register(_end_with_the_process)
    try:
        _shared.check_place("init_rpc", (rank, world_size), place)
    except ValueError:
        shutdown(graceful=False)
        raise


def shutdown(graceful: bool = True, timeout: _Timeout = 0) -> None:
    """If `graceful`, serves until every worker has called this and every call has ended.

    It raises DistTimeoutError if a worker is silent for `rpc_timeout`, or after `timeout`.
    """
    try:
        _C._rpc_shutdown(bool(graceful), _seconds(timeout))
    finally:
        atexit.unregister(_end_with_the_process)


def get_worker_info(worker_name: _Worker | None = None) -> WorkerInfo:
    """That worker, or this one."""
    if worker_name is None:
        return _C._rpc_own_worker()
    return worker_name if isinstance(worker_name, WorkerInfo) else WorkerInfo(worker_name)


def get_debug_info() -> dict[str, int]:
    """What this worker holds, for finding leaks."""
    return dict(zip(("owned_references", "autograd_contexts"), _C._rpc_counts(), strict=True))


def _call(
    to: _Worker,
    func: _Function | str,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    timeout: _Timeout,
) -> tuple[int, str, tuple[Any, ...], dict[str, Any], float | None]:
    if not isinstance(args, tuple | list | None):
        raise TypeError(f"args must be a tuple or a list, not {type(args).__name__}")
    if to is None:
        raise TypeError("expected a worker's name, rank or WorkerInfo, not None")
    arguments = tuple(args or ()), dict(kwargs or {})
    return get_worker_info(to).id, _name_of(func), *arguments, _seconds(timeout)


def rpc_async(
    to: _Worker,
    func: _Function | str,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: _Timeout = None,
) -> Future[Any]:
    """A future of the result, a RemoteError or a DistTimeoutError. The arguments are copied."""
    return _shared.future_of(_C._rpc_async(*_call(to, func, args, kwargs, timeout)))


def rpc_sync(
    to: _Worker,
    func: _Function | str,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: _Timeout = None,
) -> Any:
    """Calls a registered function, or the one of that name, on the worker `to`."""
    return _C._rpc_async(*_call(to, func, args, kwargs, timeout)).value()


def remote(
    to: _Worker,
    func: _Function | str,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: _Timeout = None,
) -> RRef[Any]:
    """Leaves the result, which may be any object, with `to`. `timeout` is to_here's default."""
    return _C._rpc_remote(*_call(to, func, args, kwargs, timeout))
