"""torch.tenon: what torch.cuda is for CUDA."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Event, Stream
from torch.accelerator import (
    current_stream,
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_peak_memory_stats,
    set_stream,
    synchronize,
)
from torch.accelerator._utils import _get_device_index

import tenon

__all__ = [
    "Event",
    "Stream",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]

type _Device = torch.device | str | int | None

# Without it, torch.utils.checkpoint does not restore the generators.
_initialized = True

_BACKEND = tenon.get_default_device().type


@dataclass(frozen=True)
class _Properties:
    name: str
    total_memory: int


def _index(device: _Device) -> int:
    return _get_device_index(device, optional=True)


def _generator(device: _Device) -> torch.Generator:
    return torch._C._accelerator_getDefaultGenerator(_index(device))


def _is_in_bad_fork() -> bool:
    return False


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return torch._C._accelerator_hooks_device_count()


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(device: _Device) -> None:
    torch.accelerator.set_device_index(device)


def device(device: _Device) -> torch.accelerator.device_index:
    """A context in which `device` is the current one."""
    return torch.accelerator.device_index(_index(device))


def stream(stream: torch.Stream | None) -> AbstractContextManager[object]:
    """A context in which `stream` is the current one."""
    return nullcontext() if stream is None else stream


def default_stream(device: _Device = None) -> torch.Stream:
    kind = current_stream(device).device_type
    return torch.Stream(stream_id=0, device_index=_index(device), device_type=kind)


def get_device_name(device: _Device = None) -> str:
    return tenon.device(_BACKEND, _index(device)).name


def get_device_properties(device: _Device = None) -> _Properties:
    return _Properties(get_device_name(device), mem_get_info(device)[1])


def is_bf16_supported() -> bool:
    return tenon.device(_BACKEND, _index(None)).supports(tenon.bfloat16)


def mem_get_info(device: _Device = None) -> tuple[int, int]:
    """The free and the total bytes."""
    return torch.accelerator.get_memory_info(device)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def manual_seed(seed: int) -> None:
    _generator(None).manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    for index in range(device_count()):
        _generator(index).manual_seed(seed)


def initial_seed() -> int:
    return _generator(None).initial_seed()


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: list[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
