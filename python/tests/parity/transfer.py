"""Copies of a sample for either library, with its strides, offsets and aliasing."""

import torch

import tenon

BACKENDS = ("reference", "cpu", "sim")


def _by_name(names):
    return {getattr(torch, name): getattr(tenon, name) for name in names}


DTYPES = _by_name(
    [
        "float64",
        "float32",
        "bfloat16",
        "float16",
        "int64",
        "int32",
        "int16",
        "int8",
        "uint8",
        "bool",
    ]
)
# Results may have these too. Only test_complex_opinfo.py draws samples in them.
RESULT_DTYPES = DTYPES | _by_name(["complex64", "complex128"])
_CONSTANTS = RESULT_DTYPES | _by_name(
    ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]
)


def leaves(value):
    """All that nested tuples, lists and dicts hold."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def to_tenon(tensor, device):
    return tenon.from_dlpack(tensor.detach().resolve_conj()).to(device, copy=True)


def to_torch(tensor):
    return torch.from_dlpack(tensor.detach().to("cpu").contiguous())


class Copy:
    """A sample in fresh storage. Tensors that shared a storage still do, and each is a leaf."""

    def __init__(self, sample):
        self._storages = {}
        self._tensors = {}
        self.args, self.kwargs = self._copy(sample)

    @property
    def storages(self):
        return list(self._storages.values())

    @property
    def variables(self):
        return [tensor for tensor in self._tensors.values() if tensor.requires_grad]

    def _copy(self, value):
        if isinstance(value, torch.Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = self._copy_tensor(value)
            return self._tensors[id(value)]
        if isinstance(value, dict):
            return {key: self._copy(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item) for item in value]
        if isinstance(value, tuple):
            return tuple(self._copy(item) for item in value)
        return self.copy_other(value)

    def _copy_tensor(self, tensor):
        if tensor.layout != torch.strided:
            return self._copy_sparse(tensor.detach()).requires_grad_(tensor.requires_grad)
        storage = tensor.untyped_storage()
        key = (storage._cdata, tensor.dtype)
        if key not in self._storages:
            self._storages[key] = self.copy_storage(
                torch.empty(0, dtype=tensor.dtype).set_(storage)
            )
        view = self._storages[key].as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        return view.detach().requires_grad_(tensor.requires_grad)

    def _copy_sparse(self, tensor):
        entries = tensor.to_sparse().coalesce()
        parts = [self.copy_storage(part) for part in (entries.indices(), entries.values())]
        library = torch if torch.is_tensor(parts[0]) else tenon
        made = library.sparse_coo_tensor(*parts, tensor.shape, check_invariants=True)
        self._storages[len(self._storages)] = parts[1].flatten()
        return made.to_sparse_csr() if tensor.is_sparse_csr else made

    def copy_storage(self, flat):
        return flat.clone()

    def copy_other(self, value):
        return value


class WidenedCopy(Copy):
    """For PyTorch, with every float in float64."""

    def copy_storage(self, flat):
        return flat.to(self.copy_other(flat.dtype), copy=True)

    def copy_other(self, value):
        if value is torch.complex64:
            return torch.complex128
        is_float = isinstance(value, torch.dtype) and value.is_floating_point
        return torch.float64 if is_float else value


class TenonCopy(Copy):
    """For Tenon, on `device`."""

    def __init__(self, sample, device):
        self.device = device
        super().__init__(sample)

    def copy_storage(self, flat):
        return to_tenon(flat, self.device)

    def copy_other(self, value):
        if isinstance(value, (torch.dtype, torch.memory_format)):
            return _CONSTANTS[value]
        if isinstance(value, torch.layout):
            return getattr(tenon, str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return tenon.device(self.device)
        if isinstance(value, torch.nn.PairwiseDistance):
            distance = tenon.nn.functional.pairwise_distance
            return lambda a, b: distance(a, b, value.norm, value.eps, value.keepdim)
        return self.device if isinstance(value, str) and value == "cpu" else value
