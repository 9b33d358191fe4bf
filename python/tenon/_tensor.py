"""Tensor. Its ops, operators and layout come from the extension's TensorBase."""

import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from tenon import _C, _dlpack, _overriding, _printing, _types

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _cast_to(dtype: _types.dtype) -> Callable[..., "Tensor"]:
    def cast(self: "Tensor", *, memory_format: _types.memory_format | None = None) -> "Tensor":
        return self.to(dtype, memory_format=memory_format) if memory_format else self.to(dtype)

    cast.__doc__ = f"The same as to({dtype})."
    return cast


def _statistic(name: str) -> Any:
    def method(self: "Tensor", *arguments: Any, **keywords: Any) -> Any:
        from tenon import _statistics

        return getattr(_statistics, name)(self, *arguments, **keywords)

    method.__doc__ = f"The same as tenon.{name}."
    return method


@_overriding.overridable_members(but=["__delitem__", "__hash__", "as_subclass"])
class Tensor(_C.TensorBase):
    """A strided array on a device. Make one with tensor(), or a factory such as zeros()."""

    __module__ = "tenon"
    # With a NumPy value on the left, an operator is still ours.
    __array_priority__ = 1000

    def __new__(cls, *given: Any) -> Self:
        """Floats from a sequence, or of the given sizes and not filled in; or a tensor's alias."""
        if len(given) == 1 and isinstance(given[0], Tensor):
            return _C._alias_as(cls, given[0], True)
        if len(given) == 1 and not isinstance(given[0], builtins.int | _types.Size):
            return _C._alias_as(cls, _copy_of(given[0], _C.get_default_dtype(), None), False)
        return _C._alias_as(cls, _C.empty(*given or [0]), False)

    @staticmethod
    def _make_subclass[T: Tensor](
        cls: builtins.type[T], data: "Tensor", require_grad: builtins.bool = False
    ) -> T:
        """A leaf of the class `cls` over the memory of `data`."""
        made = _C._alias_as(cls, data, False)
        # The class's override may need attributes that `made` does not have yet.
        with _overriding.DisableTenonFunction():
            made.requires_grad = require_grad
        return made

    def as_subclass[T: Tensor](self, cls: builtins.type[T]) -> T:
        """A view of the class `cls`."""
        return _C._alias_as(cls, self, True)

    @classmethod
    def __tenon_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[builtins.type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        """Runs `func` with overrides off, and gives the tensors of its result this class.

        Declines unless this class derives from all of `types`.
        """
        if not all(issubclass(cls, other) for other in types):
            return NotImplemented
        result = _overriding.call_plainly(func, types, args, kwargs)
        return result if func == _GET_GRAD else _overriding.as_instances(result, cls)

    def __hash__(self) -> builtins.int:
        return id(self)

    def __repr__(self) -> str:
        cls = builtins.type(self)
        is_named = cls is not Tensor and _C._is_overriding_type(cls)
        return _printing.text_of(self, cls.__name__ if is_named else "tensor")

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.dim() == 0 else object.__format__(self, spec)

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise RuntimeError(
                f"a tensor of the shape {list(self.shape)} is neither true nor false. "
                "Use any() or all()."
            )
        return builtins.bool(self.item())

    def _number(self) -> Any:
        if self.numel() != 1:
            raise ValueError(f"a tensor of the shape {list(self.shape)} is not one number")
        return self.item()

    def __int__(self) -> builtins.int:
        return builtins.int(self._number())

    def __float__(self) -> builtins.float:
        return builtins.float(self._number())

    def __complex__(self) -> builtins.complex:
        return builtins.complex(self._number())

    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.is_floating_point() or self.is_complex() or self.is_quantized:
            raise TypeError("only an integer tensor of one element can stand for an index")
        return builtins.int(self.item())

    def __pos__(self) -> Self:
        return self

    def __iter__(self) -> Iterator["Tensor"]:
        if self.dim() == 0:
            raise TypeError("cannot iterate over a tensor of no dimensions")
        return (self.select(0, i) for i in range(len(self)))

    def __reversed__(self) -> "Tensor":
        return self.flip(0) if self.dim() > 0 else self

    def __contains__(self, element: "Tensor | builtins.complex") -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    def __delitem__(self, key: object) -> None:
        raise TypeError("a tensor's elements cannot be deleted")

    def __copy__(self) -> Self:
        made = Tensor._make_subclass(builtins.type(self), self, self.requires_grad)
        vars(made).update(vars(self))
        return made

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError(
                "deepcopy: this tensor is no leaf. Copy its detach(), or clone() it."
            )
        made = Tensor._make_subclass(builtins.type(self), self.detach().clone(), self.requires_grad)
        memo[id(self)] = made
        made.grad = copy.deepcopy(self.grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        from tenon import _pickles

        return _pickles.reduced(self)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        return _dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return _C._dlpack_device(self.device)

    def numpy(self, *, force: builtins.bool = False) -> "NDArray[Any]":
        """An array over the same memory. `force` is short for detach().cpu().numpy()."""
        import numpy

        source = self.detach().cpu() if force else self
        if source.requires_grad and _C.is_grad_enabled():
            raise RuntimeError("numpy: this tensor requires grad. Use detach().numpy().")
        if source.dtype in (_types.bfloat16, _types.float8_e4m3fn, _types.float8_e5m2):
            raise TypeError(f"numpy: NumPy has no {source.dtype.name}. Use float().numpy().")
        try:
            return numpy.from_dlpack(source.detach())
        except BufferError as error:
            if source.is_cpu:
                raise RuntimeError(f"numpy: {error}") from None
            raise TypeError(f"numpy: this tensor is on {self.device}. Use cpu().numpy().") from None

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> "NDArray[Any]":
        import numpy

        return numpy.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_wrap__(self, array: "NDArray[Any]", *_: object) -> "Tensor":
        """Makes the result of NumPy's elementwise functions a tensor again."""
        return _dlpack.from_numpy(array)

    def new_tensor(
        self,
        data: Any,
        *,
        dtype: _types.dtype | None = None,
        device: _types.DeviceLike = None,
        requires_grad: builtins.bool = False,
    ) -> "Tensor":
        """tensor(), with this one's dtype and device as the defaults."""
        made = _copy_of(data, dtype or self.dtype, self.device if device is None else device)
        return made.requires_grad_(requires_grad)

    def where(self, condition: "Tensor", other: "Tensor | builtins.complex") -> "Tensor":
        """This tensor where the condition holds, and `other` elsewhere."""
        return _C.where(condition, self, other)

    def nonzero(self, *, as_tuple: builtins.bool = False) -> Any:
        """The same as tenon.nonzero."""
        return _C.nonzero_numpy(self) if as_tuple else _C.nonzero(self)

    std = _statistic("std")
    var = _statistic("var")
    unique = _statistic("unique")
    unique_consecutive = _statistic("unique_consecutive")

    def record_stream(self, s: object) -> None:
        """Does nothing: the allocator already knows which streams have used a tensor."""

    def ndimension(self) -> builtins.int:
        return self.dim()

    def nelement(self) -> builtins.int:
        return self.numel()

    def is_complex(self) -> builtins.bool:
        return self.dtype.is_complex

    def is_signed(self) -> builtins.bool:
        return self.dtype.is_signed

    @property
    def layout(self) -> _types.layout:
        if self.is_sparse:
            return _types.sparse_coo
        return _types.sparse_csr if self.is_sparse_csr else _types.strided

    @property
    def T(self) -> "Tensor":
        """A view with the dimensions in reverse order."""
        return self.permute(list(reversed(range(self.dim()))))

    @property
    def H(self) -> "Tensor":
        """A matrix's conjugate transpose."""
        if self.dim() not in (0, 2):
            raise RuntimeError(f"H: expected a matrix, not the shape {list(self.shape)}. Use mH.")
        return self.T.conj()

    @property
    def mT(self) -> "Tensor":
        """A view with the last two dimensions exchanged."""
        if self.dim() == 1:
            raise RuntimeError(f"mT: expected matrices, not the shape {list(self.shape)}")
        return self.transpose(-2, -1) if self.dim() > 1 else self

    @property
    def mH(self) -> "Tensor":
        """The same as adjoint()."""
        return self.adjoint()

    @property
    def real(self) -> "Tensor":
        """The same as tenon.real. Assigning to it writes the real parts."""
        return _C.real(self)

    @real.setter
    def real(self, value: "Tensor | builtins.float") -> None:
        _C.real(self)[...] = value

    @property
    def imag(self) -> "Tensor":
        """The same as tenon.imag. Assigning to it writes the imaginary parts."""
        return _C.imag(self)

    @imag.setter
    def imag(self, value: "Tensor | builtins.float") -> None:
        _C.imag(self)[...] = value

    @property
    def itemsize(self) -> builtins.int:
        return self.element_size()

    @property
    def nbytes(self) -> builtins.int:
        return self.numel() * self.element_size()

    @property
    def is_cpu(self) -> builtins.bool:
        return self.device.type == "cpu"

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.type == "cuda"

    def cuda(
        self, device: _types.DeviceLike = None, non_blocking: builtins.bool = False
    ) -> "Tensor":
        """The same as to("cuda"), or to that one of its devices."""
        return self.to(_types.cuda_device(device), non_blocking=non_blocking)

    def get_device(self) -> builtins.int:
        """Its device's index, or -1 on the host."""
        return -1 if self.is_cpu else self.device.index

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Converts to a dtype, or to that of a class such as FloatTensor or of its name.

        Without an argument, it gives that name.
        """
        from tenon import _typed_tensors

        if dtype is None:
            return _typed_tensors.name_for(self.dtype)
        return self.to(_typed_tensors.dtype_of(dtype), non_blocking=non_blocking)

    bool = _cast_to(_types.bool)
    byte = _cast_to(_types.uint8)
    char = _cast_to(_types.int8)
    short = _cast_to(_types.int16)
    int = _cast_to(_types.int32)
    long = _cast_to(_types.int64)
    half = _cast_to(_types.float16)
    bfloat16 = _cast_to(_types.bfloat16)
    float = _cast_to(_types.float32)
    double = _cast_to(_types.float64)
    cfloat = _cast_to(_types.complex64)
    cdouble = _cast_to(_types.complex128)


# `x.grad` is the very tensor that backward accumulates into, so it keeps its class.
_GET_GRAD = vars(_C.TensorBase)["grad"].__get__


def _copy_of(data: Any, dtype: _types.dtype, device: _types.DeviceLike) -> Tensor:
    from tenon._creation import tensor

    return tensor(data, dtype=dtype, device=device)


_C._set_tensor_class(Tensor)
