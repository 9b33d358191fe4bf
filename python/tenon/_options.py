"""The options that a plugin declares."""

import os

from tenon import _C

__all__ = ["backend_options", "set_backend_option"]


def backend_options(backend: str | os.PathLike[str]) -> dict[str, str]:
    """Each option's value, for the plugin with this name or path. Opens no device."""
    return _C._backend_options(os.fspath(backend))


def set_backend_option(
    backend: str | os.PathLike[str], name: str, value: str | int | os.PathLike[str]
) -> None:
    """Raises SetupError for an unknown name, a bad value, or a change once a device is in use."""
    text = str(int(value)) if isinstance(value, int) else os.fspath(value)
    _C._set_backend_option(os.fspath(backend), name, text)
