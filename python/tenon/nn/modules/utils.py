"""Helpers for state dicts."""

from collections.abc import MutableMapping
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def consume_prefix_in_state_dict_if_present(
    state_dict: MutableMapping[str, Any], prefix: str
) -> None:
    """Takes `prefix` off the keys that have it, in place: "module." for a distributed model's."""
    renamed = {
        key.removeprefix(prefix): state_dict.pop(key)
        for key in list(state_dict)
        if key.startswith(prefix)
    }
    state_dict.update(renamed)
