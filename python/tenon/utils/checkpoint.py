"""Activation checkpointing: time in exchange for memory."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tenon import _C, Tensor

__all__ = ["checkpoint", "checkpoint_sequential"]


def checkpoint[T](
    function: Callable[..., T],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> T:
    """Returns `function(*args, **kwargs)`, and runs it again in backward for what it would save.

    The second run has the first one's autocast state and, with `preserve_rng_state`, its random
    numbers. It has to run the same ops. Tensors that the function captures get their gradients as
    usual. `use_reentrant` has no effect: this is always what PyTorch does for False.
    """
    call = functools.partial(function, *args, **kwargs)
    inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
    results: list[T] = []
    _C._run_checkpointed(lambda: results.append(call()), call, inputs, preserve_rng_state)
    return results[0]


def _in_turn(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies `functions` in turn, cut into `segments`. All but the last are checkpoints."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot cut {len(steps)} functions into {segments}"
        )
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        segment = steps[start : start + size]
        input = checkpoint(_in_turn, segment, input, preserve_rng_state=preserve_rng_state)
    return _in_turn(steps[last:], input)
