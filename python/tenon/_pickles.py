"""What a pickle of a tensor holds. Stored pickles name this module and `rebuild`, so both stay.

All else that they name is public. A new kind, or a change of one's parts, takes a new VERSION.
"""

from typing import Any

from tenon import _C, _quantized, _types
from tenon._sparse_creation import sparse_coo_tensor, sparse_csr_tensor
from tenon._tensor import Tensor

VERSION = 1


def _parts_of(tensor: Tensor) -> tuple[str, tuple[Any, ...]]:
    shape = tuple(tensor.shape)
    if tensor.is_sparse:
        return "coo", (tensor._indices(), tensor._values(), shape, tensor.is_coalesced())
    if tensor.layout is not _types.strided:
        return "csr", (tensor.crow_indices(), tensor.col_indices(), tensor._values(), shape)
    if tensor.is_quantized:
        parameters = _quantized.parameters_of(tensor)
        kind = "per_channel" if "axis" in parameters else "per_tensor"
        return kind, (tensor.int_repr(), *parameters.values())
    return "dense", (tensor.detach().reshape(-1).tolist(), shape, tensor.dtype, tensor.device)


def _tensor_from(kind: str, parts: tuple[Any, ...]) -> Tensor:
    match kind, parts:
        case "dense", (values, shape, dtype, device):
            return _C._from_nested(values, dtype, device).view(shape)
        case "coo", (indices, values, shape, is_coalesced):
            return sparse_coo_tensor(indices, values, shape, is_coalesced=is_coalesced)
        case "csr", (row_starts, columns, values, shape):
            return sparse_csr_tensor(row_starts, columns, values, shape)
        case "per_tensor", (levels, scale, zero_point):
            return _C._make_per_tensor_quantized_tensor(levels, scale, zero_point)
        case "per_channel", (levels, scales, zero_points, axis):
            return _C._make_per_channel_quantized_tensor(levels, scales, zero_points, axis)
    raise RuntimeError(f"cannot unpickle: no tensor is {kind!r} with {len(parts)} parts")


def reduced(tensor: Tensor) -> tuple[Any, ...]:
    """What `Tensor.__reduce__` gives."""
    return rebuild, (VERSION, *_parts_of(tensor), type(tensor), tensor.requires_grad, vars(tensor))


def reduced_result(result: Any) -> tuple[Any, ...]:
    """The same for a named tuple that an op returned."""
    return rebuild, (VERSION, "result", " ".join(result._fields), tuple(result))


def rebuild(version: int, *stored: Any) -> Any:
    if version > VERSION:
        raise RuntimeError(
            f"cannot unpickle: it has version {version}, and this Tenon reads up to {VERSION}. "
            "Upgrade it."
        )
    if stored[0] == "result":
        _, names, values = stored
        return _types.result_class(names)(*values)
    kind, parts, cls, requires_grad, attributes = stored
    made = Tensor._make_subclass(cls, _tensor_from(kind, parts), requires_grad)
    vars(made).update(attributes)
    return made
