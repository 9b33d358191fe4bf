"""Puts extreme integers into each function that takes a size, a stride or an offset.

A call raises, or gives a tensor that Python's own integers find sound. Prints how many did which.
"""

import itertools
import math

import tenon
from tenon.nn import functional

EXTREMES = [0, 1, 2, -1, 2**32, 2**58, 2**61 + 1, 2**62, 2**63 - 1, -(2**62), -(2**63), 2**64]
STORED = 24
x = tenon.arange(float(STORED)).view(4, 6)
none = tenon.empty(0, 4)
one = tenon.ones(1, 1)


def strided(a, b):
    """Strides that reach nothing can be anything, and later views multiply and add them."""
    return x.as_strided((1, 1, 2), (a, b, 1))


# These share the memory of x.
VIEWS = [
    lambda a, b: x.view(a, b),
    lambda a, b: x.view(a, b, -1),
    lambda a, b: x.view(a, b, 4, 6),
    lambda a, b: x.view(8, a, b),
    lambda a, b: x.unflatten(1, (a, b)),
    lambda a, b: x.expand(a, b, 4, 6),
    lambda a, b: x[:1, :1].expand(a, b),
    lambda a, b: x.broadcast_to((a, b, 4, 6)),
    lambda a, b: x.narrow(0, a, b),
    lambda a, b: x.select(0, a).select(0, b),
    lambda a, b: x[a:b],
    lambda a, b: x[a::b],
    lambda a, b: x[::a][::b],
    lambda a, b: x.unfold(0, a, b),
    lambda a, b: x.diagonal(a)[b:],
    lambda a, b: x.split([a, b, 4])[-1],
    lambda a, b: x.split([a, a, b, b, 4])[2],
    lambda a, b: x.split(a)[-1].chunk(b)[-1],
    lambda a, b: x.tensor_split([a, b])[1],
    lambda a, b: x.as_strided((a,), (b,)),
    lambda a, b: x.as_strided((2,), (a,), b),
    lambda a, b: x.as_strided((2, 2), (a, b), 3),
    lambda a, b: x.as_strided((5, 5), (a, b)),
    lambda a, b: x.as_strided((a, b), (0, 0)),
    lambda a, b: x.as_strided((0, 3), (1, a), b).select(1, 2),
    lambda a, b: x.detach().as_strided_((3,), (a,), b),
    lambda a, b: strided(a, b).diagonal(),
    lambda a, b: strided(a, b)[1:, 1:],
    lambda a, b: strided(a, b).unsqueeze(0).flatten(),
    lambda a, b: strided(a, b).view(tenon.uint8).view(tenon.float32),
]

# Each with the shape that it must have if it succeeds.
MAKERS = [
    (lambda a, b: tenon.empty(a, b), lambda a, b: (a, b)),
    (lambda a, b: tenon.empty(a, b, dtype=tenon.complex128), lambda a, b: (a, b)),
    (lambda a, b: tenon.empty(a, b, device="npu"), lambda a, b: (a, b)),
    (lambda a, b: tenon.zeros(a, 0, b), lambda a, b: (a, 0, b)),
    (lambda a, b: tenon.randn(a, b), lambda a, b: (a, b)),
    (lambda a, b: tenon.eye(a, b), lambda a, b: (a, b)),
    (lambda a, b: tenon.empty_strided((3, 3), (a, b)), lambda a, b: (3, 3)),
    (lambda a, b: tenon.empty_strided((a, 2), (b, 1)), lambda a, b: (a, 2)),
    (lambda a, b: tenon.arange(a, b), lambda a, b: (b - a,)),
    (lambda a, b: tenon.arange(0, a, b), lambda a, b: (-(-a // b),)),
    (lambda a, b: tenon.linspace(0, 1, a), lambda a, b: (a,)),
    (lambda a, b: tenon.empty(1).resize_((a, b)), lambda a, b: (a, b)),
    (lambda a, b: none.reshape(a, b, 0), lambda a, b: (a, b, 0)),
    (lambda a, b: x.repeat(a, b), lambda a, b: (4 * a, 6 * b)),
    (lambda a, b: none.repeat(a, b), lambda a, b: (0, 4 * b)),
    (lambda a, b: x.repeat_interleave(a, 0), lambda a, b: (4 * a, 6)),
    (lambda a, b: none.repeat_interleave(a, 1), lambda a, b: (0, 4 * a)),
    (lambda a, b: functional.pad(x, (a, b)), lambda a, b: (4, 6 + a + b)),
    (lambda a, b: tenon.diag_embed(x, a), lambda a, b: (4, 6 + abs(a), 6 + abs(a))),
    (lambda a, b: x.roll((a, b), (0, 1)), lambda a, b: (4, 6)),
    (lambda a, b: x.tril(a).triu(b), lambda a, b: (4, 6)),
    (lambda a, b: tenon.cat([tenon.empty(a, 0)] * 64), lambda a, b: (64 * a, 0)),
    (lambda a, b: one.expand(a, 1) + one.expand(1, b), None),
    (lambda a, b: tenon.empty(a, 0) @ tenon.empty(0, b), lambda a, b: (a, b)),
    (lambda a, b: tenon.kron(tenon.empty(a, 0), tenon.empty(b, 0)), lambda a, b: (a * b, 0)),
    (lambda a, b: strided(a, b) + 1, lambda a, b: (1, 1, 2)),
    (
        lambda a, b: functional.conv1d(x[None], tenon.ones(1, 4, 3), padding=a, dilation=b),
        lambda a, b: (1, 1, 6 + 2 * a - 2 * b),
    ),
    (
        lambda a, b: functional.conv_transpose1d(x[None], tenon.ones(4, 1, 1), None, a, b),
        lambda a, b: (1, 1, 5 * a - 2 * b + 1),
    ),
    (
        lambda a, b: functional.max_pool1d(x[None], 3, stride=a, dilation=b),
        lambda a, b: (1, 4, (5 - 2 * b) // a + 1),
    ),
]


def flaw_of(result, is_view):
    if min(result.shape, default=0) < 0 or result.numel() != math.prod(result.shape):
        return "its sizes overflowed"
    spans = [(size - 1) * step for size, step in zip(result.shape, result.stride(), strict=True)]
    low = result.storage_offset() + sum(span for span in spans if span < 0)
    high = result.storage_offset() + sum(span for span in spans if span > 0)
    if result.numel() > 0 and (low < 0 or high >= (STORED if is_view else 2**31)):
        return "it leaves its storage"
    return None


def main():
    refused, made, flaws = 0, 0, {}
    calls = [(view, None, True) for view in VIEWS] + [(*maker, False) for maker in MAKERS]
    for (call, shape, is_view), a, b in itertools.product(calls, EXTREMES, EXTREMES):
        try:
            result = call(a, b)
        except (RuntimeError, ValueError, IndexError, TypeError, OverflowError):
            refused += 1
            continue
        made += 1
        flaw = flaw_of(result, is_view)
        if shape and result.shape != shape(a, b):
            flaw = f"its shape should be {shape(a, b)}"
        if flaw:
            line = call.__code__.co_firstlineno
            flaws[line] = f"{a}, {b} gave {result.shape}, {result.stride()}: {flaw}"
    assert not flaws, "\n".join(f"line {line}: {flaw}" for line, flaw in flaws.items())
    print(refused, made)


main()
