"""The exceptions. Where PyTorch raises either of two types for one kind of fault, ours is both."""

__all__ = [
    "DTypeError",
    "DeviceLostError",
    "DivisionByZeroError",
    "InvalidArgumentError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "SetupError",
]


class InvalidArgumentError(ValueError, RuntimeError):
    """An argument that makes no sense whatever the tensors hold."""

    __module__ = "tenon"


class LinAlgError(RuntimeError):
    """A matrix that a factorisation cannot take, such as a singular one."""

    __module__ = "tenon.linalg"


class ExportError(RuntimeError):
    """A function that cannot be a program, or a program that ONNX cannot hold."""

    __module__ = "tenon.export"


class OutOfRangeError(IndexError, RuntimeError):
    """A dimension or an index value that is out of range."""

    __module__ = "tenon"


class DTypeError(TypeError, RuntimeError):
    """A dtype that the op or the device does not have."""

    __module__ = "tenon"


class DivisionByZeroError(ZeroDivisionError, RuntimeError):
    """An integer division by zero."""

    __module__ = "tenon"


class OutOfMemoryError(RuntimeError):
    """The device has no room, even after the cache was released. Smaller requests still work."""

    __module__ = "tenon"


class DeviceLostError(RuntimeError):
    """The device has failed for good."""

    __module__ = "tenon"


class SetupError(RuntimeError):
    """A backend that cannot be found, loaded or opened, or a bad TENON_* variable."""

    __module__ = "tenon"


class DistError(RuntimeError):
    """Ranks that disagree, have left, or cannot be reached."""

    __module__ = "tenon.distributed"


class DistTimeoutError(DistError, TimeoutError):
    """Another rank has not done its part in time."""

    __module__ = "tenon.distributed"


class RemoteError(RuntimeError):
    """What a function that was called by RPC has raised, by its message and traceback."""

    __module__ = "tenon.distributed.rpc"
