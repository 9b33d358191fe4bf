"""Functions of x [b, n, 6], for the tests of saved programs and of ONNX. Eager is their oracle."""

import math
import random

import tenon
from tenon import nn
from tenon.export import Dim
from tenon.nn import functional as F

SHAPES = [{0: Dim("b", max=7), 1: Dim("n", min=4, max=70)}]
SIZES = [(1, 4), (3, 23), (7, 5), (2, 70), (5, 41)]


def sample(b, n):
    return tenon.randn(b, n, 6, generator=tenon.Generator().manual_seed(100 * b + n))


def assert_same(actual, expected, tolerance=2e-5):
    """Floats are within the tolerance of the largest finite one, or of 1."""
    if not isinstance(expected, tenon.Tensor):
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e, tolerance)
        return
    actual, expected = actual.cpu(), expected.cpu()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not (expected.dtype.is_floating_point or expected.dtype.is_complex) or not expected.numel():
        assert actual.tolist() == expected.tolist()
        return
    scale = max(expected.abs().nan_to_num(0, 0, 0).max().item(), 1)
    close = tenon.isclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    assert close.all(), f"{actual[~close][:5]} should be {expected[~close][:5]}"


def weights(*shape):
    return tenon.randn(shape, generator=tenon.Generator().manual_seed(sum(shape))) / 2


W, KERNEL, TABLE, BIAS = weights(6, 6), weights(4, 1, 3, 3), weights(70, 6), weights(6)
ENCODER = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True).eval()


def in_parts(x):
    out = x.new_zeros(len(x), x.size(1) + 2, 8)
    out[:, 1:-1, 1:7] = x
    out[:, 0] = 1
    out[:, 2:4, :3] *= 2
    return out


def interleaved(x):
    out = x.new_empty(len(x), x.size(1), 12)
    out[..., ::2], out[..., 1::2] = x.sin(), x.cos()
    return out


def cached(x):
    cache = x.new_empty(2, len(x), 80, 6)
    cache[0, :, : x.size(1)], cache[1, :, : x.size(1)] = x, -x
    return cache[0, :, 1 : x.size(1)] * cache[1, :, : x.size(1) - 1]


def attend(x, **options):
    q, k, v = x.view(*x.shape[:2], 3, 2, 1).expand(-1, -1, -1, -1, 3).permute(2, 0, 3, 1, 4)
    if options.get("enable_gqa"):
        k, v = k[:, :1], v[:, :1]
    return F.scaled_dot_product_attention(q, k, v, **options)


def image(x):
    return x[:, None]


def classes(x):
    return x.argmax(-1).flatten() - 1


