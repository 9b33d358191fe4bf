"""Tensors, autograd and training on any Tenon plugin, under PyTorch's names."""

import importlib as _importlib
import typing as _typing

import _tenon_site  # noqa: F401  # It refuses an old Python before the extension can.
from tenon import _C
from tenon import _forking as _forking
from tenon._C import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
from tenon._C import can_cast as can_cast
from tenon._C import fallback_counts as fallback_counts
from tenon._C import get_default_device as get_default_device
from tenon._C import get_default_dtype as get_default_dtype
from tenon._C import get_fallback_policy as get_fallback_policy
from tenon._C import get_float32_matmul_precision as get_float32_matmul_precision
from tenon._C import get_num_threads as get_num_threads
from tenon._C import (
    is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,
)
from tenon._C import is_grad_enabled as is_grad_enabled
from tenon._C import is_inference_mode_enabled as is_inference_mode_enabled
from tenon._C import promote_types as promote_types
from tenon._C import set_default_dtype as set_default_dtype
from tenon._C import set_fallback_policy as set_fallback_policy
from tenon._C import set_float32_matmul_precision as set_float32_matmul_precision
from tenon._C import set_num_threads as set_num_threads
from tenon._C import use_deterministic_algorithms as use_deterministic_algorithms
from tenon._compile import *
from tenon._creation import *
from tenon._dlpack import *
from tenon._errors import *
from tenon._functions import *
from tenon._limits import *
from tenon._lowrank import *
from tenon._modes import *
from tenon._options import *
from tenon._printing import *
from tenon._quantized import *
from tenon._random import *
from tenon._sparse_creation import *
from tenon._statistics import *
from tenon._streams import *
from tenon._tensor import Tensor as Tensor
from tenon._typed_tensors import *
from tenon._types import *
from tenon._vmap import *
from tenon._wrappers import *
from tenon.io import load as load
from tenon.io import save as save

__version__ = _C._VERSION

# Imported on first use.
_SUBMODULES = {
    "accelerator",
    "amp",
    "autograd",
    "compiler",
    "cuda",
    "distributed",
    "export",
    "fft",
    "func",
    "futures",
    "io",
    "linalg",
    "nn",
    "onnx",
    "ops",
    "optim",
    "overrides",
    "profiler",
    "signal",
    "sparse",
    "special",
    "utils",
}

if _typing.TYPE_CHECKING:
    from tenon import accelerator as accelerator
    from tenon import amp as amp
    from tenon import autograd as autograd
    from tenon import compiler as compiler
    from tenon import cuda as cuda
    from tenon import distributed as distributed
    from tenon import export as export
    from tenon import fft as fft
    from tenon import func as func
    from tenon import futures as futures
    from tenon import io as io
    from tenon import linalg as linalg
    from tenon import nn as nn
    from tenon import onnx as onnx
    from tenon import ops as ops
    from tenon import optim as optim
    from tenon import overrides as overrides
    from tenon import profiler as profiler
    from tenon import signal as signal
    from tenon import sparse as sparse
    from tenon import special as special
    from tenon import utils as utils
else:

    def __getattr__(name: str) -> object:
        if name not in _SUBMODULES:
            raise AttributeError(f"module 'tenon' has no attribute '{name}'")
        return _importlib.import_module(f"tenon.{name}")

    def __dir__() -> list[str]:
        return [*globals().keys() | _SUBMODULES]
