"""What is timed on the processor: the groups overhead, kernels, complex and models."""

import warnings
from collections.abc import Callable
from typing import Any

import models
from rows import Bench, Row, Step

ROWS: list[Row] = []


def tiny(
    name: str, op: Callable[..., Any], shape: tuple[int, ...] = (8,), grad: bool = False
) -> None:
    def make(b: Bench) -> Step:
        x, y = b.values(*shape, grad=grad), b.values(*shape)
        return op(x, y)  # type: ignore[no-any-return]

    ROWS.append(Row("overhead", name, "float32", make))


def chain(x: Any, bias: Any) -> Step:
    weight = (bias / 100 + 1).requires_grad_()

    def step() -> Any:
        x.grad = weight.grad = None
        y = x
        for _ in range(50):
            y = y * weight + bias
        y.sum().backward()
        return weight.grad

    return step


def add_in_inference_mode(b: Bench) -> Step:
    x, y = b.values(8), b.values(8)
    b.mode = b.t.inference_mode
    return lambda: x + y


tiny("add", lambda x, y: lambda: x + y)
tiny("in-place add", lambda x, y: lambda: x.add_(y))
tiny("add with grad", lambda x, y: lambda: x + y, grad=True)
ROWS.append(Row("overhead", "add in inference mode", "float32", add_in_inference_mode))
tiny("transpose", lambda x, y: lambda: x.transpose(0, 1), (4, 4))
tiny("sum along a dim", lambda x, y: lambda: x.sum(1), (4, 4))
tiny("4x4 matmul", lambda x, y: lambda: x.mm(y), (4, 4))
tiny("100-op chain with backward", chain, grad=True)

# In float32, the first fits the second level of cache with its result, and the last no level.
MATRICES = ((257, 253), (1024, 1024), (4099, 4093))


def on_matrices(
    name: str,
    make: Callable[..., Step],
    bytes_each: int = 0,
    dtype: str = "float32",
    is_random: bool = False,
) -> None:
    """`bytes_each` is what an element must read and write, if memory bounds the op out of cache."""
    for height, width in MATRICES:

        def make_row(b: Bench, shape: tuple[int, int] = (height, width)) -> Step:
            return make(b, b.values(*shape, scale=3), b.values(*shape, scale=3))

        size = f"{height}x{width}"
        traffic = (
            (bytes_each * height * width, f"copy {size}")
            if bytes_each and (height, width) == MATRICES[-1]
            else None
        )
        ROWS.append(Row("kernels", f"{name} {size}", dtype, make_row, is_random, traffic))


def given(op: Callable[..., Any], *derive: Callable[..., Any]) -> Callable[..., Step]:
    """`op` of x and of what `derive` makes beforehand."""

    def make(b: Bench, x: Any, y: Any) -> Step:
        others = [function(b, y) for function in derive]
        return lambda: op(b, x, *others)

    return make


def same(b: Bench, y: Any) -> Any:
    return y


def first_row(b: Bench, y: Any) -> Any:
    return y[0].clone()


def by_columns(b: Bench, y: Any) -> Any:
    return y.t().contiguous().t()


def some_rows(b: Bench, y: Any) -> Any:
    """Each row once."""
    return b.indices(len(y), 1 << 30).argsort(stable=True)


def some_columns(b: Bench, y: Any) -> Any:
    return b.indices(y.numel(), y.size(1)).view(y.shape)


