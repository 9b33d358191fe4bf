"""PyTorch's own decompositions, for the ops that the bridge's table leaves out."""

import torch
from torch._decomp import decomposition_table

_TAKEN = ("PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
# A library takes its kernels with it when it is collected.
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def register() -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for op, function in decomposition_table.items():
        # Those of torch._refs end in prims, which call the op again.
        if function.__module__ != "torch._decomp.decompositions":
            continue
        name = op.name()  # type: ignore[no-untyped-call]
        if (
            name.startswith("aten::")
            and torch._C._dispatch_has_kernel(name)
            and has_kernel(name, "CPU")
            and not any(has_kernel(name, key) for key in _TAKEN)
        ):
            _library.impl(op, function, "PrivateUse1")  # type: ignore[no-untyped-call]