CASES = {
    "identity": lambda x: x,
    "views": lambda x: (x.transpose(0, 2), x[:, 1:, ::2], x[-1, -2], x.flatten(1), x[..., 3]),
    "steps": lambda x: (x[:, ::2] + 1, x[:, 1::3].sum(1), x.flip(1, 2), x[:, : x.size(1) // 2]),
    "windows": lambda x: (x.unfold(1, 3, 1) * 2, (x @ x.mT).diagonal(1, 1, 2), x.flatten()[3:-2]),
    "repeats": lambda x: (x.repeat(2, 1, 2), x[:, :1].expand(-1, 5, -1), x.repeat_interleave(2, 1)),
    "joins": lambda x: (tenon.cat([x, x[:, 1:] * 2], 1), tenon.stack([x, -x], -1), x.roll(1, 1)),
    "pads": lambda x: (F.pad(x, (1, 2, 3, 0), value=7), F.pad(x, (0, 0, 0, -x.size(1) % 8))),
    "in_parts": in_parts,
    "interleaved": interleaved,
    "cached": cached,
    "triangles": lambda x: (x.tril(), tenon.eye(x.size(1)), tenon.ones(x.size(1), 9).triu(1)),
    "positions": lambda x: x + TABLE[: x.size(1)] * tenon.arange(x.size(1))[:, None],
    "numbers": lambda x: (x / math.sqrt(x.size(1)), x * (0.3 / len(x)), x + (x.size(1) - 1) ** 2),
    "statistics": lambda x: (x.mean(), x.mean((0, 1)), x.var(1), x.std(), x.logsumexp(1)),
    "reductions": lambda x: (x.sum(1), x.amax((0, 1)), x.prod(2), x.argmin(1), (x > 0).any(1)),
    "scans": lambda x: (x.cumsum(1), x.cumprod(2), x.cummax(1).values, (x > 0).cumsum(1)),
    "orders": lambda x: (
        *x.sort(1),
        *x.topk(2),
        *x.round().sort(dim=1, descending=True, stable=True),
    ),
    "indexing": lambda x: (
        F.embedding(x.argmax(-1), W),
        x.gather(1, x.argsort(1)),
        x[:, tenon.tensor([3, 0, -1])],
        tenon.zeros_like(x).scatter_add(2, (x > 0).long(), x),
        x.masked_fill(x < 0, 2),
    ),
    "products": lambda x: (F.linear(x, W, BIAS), x @ x.mT, tenon.einsum("bni,bnj->ij", x, x)),
    "activations": lambda x: (F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.softplus(x)),
    "softmax": lambda x: (x.softmax(1), x.log_softmax(0), F.elu(x), x.relu(), x.clamp(-1, 1)),
    "norms": lambda x: (
        F.layer_norm(x, [6], BIAS, BIAS),
        F.layer_norm(x, x.shape[1:]),
        F.rms_norm(x, [6], BIAS),
        F.batch_norm(x.mT, BIAS, BIAS.exp(), BIAS),
        F.batch_norm(x.mT, None, None, training=True),
        F.group_norm(x.mT, 2),
    ),
    "convolution": lambda x: F.conv2d(image(x), KERNEL, BIAS[:4], stride=2, padding=1),
    "transposed": lambda x: F.conv_transpose2d(image(x), KERNEL.transpose(0, 1), None, 2, 1, 1),
    "max_pool": lambda x: (
        *F.max_pool2d(image(x), 3, 2, 1, return_indices=True),
        *F.max_pool2d(image(x), 2, ceil_mode=True, return_indices=True),
        *F.max_pool1d(x.mT, 2, 3, 0, 3, ceil_mode=True, return_indices=True),
    ),
    "avg_pool": lambda x: (
        F.avg_pool2d(image(x), 3, 2, 1, count_include_pad=False),
        F.avg_pool2d(image(x), 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(image(x), 2, ceil_mode=True, divisor_override=3),
        F.adaptive_avg_pool2d(image(x), 1),
    ),
    "doubled": lambda x: F.interpolate(image(x), scale_factor=2),
    "attention": lambda x: (attend(x, is_causal=True), attend(x, enable_gqa=True)),
    "masked": lambda x: attend(x, attn_mask=(x[:, None, :, :1] > 0) & (x[:, None, None, :, 1] > 0)),
    "encoder": ENCODER,
    "losses": lambda x: (
        F.cross_entropy(x.flatten(0, 1), classes(x), ignore_index=-1),
        F.mse_loss(x, -x),
    ),
}


def _axis(source, x):
    return source.randrange(x.dim())


def _overwritten(source, x):
    out, axis = x.clone(), _axis(source, x)
    out.transpose(0, axis)[source.choice([0, -1, slice(None, None, 2), slice(1)])] *= 3
    return out


STEPS = [
    lambda s, x: x.permute(s.sample(range(x.dim()), x.dim())),
    lambda s, x: x.flip(_axis(s, x)),
    lambda s, x: x.transpose(0, _axis(s, x))[:: s.choice([2, 3])],
    lambda s, x: x.flatten(s.randrange(x.dim())),
    lambda s, x: x.unsqueeze(_axis(s, x)) if x.dim() < 4 else x[:, -1],
    lambda s, x: x[..., None].expand(*x.shape, 2) if x.dim() < 4 else x.sum(-1),
    lambda s, x: tenon.cat([x, x.tanh()], _axis(s, x)),
    lambda s, x: F.pad(x, (s.randrange(3), s.randrange(3)), value=0.5),
    lambda s, x: x - x.mean(_axis(s, x), keepdim=True),
    lambda s, x: x * x.amax(_axis(s, x), keepdim=True).sigmoid(),
    lambda s, x: x.softmax(_axis(s, x)),
    lambda s, x: x.cumsum(_axis(s, x)) / 4,
    lambda s, x: tenon.where(x > 0, x, x * s.random()),
    lambda s, x: x.contiguous(),
    lambda s, x: x + tenon.arange(x.size(-1)) / x.size(-1),
    _overwritten,
]


def random_program(seed):
    def program(x):
        source = random.Random(seed)
        for _ in range(6):
            x = source.choice(STEPS)(source, x)
        return x

    return program
