"""A bad argument to a layer or its function raises the type that PyTorch raises."""

import pytest
import torch

import tenon

pytestmark = pytest.mark.filterwarnings("ignore")

# x(...) is floats of that shape, and n(...) integers.
CALLS = """
F.dropout(x(2), 2)
F.dropout1d(x(2,2), -1)
F.dropout2d(x(2,2,2,2), 2)
F.dropout3d(x(2,2,2,2), 2)
F.alpha_dropout(x(2), 2)
F.feature_alpha_dropout(x(2,2), 2)
F.hardtanh(x(2), 1, 0)
F.gelu(x(2), approximate="fast")
F.fractional_max_pool2d(x(1,4,4), 2)
F.fractional_max_pool2d(x(1,4,4), 2, output_ratio=(0.5,0.5,0.5))
F.fractional_max_pool3d(x(1,4,4,4), 2)
F.max_unpool1d(x(1,2), n(1,2), 2, output_size=(1,4))
F.max_unpool2d(x(1,2,2), n(1,2,2), 2, output_size=(9,9))
F.lp_pool1d(x(1,4), 0, 2)
F.embedding_bag(n(2,2), x(3))
F.embedding_bag(n(2,2), x(3,2), mode="min")
F.embedding_bag(n(2,2), x(3,2), n(1))
F.embedding_bag(n(2), x(3,2))
F.embedding_bag(n(2,2,2), x(3,2))
F.embedding_bag(n(2,2), x(3,2), mode="max", scale_grad_by_freq=True)
F.embedding_bag(n(2,2), x(3,2), mode="sum", per_sample_weights=x(3))
F.batch_norm(x(1,2), None, None, training=True)
F.batch_norm(x(2,2), None, None, training=True, eps=0)
F.batch_norm(x(2,2), x(2), x(2), eps=-1)
F.instance_norm(x(2,2,1))
F.local_response_norm(x(2,2), 1)
F.layer_norm(x(2,2), (3,))
F.mse_loss(x(2), x(2), reduction="max")
F.mse_loss(x(2), x(2), weight=x(3))
F.l1_loss(x(2), x(2), weight=x(3))
F.huber_loss(x(2), x(2), weight=x(3))
F.kl_div(x(2), x(2), reduction="max")
F.nll_loss(x(2,2), n(2), reduction="max")
F.nll_loss(x(2,2), n(3))
F.cross_entropy(x(2,2), n(3))
F.cross_entropy(x(2,2), n(2), reduction="max")
F.binary_cross_entropy(x(2), x(3))
F.binary_cross_entropy_with_logits(x(2), x(2,1))
F.gaussian_nll_loss(x(2,2), x(2,2), x(3))
F.gaussian_nll_loss(x(2), x(2), -x(2))
F.gaussian_nll_loss(x(2), x(2), -1.0)
F.multi_margin_loss(x(2,2), n(2), p=3)
F.multi_margin_loss(x(2,2), n(2), weight=x(2,2))
F.triplet_margin_loss(x(2,2), x(2,2), x(2,2), margin=0)
F.ctc_loss(x(2,1,2), n(1,1)+1, [2], [1], reduction="max")
F.interpolate(x(1,1,2))
F.interpolate(x(1,1,2), 4, 2)
F.interpolate(x(1,1,2), (4,4))
F.interpolate(x(1,1,2), scale_factor=(2,2))
F.interpolate(x(1,1,2), 4, recompute_scale_factor=True)
F.interpolate(x(1,1,2), 4, align_corners=True)
F.interpolate(x(1,1,2), 4, antialias=True)
F.grid_sample(x(1,1,2,2), x(1,1,1,2), mode="cubic")
F.grid_sample(x(1,1,2,2), x(1,1,1,2), padding_mode="wrap")
F.affine_grid(n(1,2,3), (1,1,2,2))
F.affine_grid(x(1,2,2), (1,1,2,2))
F.affine_grid(x(1,2,3), (1,1,0,2))
nn.Dropout(2)
nn.Dropout2d(-1)
nn.BatchNorm2d(2)(x(2,2))
nn.InstanceNorm1d(2)(x(2))
nn.InstanceNorm1d(2, affine=True)(x(1,3,2))
nn.GroupNorm(2, 3)
nn.Conv1d(2, 2, 1, groups=0)
nn.Conv1d(2, 2, 1, padding="full")
nn.Conv1d(2, 2, 1, 2, padding="same")
nn.Conv1d(2, 2, 1, padding_mode="wrap")
nn.ConvTranspose1d(2, 2, 1, padding_mode="reflect")
nn.ConvTranspose1d(2, 2, 1)(x(2,2), output_size=[9])
nn.MultiheadAttention(0, 1)
nn.MultiMarginLoss(3)(x(2,2), n(2))
nn.TripletMarginLoss(0)(x(2,2), x(2,2), x(2,2))
nn.RNN(2, 2, nonlinearity="elu")
nn.RNN(2, 0)
nn.GRU(2, 2, 0)
nn.GRU(2, 2, dropout=2)
nn.GRU(2, 2, proj_size=1)
nn.LSTM(2, 2, proj_size=2)
nn.GRU(2, 2)(x(2))
nn.GRU(2, 2)(x(1,1,3))
nn.GRU(2, 2)(x(0,1,2))
nn.GRU(2, 2)(x(1,1,2), x(1,2,2))
nn.LSTM(2, 2)(x(1,1,2), (x(1,1,2), x(1,1,3)))
nn.GRUCell(2, 2)(x(1,1,2))
nn.utils.rnn.pack_padded_sequence(x(2,2), [1,2])
nn.utils.rnn.pack_padded_sequence(x(2,2), [1,0])
data.DataLoader([1], 0)
data.DataLoader([], shuffle=True)
data.DataLoader([1], shuffle=True, sampler=[0])
data.DataLoader([1], 2, batch_sampler=[[0]])
data.default_collate([[1], [1,2]])
data.default_collate([None])
data.random_split([1,2], [1,2])
"""


def raised(library, call):
    names = {
        "nn": library.nn,
        "F": library.nn.functional,
        "data": library.utils.data,
        "x": lambda *shape: library.ones(shape),
        "n": lambda *shape: library.zeros(shape, dtype=library.int64),
    }
    with pytest.raises((ValueError, RuntimeError, TypeError)) as caught:
        eval(call, names)
    return caught.value


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_the_type_is_pytorchs(call):
    assert isinstance(raised(tenon, call), type(raised(torch, call)))
