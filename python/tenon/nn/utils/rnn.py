"""Sequences of different lengths, padded or packed. Lengths and batch sizes stay on the host."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import tenon
from tenon import Tensor, _overriding

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
]


class PackedSequence(NamedTuple):
    """The rows of one step after another. Within a step, the longest sequence comes first."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the data, as Tensor.to does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        there, back = (None if order is None else order.to(data.device) for order in self[2:])
        return self._replace(data=data, sorted_indices=there, unsorted_indices=back)


def _places(batch_sizes: list[int], batch: int, device: tenon.device) -> Tensor:
    """Where each packed row lies in a flattened [length, batch]."""
    places = [t * batch + i for t, count in enumerate(batch_sizes) for i in range(count)]
    return tenon.tensor(places, device=device)


def _conjugate(sizes: list[int]) -> list[int]:
    """From descending lengths to batch sizes, and back: how many exceed 0, 1, 2 and so on."""
    counts: list[int] = []
    for count in range(len(sizes), 0, -1):
        counts += itertools.repeat(count, sizes[count - 1] - len(counts))
    return counts


@_overriding.overridable
def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drops the padding from [length, batch, ...]. With `enforce_sorted`, lengths must descend."""
    steps = input.transpose(0, 1) if batch_first else input
    given = [int(n) for n in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]
    if len(given) != steps.size(1) or not 1 <= min(given, default=0) <= max(given) <= len(steps):
        raise RuntimeError(
            f"pack_padded_sequence: expected {steps.size(1)} lengths from 1 to {len(steps)}, "
            f"not {given}"
        )
    descending = sorted(given, reverse=True)
    there = back = None
    if not enforce_sorted:
        order = sorted(range(len(given)), key=lambda i: -given[i])
        inverse = sorted(range(len(given)), key=order.__getitem__)
        there, back = (tenon.tensor(x, device=input.device) for x in (order, inverse))
        steps = steps.index_select(1, there)
    elif given != descending:
        raise RuntimeError(
            f"pack_padded_sequence: the lengths {given} do not descend. Pass enforce_sorted=False."
        )
    batch_sizes = _conjugate(descending)
    data = steps.flatten(0, 1).index_select(0, _places(batch_sizes, len(given), input.device))
    return PackedSequence(data, tenon.tensor(batch_sizes, device="cpu"), there, back)


@_overriding.overridable
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The reverse of pack_padded_sequence: [length, batch, ...], and the lengths."""
    data, batch_sizes = sequence.data, sequence.batch_sizes.tolist()
    length, batch = len(batch_sizes) if total_length is None else total_length, batch_sizes[0]
    if length < len(batch_sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length is {length}, and the longest sequence has "
            f"{len(batch_sizes)} steps"
        )
    padding = data.new_full((length * batch, *data.shape[1:]), padding_value)
    padded = padding.index_copy(0, _places(batch_sizes, batch, data.device), data)
    padded = padded.unflatten(0, (length, batch))
    lengths = tenon.tensor(_conjugate(batch_sizes), device="cpu")
    if sequence.unsorted_indices is not None:
        padded = padded.index_select(1, sequence.unsorted_indices)
        lengths = lengths[sequence.unsorted_indices.cpu()]
    return padded.transpose(0, 1) if batch_first else padded, lengths


@_overriding.overridable
def pad_sequence(
    sequences: Tensor | Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks [length, ...] tensors into [the greatest length, batch, ...]."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(
            f'pad_sequence: the side is {padding_side!r}; expected "left" or "right"'
        )
    listed = list(sequences)
    longest = max(map(len, listed), default=0)

    def padded(x: Tensor) -> Tensor:
        padding = x.new_full((longest - len(x), *x.shape[1:]), padding_value)
        return tenon.cat((x, padding) if padding_side == "right" else (padding, x))

    return tenon.stack([padded(x) for x in listed], 0 if batch_first else 1)


@_overriding.overridable
def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs [length, ...] tensors."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)
