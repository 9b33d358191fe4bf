"""The plugin `cuda`, for scripts that ask for it by name. tenon.accelerator serves any plugin."""

import tenon
from tenon import _C, _types

__all__ = [
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "set_device",
    "synchronize",
]


def is_available() -> bool:
    """Whether the plugin is installed and has a device. If not, tenon.device("cuda") says why."""
    return device_count() > 0


def device_count() -> int:
    try:
        return _C._device_count(_types.cuda_device(None))
    except tenon.SetupError:
        return 0


def current_device() -> int:
    return _types.cuda_device(None).index


def set_device(device: _types.DeviceLike) -> None:
    """Chooses the one that "cuda" stands for on this thread."""
    _C._set_device(_types.cuda_device(device))


def get_device_name(device: _types.DeviceLike = None) -> str:
    return _types.cuda_device(device).name


def synchronize(device: _types.DeviceLike = None) -> None:
    _C._synchronize(_types.cuda_device(device))


def empty_cache() -> None:
    if is_available():
        _C._empty_cache(_types.cuda_device(None))


def manual_seed(seed: int) -> None:
    """The same as tenon.manual_seed, since one generator serves all devices."""
    tenon.manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """The same as manual_seed."""
    tenon.manual_seed(seed)
