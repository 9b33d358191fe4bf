"""Transforms of functions, as in torch.func. They compose in any order."""

from tenon._vmap import vmap
from tenon.func._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from tenon.func._modules import functional_call, stack_module_state

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]
