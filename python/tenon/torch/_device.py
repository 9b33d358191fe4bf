"""torch.tenon: what torch.cuda is for CUDA."""

import torch
from torch import Event as Event
from torch import Stream as Stream
from torch.accelerator import current_stream as current_stream
from torch.accelerator import empty_cache as empty_cache
from torch.accelerator import max_memory_allocated as max_memory_allocated
from torch.accelerator import max_memory_reserved as max_memory_reserved
from torch.accelerator import memory_allocated as memory_allocated
from torch.accelerator import memory_reserved as memory_reserved
from torch.accelerator import memory_stats as memory_stats
from torch.accelerator import reset_peak_memory_stats as reset_peak_memory_stats
from torch.accelerator import set_stream as set_stream
from torch.accelerator import synchronize as synchronize
from torch.accelerator._utils import _get_device_index

type _Device = torch.device | str | int | None

# Without it, torch.utils.checkpoint does not restore the generators.
_initialized = True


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


def stream(stream: torch.Stream) -> torch.Stream:
    """A context in which `stream` is the current one."""
    return stream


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
