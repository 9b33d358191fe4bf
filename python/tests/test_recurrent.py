"""Each layer is made from the same text in both libraries, and gets PyTorch's state dict."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import tenon

pytestmark = pytest.mark.filterwarnings("ignore")

PACK = "nn.utils.rnn.pack_padded_sequence"
CALLS = [
    ("RNN(3,4)", "x(5,2,3)"),
    ("RNN(3,4,2,'relu',False,True)", "x(2,5,3), x(2,2,4)"),
    ("GRU(3,4,2,bidirectional=True)", "x(5,2,3), x(4,2,4)"),
    ("GRU(3,4,2,dropout=1.0)", "x(5,3), x(2,4)"),
    ("GRU(3,4,2,dropout=0.5).eval()", "x(1,2,3)"),
    ("LSTM(3,4,batch_first=True)", "x(2,6,3)"),
    ("LSTM(3,4,2,bidirectional=True,proj_size=2)", "x(5,2,3), (x(4,2,2), x(4,2,4))"),
    ("LSTM(3,4)", "x(5,3), (x(1,4), x(1,4))"),
    ("GRU(3,4,2,bidirectional=True)", f"{PACK}(x(5,3,3), [5,2,2])"),
    ("LSTM(3,4,bidirectional=True)", f"{PACK}(x(3,5,3), [1,4,2], True, False), (x(2,3,4),) * 2"),
    ("RNNCell(3,4,False,'relu')", "x(2,3), x(2,4)"),
    ("GRUCell(3,4)", "x(3)"),
    ("LSTMCell(3,4)", "x(2,3), (x(2,4), x(2,4))"),
]


def outcome(library, layer, call, state):
    random, inputs = np.random.default_rng(0), []

    def x(*shape):
        inputs.append(library.tensor(random.normal(size=shape), requires_grad=True))
        return inputs[-1]

    module = eval(f"nn.{layer}", {"nn": library.nn}).double()
    module.load_state_dict({name: library.tensor(value.numpy()) for name, value in state.items()})
    results = module(*eval(f"[{call}]", {"nn": library.nn, "x": x}))
    if "pack" in call:
        unpacked = library.nn.utils.rnn.pad_packed_sequence(results[0], True, -1.0, 6)
        results = results, unpacked
    results = [result for result in tree_leaves(results) if result is not None]
    sum((r * x(*r.shape).detach()).sum() for r in results if r.requires_grad).backward()
    gradients = [leaf.grad for leaf in (*inputs, *module.parameters()) if leaf.grad is not None]
    return (
        repr(module),
        list(module.state_dict()),
        [x.detach().numpy() for x in results + gradients],
    )


@pytest.mark.parametrize(("layer", "call"), CALLS)
def test_keys_results_and_gradients_are_pytorchs(layer, call):
    state = eval(f"torch.nn.{layer}").double().state_dict()
    ours, theirs = (outcome(library, layer, call, state) for library in (tenon, torch))
    assert ours[:2] == theirs[:2]
    for mine, expected in zip(ours[2], theirs[2], strict=True):
        np.testing.assert_allclose(mine, expected, atol=1e-12, strict=True)


def test_weights_start_uniform_within_the_inverse_root_of_the_hidden_size():
    for weight in tenon.nn.LSTM(9, 100).parameters():
        assert -0.1 <= weight.min() < -0.09 < 0.09 < weight.max() <= 0.1


@pytest.mark.parametrize("side", ["left", "right"])
def test_sequences_are_padded_and_packed_as_in_pytorch(side):
    def run(library):
        rnn, rows = library.nn.utils.rnn, [library.arange(n) + n for n in (2, 3, 1)]
        padded = rnn.pad_sequence(rows, True, -1, side)
        return [x.tolist() for x in (padded, *rnn.pack_sequence(rows, enforce_sorted=False))]

    assert run(tenon) == run(torch)


@pytest.mark.parametrize("device", ["primitives", "sim", "npu"])
def test_a_packed_lstm_trains_with_ctc_without_leaving_its_device(device):
    tenon.manual_seed(0)
    layer = tenon.nn.LSTM(3, 2, bidirectional=True)
    x, targets = tenon.randn(5, 2, 3), tenon.tensor([1, 2, 2, 3])

    def gradients(place):
        rnn = tenon.nn.utils.rnn
        layer.to(place).zero_grad()
        packed = rnn.pack_padded_sequence(x.to(place), [3, 5], enforce_sorted=False)
        scores, lengths = rnn.pad_packed_sequence(layer(packed)[0])
        given = targets.to(place), lengths, tenon.tensor([1, 3], device=place)
        tenon.nn.functional.ctc_loss(scores.log_softmax(2), *given).backward()
        return tenon.cat([weight.grad.cpu().flatten() for weight in layer.parameters()])

    before = tenon.fallback_counts()
    # npu's functions keep 18 bits.
    np.testing.assert_allclose(gradients(device), gradients("cpu"), atol=1e-4)
    assert tenon.fallback_counts() == before
