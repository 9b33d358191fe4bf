"""What PyTorch's OpInfo samples leave out of nn.functional: chance, state and refusals."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as torch_F

import tenon
import tenon.nn.functional as F


def pair(*shape, grad=False, seed=0):
    """The same random values for Tenon and for PyTorch."""
    values = np.random.default_rng(seed).standard_normal(shape)
    return tenon.tensor(values, requires_grad=grad), torch.tensor(values, requires_grad=grad)


def array(x):
    return np.array(x.tolist())


def assert_same(ours, theirs):
    assert tuple(ours.shape) == tuple(theirs.shape)
    np.testing.assert_allclose(array(ours), array(theirs), rtol=1e-9, atol=1e-11)


def assert_same_with_gradient(call, *shape):
    ours, theirs = pair(*shape, grad=True)
    our_result, their_result = call(F, ours), call(torch_F, theirs)
    assert_same(our_result, their_result)
    our_weights, their_weights = pair(*their_result.shape, seed=1)
    our_result.backward(our_weights)
    their_result.backward(their_weights)
    assert_same(ours.grad, theirs.grad)


@pytest.fixture(autouse=True)
def seeded():
    tenon.manual_seed(0)


@pytest.mark.parametrize(
    ("dropout", "shape", "leading"),
    [
        (F.dropout1d, (50, 80, 3), 2),
        (F.dropout1d, (4000, 3), 1),
        (F.dropout2d, (50, 80, 2, 3), 2),
        (F.dropout3d, (50, 80, 2, 1, 2), 2),
        (F.dropout3d, (4000, 2, 1, 2), 1),
    ],
)
def test_channel_dropout_drops_whole_channels_at_its_rate(dropout, shape, leading):
    channels = array(dropout(tenon.ones(shape), 0.75)).reshape(math.prod(shape[:leading]), -1)
    assert (channels == channels[:, :1]).all()
    assert set(channels[:, 0]) == {0, 4}
    assert (channels[:, 0] == 0).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("dropout", [F.alpha_dropout, F.feature_alpha_dropout])
def test_alpha_dropout_keeps_the_mean_and_variance(dropout):
    result = array(dropout(tenon.randn(200, 200, 2), 0.3, training=True))
    assert result.mean() == pytest.approx(0, abs=0.02)
    assert result.var() == pytest.approx(1, abs=0.03)
    assert (result == np.median(np.sort(result, axis=None)[:30000])).mean() > 0.28


@pytest.mark.parametrize(
    "dropout",
    [F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout],
)
def test_dropout_at_its_limits(dropout):
    x = tenon.randn(2, 3, 4)
    assert dropout(x, 0.5, training=False).tolist() == x.tolist()
    assert not array(dropout(x, 1.0, training=True)).any()
    with pytest.raises(RuntimeError, match=r"the probability is 1\.5"):
        dropout(x, 1.5)


def test_attention_dropout_drops_weights_and_scales_the_rest():
    query = tenon.zeros(100, 1)
    result = array(F.scaled_dot_product_attention(query, query[:64], tenon.eye(64), dropout_p=0.5))
    assert set(result.ravel()) == {0, 2 / 64}
    assert (result == 0).mean() == pytest.approx(0.5, abs=0.03)


def test_rrelu_draws_slopes_between_its_bounds():
    slopes = -array(F.rrelu(-tenon.ones(4000), 0.25, 0.75, training=True))
    assert 0.25 <= slopes.min() < 0.26
    assert 0.74 < slopes.max() <= 0.75


def test_hard_gumbel_softmax_draws_categories_by_their_probability():
    logits = tenon.tensor([0.1, 0.6, 0.3]).log().expand(4000, 3).clone().requires_grad_()
    samples = F.gumbel_softmax(logits, hard=True)
    assert set(array(samples).ravel()) == {0, 1}
    assert array(samples).mean(0) == pytest.approx([0.1, 0.6, 0.3], abs=0.03)
    samples[:, 0].sum().backward()
    assert (array(logits.grad)[:, 0] >= 0).all()
    assert array(logits.grad).any()


@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_running_statistics_follow_the_input_only_while_training(name):
    means, variances = pair(3, seed=1), [v.abs() for v in pair(3, seed=2)]
    for step, training in enumerate([True, True, False]):
        results = [
            getattr(module, name)(x, mean, variance, None, None, training, 0.3)
            for module, x, mean, variance in zip(
                (F, torch_F), pair(4, 3, 5, grad=True, seed=step), means, variances, strict=True
            )
        ]
        for both in (results, means, variances):
            assert_same(*both)
    assert not means[0].requires_grad


def test_batch_norm_takes_float32_state_beside_a_16_bit_input():
    mean, variance = tenon.zeros(1), tenon.ones(1)
    x = tenon.tensor([[1.0], [3.0]], dtype=tenon.bfloat16)
    result = F.batch_norm(x, mean, variance, tenon.ones(1), training=True, momentum=0.5)
    assert (result.dtype, result.tolist()) == (tenon.bfloat16, [[-1], [1]])
    assert (mean.tolist(), variance.tolist()) == ([1], [1.5])


@pytest.mark.parametrize(
    "norm",
    [
        lambda x: F.layer_norm(x, (3,)),
        lambda x: F.group_norm(x, 1),
        F.instance_norm,
        lambda x: F.batch_norm(x, None, None, training=True),
    ],
)
def test_a_large_mean_does_not_swamp_the_variance(norm):
    result = norm(tenon.tensor([[[30000.0, 30001.0, 30002.0]]]))
    assert result.flatten().tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], abs=1e-4)


def test_max_norm_shortens_only_the_named_rows_in_place():
    weight = tenon.tensor([[3.0, 4.0], [6.0, 8.0], [0.3, 0.4]], requires_grad=True)
    F.embedding(tenon.tensor([0, 2, 0]), weight, max_norm=1.0)
    np.testing.assert_allclose(array(weight), [[0.6, 0.8], [6, 8], [0.3, 0.4]], rtol=1e-6)


@pytest.mark.parametrize("floating", [False, True])
def test_a_query_that_may_look_nowhere_gives_zeros_and_finite_gradients(floating):
    allowed = [[True, False, True], [False, False, False], [True, True, True]]
    mask = np.where(allowed, 0.0, -math.inf) if floating else np.array(allowed)

    def attend(module, x):
        library = tenon if module is F else torch
        return module.scaled_dot_product_attention(x, x * 2, x + 1, library.tensor(mask))

    assert_same_with_gradient(attend, 2, 3, 4)


def test_saturated_probabilities_keep_the_loss_and_its_gradient_finite():
    x = tenon.tensor([0.0, 1.0, 0.0, 1.0], dtype=tenon.float64, requires_grad=True)
    target = tenon.tensor([1.0, 0.0, 0.0, 1.0], dtype=tenon.float64)
    loss = F.binary_cross_entropy(x, target, reduction="none")
    loss.sum().backward()
    assert loss.tolist() == [100, 100, 0, 0]
    assert x.grad.tolist() == pytest.approx([-1e12, 1e12, 0, 0])


@pytest.mark.parametrize(
    "name",
    [
        "elu",
        "celu",
        "selu",
        "softplus",
        "mish",
        "silu",
        "gelu",
        "logsigmoid",
        "leaky_relu",
        "hardtanh",
        "relu6",
        "hardsigmoid",
        "hardswish",
        "hardshrink",
        "softshrink",
        "softsign",
    ],
)
def test_activations_have_pytorchs_gradient_at_corners_and_far_out(name):
    points = [-1000, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 1000]
    gradients = []
    for library, module in ((tenon, F), (torch, torch_F)):
        x = library.tensor(points, dtype=library.float32, requires_grad=True)
        getattr(module, name)(x).sum().backward()
        gradients.append(array(x.grad))
    np.testing.assert_allclose(*gradients, rtol=1e-5, atol=1e-6)


WITHOUT_OPINFO = {
    "fold": (lambda f, x: f.fold(x, (4, 5), (2, 3), (2, 1), (1, 1), (1, 2)), (2, 12, 12)),
    "fold of one example": (lambda f, x: f.fold(x, 3, 2), (8, 4)),
    "affine_grid": (lambda f, x: f.affine_grid(x, (2, 1, 3, 4), False), (2, 2, 3)),
    "affine_grid of volumes": (lambda f, x: f.affine_grid(x, (2, 1, 2, 3, 4), True), (2, 3, 4)),
    "lp_pool1d": (lambda f, x: f.lp_pool1d(x, 2, 3, 2, ceil_mode=True), (2, 3, 8)),
    "lp_pool2d": (lambda f, x: f.lp_pool2d(x.abs(), 1.5, (2, 3)), (3, 4, 7)),
    "lp_pool3d": (lambda f, x: f.lp_pool3d(x, 4, 2, 1), (1, 2, 3, 3, 3)),
    "fractional_max_pool3d": (
        lambda f, x: f.fractional_max_pool3d(
            x, (2, 3, 2), (3, 2, 4), _random_samples=x[:, :, 0, 0, :3].detach().sigmoid()
        ),
        (2, 2, 6, 7, 9),
    ),
    "antialias": (
        lambda f, x: f.interpolate(x, (3, 11), mode="bicubic", antialias=True),
        (1, 2, 10, 7),
    ),
    "label smoothing": (
        lambda f, x: f.cross_entropy(
            x, x.argmin(1), x[0, :, 0].detach().abs(), ignore_index=1, label_smoothing=0.2
        ),
        (5, 4, 3),
    ),
    "smoothed probabilities": (
        lambda f, x: f.cross_entropy(x, (-x).softmax(1), label_smoothing=0.2),
        (5, 4),
    ),
    "weighted mse": (lambda f, x: f.mse_loss(x[0], x[1], weight=x[2].abs()), (3, 4)),
    "weighted huber": (lambda f, x: f.huber_loss(x[0], x[1], weight=x[2].abs()), (3, 4)),
    "output padding above the stride": (
        lambda f, x: f.conv_transpose1d(x, x, output_padding=2, dilation=3),
        (3, 3, 2),
    ),
    "same padding of an even kernel": (
        lambda f, x: f.conv2d(x, x[:, :, :2, :4], padding="same", dilation=(3, 1)),
        (2, 2, 5, 6),
    ),
    "in place": (lambda f, x: (y := x * 2, f.silu(y, inplace=True))[0], (5,)),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", WITHOUT_OPINFO)
def test_calls_without_opinfo_samples_agree_with_pytorch(name):
    call, shape = WITHOUT_OPINFO[name]
    assert_same_with_gradient(call, *shape)


def ones(*shape):
    return tenon.ones(shape)


def indices(*values):
    return tenon.tensor(values)


LOWER, FLOAT = tenon.bfloat16, tenon.float32


@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        (lambda x: F.conv_transpose2d(x, x), FLOAT, LOWER),
        (lambda x: F.conv2d(x, x, padding="same"), FLOAT, LOWER),
        (lambda x: F.scaled_dot_product_attention(x, x, x), FLOAT, LOWER),
        (lambda x: F.layer_norm(x, (2,)), LOWER, FLOAT),
        (lambda x: F.mse_loss(x, x), LOWER, FLOAT),
        (lambda x: F.interpolate(x, 3), LOWER, FLOAT),
        (lambda x: F.interpolate(x, scale_factor=2), LOWER, FLOAT),
        (lambda x: F.grid_sample(x, x.float()), LOWER, FLOAT),
        (F.gelu, LOWER, LOWER),
        (F.mish, LOWER, LOWER),
        (lambda x: F.avg_pool2d(x, 2), LOWER, LOWER),
        (lambda x: F.batch_norm(x, None, None, training=True), LOWER, LOWER),
    ],
)
def test_autocast_gives_the_dtype_that_pytorch_does_on_cuda(call, given, expected):
    with tenon.autocast("cpu", dtype=LOWER):
        assert call(ones(2, 2, 2, 2).to(given)).dtype == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.conv1d(ones(1, 5), ones(1, 1, 2), None, 2, "same"), "needs a stride of 1"),
        (lambda: F.conv1d(ones(1, 5), ones(1, 1, 2), padding="full"), '"valid" or "same"'),
        (lambda: F.conv2d(ones(1, 5, 5), ones(1, 1, 2), padding="same"), "weight of 4 dim"),
        (lambda: F.conv_transpose1d(ones(1, 5), ones(1, 1, 2), None, 2, 0, 2), "output padding"),
        (lambda: F.conv_transpose1d(ones(1, 1), ones(1, 1, 1), padding=1), "leave no output"),
        (lambda: F.avg_pool1d(ones(1, 5), 2, padding=2), "more than half of the kernel"),
        (lambda: F.adaptive_avg_pool1d(ones(1, 0), 2), r"cannot pool the shape \[1, 1, 0\]"),
        (lambda: F.max_unpool1d(ones(1, 1), indices([0]), 2, output_size=[9]), "cannot come from"),
        (lambda: F.interpolate(ones(1, 1, 4), 2, mode="bilinear"), 'no mode "bilinear"'),
        (lambda: F.interpolate(ones(1, 1, 4), 2, 2.0), "either a size"),
        (lambda: F.interpolate(ones(1, 1, 4), scale_factor=math.nan), "cannot scale"),
        (lambda: F.fold(ones(4, 5), 3, 2), "has 4 windows of 4 elements"),
        (lambda: F.batch_norm(ones(1, 3), None, None, training=True), "more than 1 value"),
        (lambda: F.batch_norm(ones(2, 3), None, None), "a running mean and a running variance"),
        (lambda: F.layer_norm(ones(2, 3), (2,)), r"\[2, 3\] does not end in .* \[2\]"),
        (lambda: F.group_norm(ones(2, 3), 2), "into 2 groups"),
        (lambda: F.mse_loss(ones(2), ones(2), reduction="max"), 'the reduction is "max"'),
        (lambda: F.embedding(indices(0), ones(2, 2), padding_idx=2), "outside the 2 rows"),
        (lambda: F.embedding_bag(indices(0), ones(2, 2)), "without offsets"),
        (lambda: F.embedding_bag(indices(0, 1), ones(2, 2), indices(1)), "must rise from 0"),
        (lambda: F.embedding_bag(indices(0, 1), ones(2, 2), indices(0, 3)), "must rise from 0"),
        (lambda: F.embedding_bag(indices(0, 1), ones(2, 2), indices(0, 2, 1)), "must rise from 0"),
        (lambda: F.binary_cross_entropy(ones(1) * 2, ones(1)), "between 0 and 1"),
        (lambda: F.gaussian_nll_loss(ones(1), ones(1), -ones(1)), "a variance is negative"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_a_refused_batch_norm_leaves_the_running_statistics_alone():
    mean, variance = tenon.zeros(3), tenon.ones(3)
    with pytest.raises(RuntimeError, match=r"the bias must have the shape \[3\], not \[2\]"):
        F.batch_norm(ones(2, 3), mean, variance, None, ones(2), training=True)
    assert (mean.tolist(), variance.tolist()) == ([0] * 3, [1] * 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.embedding(indices(-1), ones(2, 2)),
        lambda: F.embedding(indices(2), ones(2, 2)),
        lambda: F.one_hot(indices(3), 3),
    ],
)
def test_indices_out_of_range_are_errors(call):
    with pytest.raises(IndexError):
        call().tolist()
