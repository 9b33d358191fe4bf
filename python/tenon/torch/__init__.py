"""Makes the plugin that TENON_BACKEND selects PyTorch's device "tenon"."""

import ctypes
from pathlib import Path

import tenon

try:
    import torch
    from torch.utils import backend_registration
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError("tenon.torch needs PyTorch, which is not installed") from error

__all__ = ["explain"]


def _library_for(version: str) -> Path:
    """PyTorch keeps its C++ ABI only within a minor version."""
    found = {
        file.stem.removeprefix("_bridge_").replace("_", "."): file
        for file in Path(tenon.__file__).parent.glob("_bridge_*.so")
    }
    if not found:
        raise ImportError("this build of Tenon has no bridge to PyTorch (TENON_BUILD_BRIDGE)")
    minor = ".".join(version.split(".")[:2])
    if minor not in found:
        raise ImportError(
            f"tenon.torch works with PyTorch {' or '.join(sorted(found))}, and this is {version}. "
            f"Install torch=={max(found)}.*"
        )
    return found[minor]


def explain() -> str:
    """For people: each graph of `torch.compile(backend="tenon")` as it runs, why it was captured,
    and why any call ran eagerly."""
    from tenon.torch import _replay

    return _replay.explain()


def _register() -> None:
    library = _library_for(torch.__version__)
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ImportError(
            f"PyTorch has room for one outside device type, and {taken} has it. "
            "TORCH_DEVICE_BACKEND_AUTOLOAD=0 keeps an installed one from loading."
        )
    tenon.get_default_device()  # A backend that cannot be used is refused before PyTorch changes.
    register = ctypes.CDLL(str(library)).tenon_register_with_pytorch
    register.restype = ctypes.c_char_p
    backend_registration.rename_privateuse1_backend("tenon")
    if failure := register():
        raise ImportError(f"tenon.torch: {failure.decode()}")

    from tenon.torch import _compile, _decompositions, _device

    torch._register_device_module("tenon", _device)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _decompositions.register()
    _compile.register()
    # The fast path of nn.Transformer in evaluation needs nested tensors.
    torch.backends.mha.set_fastpath_enabled(False)


_register()
