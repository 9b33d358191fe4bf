"""The tensors that a module learns."""

from typing import Self

from tenon import _C, Tensor, _overriding

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf over the memory of `data`, which a module registers when it becomes its attribute."""

    __module__ = "tenon.nn"
    # Results are plain tensors.
    __tenon_function__ = staticmethod(_overriding.call_plainly)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return Tensor._make_subclass(cls, _C.empty(0) if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


_C._set_parameter_class(Parameter)
