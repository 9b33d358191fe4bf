"""Recurrent layers and their cells."""

import math
from typing import Any

from tenon import _C, Tensor
from tenon._overriding import overridable
from tenon.nn import init
from tenon.nn._layers.base import Device, DType, new_parameter, settings_text
from tenon.nn._module import Module
from tenon.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell"]

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")

type _Pair = tuple[Tensor | None, Tensor | None]

# So that a subclass of Tensor comes through these layers as through any other.
_recurrent_layers = overridable(_C._recurrent_layers)
_recurrent_step = overridable(_C._recurrent_step)


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f'RNN: the nonlinearity is {nonlinearity!r}; expected "tanh" or "relu"')
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """An LSTM's state is a pair of the hidden state and the cell's. Any other's is one tensor."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        if mode not in _GATES:
            raise ValueError(f"the mode is {mode!r}; expected one of {', '.join(_GATES)}")
        if input_size < 1 or hidden_size < 1:
            raise ValueError(
                f"{type(self).__name__}: input_size and hidden_size are {input_size} and "
                f"{hidden_size}; expected 1 or more"
            )
        self.mode, self.bias = mode, bias
        self.input_size, self.hidden_size = input_size, hidden_size

    def _add_weights(
        self, suffix: str, features: int, proj_size: int, device: Device, dtype: DType
    ) -> None:
        gates = _GATES[self.mode] * self.hidden_size
        width = proj_size or self.hidden_size
        shapes = ([gates, features], [gates, width], [gates], [gates], [width, self.hidden_size])
        wanted = (True, True, self.bias, self.bias, proj_size > 0)
        for name, shape, is_wanted in zip(_WEIGHTS, shapes, wanted, strict=True):
            setattr(self, name + suffix, new_parameter(shape, device, dtype, is_wanted))

    def _weights(self, suffix: str) -> list[Tensor | None]:
        return [getattr(self, name + suffix) for name in _WEIGHTS]

    def _paired(self, hx: Any) -> _Pair:
        if hx is None or (isinstance(hx, Tensor) and self.mode != "LSTM"):
            return hx, None
        if self.mode == "LSTM" and isinstance(hx, tuple | list) and len(hx) == 2:
            return hx[0], hx[1]
        expected = "a pair of tensors" if self.mode == "LSTM" else "a tensor"
        raise TypeError(f"{type(self).__name__}: hx must be {expected}, not {type(hx).__name__}")

    def _own(self, state: _Pair) -> Any:
        return state if self.mode == "LSTM" else state[0]

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _text(self, **defaults: object) -> str:
        changed = settings_text(self, **defaults)
        return f"{self.input_size}, {self.hidden_size}, {changed}".removesuffix(", ")


def _reordered(state: _Pair, order: Tensor | None) -> _Pair:
    h, c = (x if x is None or order is None else x.index_select(1, order) for x in state)
    return h, c


class RNNBase(_Recurrent):
    """Layers of one of the modes "RNN_TANH", "RNN_RELU", "LSTM" and "GRU"."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        name = type(self).__name__
        if num_layers < 1:
            raise ValueError(f"{name}: num_layers is {num_layers}; expected 1 or more")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout is {dropout}; expected 0 to 1")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(
                f"{name}: proj_size is {proj_size}; "
                "expected 0, or for an LSTM less than hidden_size"
            )
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        directions = 2 if bidirectional else 1
        for i, suffix in enumerate(self._suffixes()):
            features = input_size if i < directions else (proj_size or hidden_size) * directions
            self._add_weights(suffix, features, proj_size, device, dtype)
        self.reset_parameters()

    def _suffixes(self) -> list[str]:
        directions = ("", "_reverse") if self.bidirectional else ("",)
        return [f"_l{layer}{way}" for layer in range(self.num_layers) for way in directions]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[w for w in self._weights(end) if w is not None] for end in self._suffixes()]

    def flatten_parameters(self) -> None:
        """Has no effect: no kernel needs the weights in one block."""

    def _run(self, input: Tensor, state: _Pair, batch_sizes: list[int]) -> tuple[Tensor, _Pair]:
        weights = [self._weights(suffix) for suffix in self._suffixes()]
        layout = bool(self.bidirectional), bool(self.batch_first)
        dropout = self.dropout if self.training else 0
        return _recurrent_layers(self.mode, input, state, weights, *layout, dropout, batch_sizes)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and the final state of each layer and direction."""
        if not isinstance(input, PackedSequence):
            output, end = self._run(input, self._paired(hx), [])
            return output, self._own(end)
        start = _reordered(self._paired(hx), input.sorted_indices)
        rows, end = self._run(input.data, start, input.batch_sizes.tolist())
        return input._replace(data=rows), self._own(_reordered(end, input.unsorted_indices))

    def extra_repr(self) -> str:
        return self._text(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


class RNN(RNNBase):
    """h = tanh(W x + U h + b), or with relu. The arguments after `nonlinearity` are RNNBase's."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = _plain_mode(nonlinearity)
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory. The arguments are RNNBase's, after `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units. The arguments are RNNBase's, after `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class _Cell(_Recurrent):
    """One step of a recurrent layer."""

    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(self._mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, 0, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state."""
        return self._own(_recurrent_step(self.mode, input, self._paired(hx), self._weights("")))

    def extra_repr(self) -> str:
        return self._text(bias=True)


class RNNCell(_Cell):
    """One step of RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._mode, self.nonlinearity = _plain_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def extra_repr(self) -> str:
        return self._text(bias=True, nonlinearity="tanh")


class LSTMCell(_Cell):
    """One step of LSTM."""

    _mode = "LSTM"


class GRUCell(_Cell):
    """One step of GRU."""

    _mode = "GRU"