on_matrices("copy", given(lambda b, x: x.clone()), 8)
on_matrices("add", given(lambda b, x, y: x + y, same), 12)
on_matrices("add", given(lambda b, x, y: x + y, same), 6, "bfloat16")
on_matrices("add a row", given(lambda b, x, y: x + y, first_row), 8)
on_matrices("add a transpose", given(lambda b, x, y: x + y, by_columns), 12)
on_matrices("cast to bfloat16", given(lambda b, x: x.bfloat16()), 6)
on_matrices("cast to float32", given(lambda b, x: x.float()), 6, "bfloat16")
on_matrices("transposing copy", given(lambda b, x: x.t().contiguous()), 8)
on_matrices("exp", given(lambda b, x: x.exp()))
on_matrices("tanh", given(lambda b, x: x.tanh()))
on_matrices("GELU", given(lambda b, x: b.F.gelu(x)))
on_matrices("GELU of wide values", given(lambda b, x, y: b.F.gelu(y), lambda b, y: y * 3))
on_matrices("where", given(lambda b, x, c, y: b.t.where(c, x, y), lambda b, y: y > 0, same), 13)
on_matrices("sum of rows", given(lambda b, x: x.sum(1)), 4)
on_matrices("sum of columns", given(lambda b, x: x.sum(0)), 4)
on_matrices("maximum of all", given(lambda b, x: x.amax()), 4)
on_matrices("argmax", given(lambda b, x: x.argmax(1)), 4)
on_matrices("cumsum", given(lambda b, x: x.cumsum(1)), 8)
on_matrices("softmax", given(lambda b, x: x.softmax(1)), 8)
on_matrices("layer norm", given(lambda b, x, w: b.F.layer_norm(x, w.shape, w, w), first_row), 8)
on_matrices("gather rows", given(lambda b, x, i: x.index_select(0, i), some_rows), 8)
on_matrices("gather elements", given(lambda b, x, i: x.gather(1, i), some_columns), 16)
on_matrices("sort", given(lambda b, x: x.sort(dim=1, stable=True)))
on_matrices("rand", given(lambda b, x: b.t.rand(x.shape)), is_random=True)
on_matrices("randn", given(lambda b, x: b.t.randn(x.shape)), is_random=True)


def on_shapes(
    name: str,
    op: Callable[..., Any],
    *shapes: tuple[int, ...],
    dtype: str = "float32",
    backward: bool = False,
    channels_last: bool = False,
) -> None:
    def make(b: Bench, differentiates: bool = False) -> Step:
        layout = b.t.channels_last if channels_last else b.t.contiguous_format
        inputs = [b.values(*shape).contiguous(memory_format=layout) for shape in shapes]
        if differentiates:
            return b.backward(op(b, *(x.requires_grad_() for x in inputs)), *inputs)
        return lambda: op(b, *inputs)

    ROWS.append(Row("kernels", name, dtype, make))
    if backward:
        ROWS.append(Row("kernels", f"{name}, backward", dtype, lambda b: make(b, True)))


for dtype in ("float32", "bfloat16"):
    for m, k, n in ((128, 128, 128), (1001, 777, 1333), (2048, 2048, 2048)):
        on_shapes(f"matmul {m}x{k}x{n}", lambda b, x, y: x @ y, (m, k), (k, n), dtype=dtype)
    for m, k, n in ((1, 2048, 8192), (512, 768, 3072)):
        on_shapes(
            f"linear {m}x{k}x{n}", lambda b, *xs: b.F.linear(*xs), (m, k), (n, k), (n,), dtype=dtype
        )


def int8_product(m: int, k: int, n: int, weight_by_columns: bool) -> None:
    def make(b: Bench) -> Step:
        x, y = b.values(m, k, scale=127), b.values(k, n, scale=127)
        y = by_columns(b, y) if weight_by_columns else y
        return lambda: b.t._int_mm(x, y)

    ROWS.append(Row("kernels", f"_int_mm {m}x{k}x{n}", "int8", make))


int8_product(2048, 2048, 2048, weight_by_columns=False)
int8_product(512, 768, 3072, weight_by_columns=False)
int8_product(1, 2048, 8192, weight_by_columns=True)

for layout in ("nchw", "nhwc"):
    last = layout == "nhwc"
    for images, kernel in (((8, 64, 56, 56), (64, 64, 3, 3)), ((7, 37, 45, 29), (83, 37, 5, 5))):
        on_shapes(
            f"conv {'x'.join(map(str, images))} k{kernel[2]} {layout}",
            lambda b, x, w: b.F.conv2d(x, w, padding=w.size(2) // 2),
            images,
            kernel,
            backward=True,
            channels_last=last,
        )
    for name, pool in (
        ("max pool 3x3", lambda b, x: b.F.max_pool2d(x, 3, 2, 1)),
        ("average pool 2x2", lambda b, x: b.F.avg_pool2d(x, 2)),
    ):
        on_shapes(f"{name} {layout}", pool, (8, 64, 112, 112), backward=True, channels_last=last)
        on_shapes(f"{name} {layout}, one image", pool, (1, 67, 149, 151), channels_last=last)


def factorisation(name: str, op: Callable[..., Any], *shapes: tuple[int, ...]) -> None:
    """Square matrices are positive definite. `op` returns nothing whose sign is free."""
    for shape in shapes:

        def make(b: Bench, shape: tuple[int, ...] = shape) -> Step:
            a = b.values(*shape)
            if shape[-1] == shape[-2]:
                a = a @ a.mT / shape[-1] + b.t.eye(shape[-1], dtype=b.dtype, device=b.device)
            return lambda: op(b.t.linalg, a)

        ROWS.append(Row("kernels", f"{name} {'x'.join(map(str, shape))}", "float64", make))


SQUARES = ((16, 16), (200, 200), (1000, 8, 8))
factorisation("linalg.qr", lambda f, a: f.qr(a).R.abs(), *SQUARES, (100_000, 32))
factorisation("linalg.cholesky", lambda f, a: f.cholesky(a), *SQUARES)
factorisation("linalg.solve", lambda f, a: f.solve(a, a), *SQUARES)
factorisation(
    "linalg.solve_triangular", lambda f, a: f.solve_triangular(a, a, upper=True), *SQUARES
)
factorisation("linalg.eigh", lambda f, a: f.eigh(a).eigenvalues, *SQUARES)
factorisation("linalg.svd", lambda f, a: f.svd(a).S, *SQUARES)


def attention(shape: tuple[int, ...], causal: bool, dtype: str = "float32") -> None:
    on_shapes(
        f"attention {'x'.join(map(str, shape))}{' causal' if causal else ''}",
        lambda b, *qkv: b.F.scaled_dot_product_attention(*qkv, is_causal=causal),
        *[shape] * 3,
        dtype=dtype,
        backward=True,
    )


attention((4, 12, 197, 64), causal=False)
attention((1, 8, 1024, 64), causal=True)
attention((1, 8, 1024, 64), causal=True, dtype="bfloat16")
on_shapes(
    "attention with a mask and shared keys",
    lambda b, *xs: b.F.scaled_dot_product_attention(*xs, enable_gqa=True),
    (2, 8, 301, 80),
    *[(2, 2, 301, 80)] * 2,
    (2, 1, 301, 301),
)
on_shapes(
    "attention of 1 query to 2048 keys",
    lambda b, *qkv: b.F.scaled_dot_product_attention(*qkv),
    (1, 16, 1, 64),
    *[(1, 16, 2048, 64)] * 2,
)


def sparse_product(width: int, dtype: str, transposed: bool = False) -> None:
    """A CSR matrix of 100,000 rows and columns, with a million entries at scattered places."""

    def make(b: Bench) -> Step:
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        size, count = b.few(100_000), b.few(1_000_000)
        places = b.t.stack([b.indices(count, size), b.indices(count, size)])
        entries = b.t.sparse_coo_tensor(
            places, b.values(count), (size, size), check_invariants=True
        )
        a, x = entries.to_sparse_csr(), b.values(size, width)
        a = a.t() if transposed else a
        return lambda: a @ x

    name = f"sparse {'transposed ' * transposed}csr times {width} columns"
    ROWS.append(Row("kernels", name, dtype, make))


for precision in ("float32", "float64"):
    for columns in (1, 6, 16, 64):
        sparse_product(columns, precision)
    sparse_product(16, precision, transposed=True)


def on_complex(name: str, op: Callable[..., Any], *shapes: tuple[int, int]) -> None:
    def make(b: Bench) -> Step:
        inputs = [b.t.view_as_complex(b.values(*shape, 2)) for shape in shapes]
        return lambda: b.t.view_as_real(op(b, *inputs))

    ROWS.append(Row("complex", f"{name} {'x'.join(map(str, shapes[0]))}", "float32", make))


on_complex("add", lambda b, z, w: z + w, *[(1024, 1024)] * 2)
on_complex("multiply", lambda b, z, w: z * w, *[(1024, 1024)] * 2)
on_complex("exp", lambda b, z: z.exp(), (1024, 1024))
on_complex("sum of rows", lambda b, z: z.sum(1), (1024, 1024))
on_complex("matmul", lambda b, z, w: z @ w, *[(512, 512)] * 2)
on_complex("fft", lambda b, z: b.t.fft.fft(z), (256, 1024))
on_complex("fft", lambda b, z: b.t.fft.fft(z), (1, 100_003))

ROWS.extend(Row("models", name, "float32", make) for name, make in models.STEPS.items())
