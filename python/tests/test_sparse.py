"""Sparse tensors against PyTorch's, or against the dense tensors that they stand for."""

import copy
import operator
import pickle

import numpy
import pytest
import scipy.sparse
import torch

import tenon

LAYOUTS = ["coo", "csr"]
# Out of order, with duplicates, and with an empty row and column.
INDICES = [[3, 0, 1, 3, 0, 1, 3], [2, 4, 0, 2, 1, 0, 4]]
VALUES = [3.0, -5.0, 1.0, 4.0, 7.0, 2.0, -1.0]
OTHER = [[0, 2, 3, 3], [4, 2, 2, 0]], [2.0, 6.0, -3.0, 8.0]
HUGE = 10**9


@pytest.fixture(params=["cpu", "reference", "sim", "npu"], autouse=True)
def device(request):
    outer = tenon.get_default_device(), tenon.get_fallback_policy()
    tenon.set_default_device(request.param)
    tenon.set_fallback_policy("error")
    yield request.param
    tenon.set_default_device(outer[0])
    tenon.set_fallback_policy(outer[1])


def matrix(layout="coo", t=tenon, indices=INDICES, values=VALUES, **options):
    made = t.sparse_coo_tensor(indices, values, (4, 5), check_invariants=True, **options)
    return made.to_sparse_csr() if layout == "csr" else made


def dense(t, *shape):
    return (t.arange(numpy.prod(shape).item()) * 7 % 11 - 5.0).view(shape)


def assert_same(ours, theirs):
    theirs = theirs.detach().to_dense()
    assert str(ours.dtype).removeprefix("tenon.") == str(theirs.dtype).removeprefix("torch.")
    assert tuple(ours.shape) == tuple(theirs.shape)
    # npu's division is approximate.
    numpy.testing.assert_allclose(ours.to_dense().tolist(), theirs.tolist(), rtol=1e-5)


def test_coalesce_and_csr_have_pytorchs_parts():
    ours, theirs = matrix(), matrix(t=torch)
    assert (ours.layout, ours.is_sparse, ours.is_coalesced()) == (tenon.sparse_coo, True, False)
    for name in ("indices", "values"):
        assert_same(getattr(ours.coalesce(), name)(), getattr(theirs.coalesce(), name)())
        with pytest.raises(RuntimeError, match="not coalesced"):
            getattr(ours, name)()
    ours, theirs = ours.to_sparse_csr(), theirs.to_sparse_csr()
    assert (ours.layout, ours.is_sparse, ours._nnz()) == (tenon.sparse_csr, False, 5)
    for name in ("crow_indices", "col_indices", "values"):
        assert_same(getattr(ours, name)(), getattr(theirs, name)())


@pytest.mark.parametrize("sparse_dim", [1, 2, 3])
def test_to_sparse_keeps_the_slices_that_pytorch_keeps(sparse_dim):
    ours, theirs = (
        (dense(t, 3, 2, 4) * (dense(t, 3, 2, 1) > 1)).relu().to_sparse(sparse_dim)
        for t in (tenon, torch)
    )
    assert (ours.sparse_dim(), ours.dense_dim()) == (sparse_dim, 3 - sparse_dim)
    assert_same(ours.indices(), theirs.indices())
    assert_same(ours.values(), theirs.values())
    assert_same(ours * dense(tenon, 2, 1), theirs.to_dense() * dense(torch, 2, 1))
    for dims in ([0], [1], [2], [0, 2], [0, 1, 2]):
        for keepdim in (False, True):
            assert_same(ours.sum(dims, keepdim), theirs.to_dense().sum(dims, keepdim))


def test_a_size_that_is_left_out_is_the_least_that_fits():
    assert tenon.sparse_coo_tensor(INDICES, VALUES).shape == (4, 5)
    assert tenon.sparse_csr_tensor([0, 0, 2], [1, 6], [1, 2]).shape == (2, 7)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([[0, 4]], [1, 2], (4,)), IndexError, "index 4 is out of range for dimension 0"),
        (([[0], [-1]], [1]), IndexError, "index -1 is out of range for dimension 1"),
        (([[0.5]], [1], (4,)), TypeError, "must be integers"),
        (([0, 1], [1, 2], (4,)), RuntimeError, "must have 2 dimensions"),
        (([[0, 1]], [1], (4,)), RuntimeError, "do not fit"),
        (([[0]], [[1, 2]], (4, 3)), RuntimeError, "do not fit"),
        (([[0]], [1], (-1,)), RuntimeError, "negative size"),
        (([[0], [0]], [1], (2**32, 2**32)), RuntimeError, "more elements than int64"),
        (([1, 1], [0], [1], (1, 2)), IndexError, "must start at 0"),
        (([0, 2, 1], [0], [1], (2, 2)), IndexError, "never fall"),
        (([0, 1], [0, 1], [1, 2], (1, 2)), IndexError, "end at the 2 entries"),
        (([0, 1], [2], [1], (1, 2)), IndexError, "index 2 is out of range for dimension 1"),
        (([0, 2], [1, 1], [1, 2], (1, 2)), RuntimeError, "must rise"),
        (([0, 1], [0], [1], (2, 2)), RuntimeError, "do not fit"),
    ],
)
def test_bad_parts_are_refused_at_construction(arguments, error, message):
    make = tenon.sparse_csr_tensor if len(arguments) == 4 else tenon.sparse_coo_tensor
    with pytest.raises(error, match=message):
        make(*arguments)


FORMULAS = {
    "x": lambda t, x, y: x.clone(),
    "t": lambda t, x, y: x.t(),
    "T.T": lambda t, x, y: x.T.mT,
    "neg": lambda t, x, y: -x,
    "add": lambda t, x, y: t.add(x, y, alpha=3),
    "sub": lambda t, x, y: x - y,
    "add to itself": lambda t, x, y: x + x,
    "add in place": lambda t, x, y: x.clone().sub_(y, alpha=2),
    "add dense": lambda t, x, y: dense(t, 2, 4, 5) - x,
    "add to dense in place": lambda t, x, y: dense(t, 4, 5).add_(x, alpha=2),
    "mul": lambda t, x, y: x * y,
    "mul in place": lambda t, x, y: x.clone().mul_(x).mul_(y),
    "mul number": lambda t, x, y: 2.5 * x,
    "mul dense": lambda t, x, y: dense(t, 4, 5) * x * dense(t, 4, 1) * dense(t, 5),
    "div": lambda t, x, y: x / 4,
    "div by a sum in place": lambda t, x, y: x.clone().div_(y.sum()),
    "sum": lambda t, x, y: x.sum(),
    "sum of rows": lambda t, x, y: x.sum(0),
    "sum of columns": lambda t, x, y: x.sum(-1, keepdim=True),
    "mm": lambda t, x, y: x.mm(dense(t, 5, 3)),
    "mv": lambda t, x, y: x.mv(y.sum(0).to_dense()),
    "transposed product": lambda t, x, y: x.t() @ y.to_dense(),
    "dense on the left": lambda t, x, y: y.to_dense().t() @ x,
    "vector on the left": lambda t, x, y: dense(t, 4) @ x,
    "batch on the right": lambda t, x, y: x @ dense(t, 2, 3, 5, 2),
    "batch on the left": lambda t, x, y: dense(t, 2, 3, 4) @ x,
    "addmm": lambda t, x, y: t.addmm(dense(t, 3), x, dense(t, 5, 3)),
    "scaled addmm": lambda t, x, y: t.addmm(dense(t, 4, 3), x, dense(t, 5, 3), beta=2, alpha=3),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FORMULAS)
def test_results_and_gradients_are_those_of_the_dense_tensors(name, layout):
    def run(t, convert):
        leaves = [t.tensor(values, requires_grad=True) for values in (VALUES, OTHER[1])]
        x, y = matrix(layout, t, values=leaves[0]), matrix(layout, t, OTHER[0], leaves[1])
        result = FORMULAS[name](t, convert(x), convert(y))
        loss = (result.to_dense() * dense(t, *result.shape or (1,))).sum() + leaves[1].sum()
        return result, *t.autograd.grad(loss, leaves)

    theirs = run(torch, lambda x: x.to_sparse().to_dense())
    for found, expected in zip(run(tenon, lambda x: x), theirs, strict=True):
        assert_same(found, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FORMULAS)
def test_tensors_without_entries_are_zeros(name, layout):
    x = tenon.sparse_coo_tensor(size=(4, 5))
    x = x.to_sparse_csr() if layout == "csr" else x
    expected = FORMULAS[name](torch, torch.zeros(4, 5), matrix("coo", torch, *OTHER).to_dense())
    assert_same(FORMULAS[name](tenon, x, matrix(layout, tenon, *OTHER)), expected)


def division_forms(name, symbol, **mode):
    def into_output(x, s):
        out = tenon.sparse_coo_tensor(size=(0,)) if x.is_sparse else x * 0.0
        assert getattr(tenon, name)(x, s, out=out, **mode) is out
        return out

    def in_place(x, s):
        changed = x.float().clone()
        assert getattr(changed, f"{name}_")(s, **mode) is changed
        return changed

    yield lambda x, s: getattr(tenon, name)(x, s, **mode)
    yield lambda x, s: getattr(x, name)(s, **mode)
    yield into_output
    yield in_place
    if symbol:
        yield getattr(operator, symbol)
        yield lambda x, s: getattr(operator, f"i{symbol}")(x.float().clone(), s)


DIVISIONS = [
    ("true_divide", "truediv", {}),
    ("div", None, {}),
    ("floor_divide", "floordiv", {}),
    ("div", None, {"rounding_mode": "floor"}),
    ("divide", None, {"rounding_mode": "trunc"}),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("name", "symbol", "mode"), DIVISIONS)
def test_every_form_of_division_sums_duplicates_first(name, symbol, mode, dtype, layout):
    x = matrix(layout).to(getattr(tenon, dtype))
    whole = matrix(t=torch).to_dense().to(getattr(torch, dtype))
    for divisor in (4, -2.5):
        expected = getattr(torch, name)(whole, divisor, **mode)
        assert_same(getattr(tenon, name)(x, divisor, **mode), expected)
        for form in division_forms(name, symbol, **mode):
            for given in (divisor, tenon.tensor(divisor)):
                result = form(x, given)
                assert result.layout is x.layout
                assert_same(result.float(), expected.float())


@pytest.mark.parametrize(("name", "symbol", "mode"), DIVISIONS)
def test_every_form_of_division_says_why_it_refuses_a_divisor(name, symbol, mode):
    for form in division_forms(name, symbol, **mode):
        with pytest.raises(RuntimeError, match="only by a scalar, not by a dense tensor"):
            form(matrix(), tenon.ones(4, 5))
        with pytest.raises(RuntimeError, match="divisor cannot be sparse"):
            form(matrix(), matrix())
    with pytest.raises(RuntimeError, match="divisor cannot be sparse"):
        getattr(tenon, name)(tenon.ones(4, 5), matrix(), **mode)


def test_a_change_of_dtype_sums_duplicates_first():
    assert tenon.sparse_coo_tensor([[0, 0]], [0.5, 0.5]).int().to_dense().tolist() == [1]
    truths = tenon.sparse_coo_tensor([[0, 0]], [True, True])
    assert (truths * 3).to_dense().tolist() == [3]
    assert truths.sum().item() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x + 1, "a number would fill in every element"),
        (lambda x: x + tenon.ones(5), "would fill in every element"),
        (lambda x: x + x.t(), "do not broadcast"),
        (lambda x: x * tenon.ones(2, 4, 5), "do not broadcast"),
        (lambda x: x.add_(tenon.ones(4, 5)), "cannot be stored in a sparse tensor"),
        (lambda x: tenon.ones(4, 5).mul_(x), "the output must be one too"),
        (lambda x: x.int().div_(2), "cannot be stored in int32"),
        (lambda x: x @ x.t(), "two sparse tensors"),
        (lambda x: x @ tenon.ones(4, 2), "inner sizes 5 and 4 differ"),
        (lambda x: x @ tenon.ones(5, dtype=tenon.int32), "convert one with"),
        (lambda x: x.crow_indices(), "expected a CSR tensor"),
        (lambda x: x.to_dense().values(), "expected a sparse tensor"),
        (lambda x: x.to_dense().to_sparse(1).t(), "one is sparse and one dense"),
        (lambda x: x.requires_grad_().mul_(2), "leaf that requires grad"),
        (lambda x: x.requires_grad_().backward(x.to_dense()), "Use its values"),
        (lambda x: x.requires_grad_().register_hook(print), "Use its values"),
        (lambda x: tenon.ones(4, 5, requires_grad=True).backward(x), "sparse tensor"),
        (lambda x: tenon.func.grad(tenon.sum)(x), "sparse tensor"),
        (lambda x: tenon.vmap(tenon.sum)(x), "sparse tensor"),
        (lambda x: x[0], "indexing does not take a sparse"),
        (lambda x: x.tolist(), "tolist does not take a sparse"),
        (lambda x: x.data_ptr(), "data_ptr does not take a sparse"),
        (lambda x: x.stride(), "stride does not take a sparse"),
        (lambda x: x.sum([0, 1], True).item(), "item does not take a sparse"),
        (lambda x: x.cpu().numpy(), "sparse tensor"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(call, message):
    with pytest.raises((RuntimeError, BufferError), match=message):
        call(matrix())


def test_saving_and_dlpack_refuse(tmp_path):
    with pytest.raises(ValueError, match="is a sparse tensor"):
        tenon.save({"x": matrix()}, tmp_path / "x.safetensors")
    with pytest.raises((RuntimeError, BufferError), match="sparse tensor"):
        tenon.to_dlpack(matrix().cpu())


def test_a_function_that_is_not_marked_sparse_refuses_under_its_own_name():
    x = matrix()
    for name in ("softplus", "zeros_like", "exp", "mean", "flatten", "positive", "nonzero"):
        with pytest.raises(RuntimeError, match=f"^{name} does not take a sparse tensor"):
            getattr(tenon._C, name)(x)
    with pytest.raises(RuntimeError, match=r"^cat does not take a sparse tensor"):
        tenon.cat([x.to_dense(), x])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_leaf_has_the_gradient_at_its_entries(layout):
    x = matrix(layout).requires_grad_()
    whole = matrix(t=torch).to_dense().requires_grad_()
    for t, a in ((tenon, x), (torch, whole)):
        (t.sparse.mm(a, dense(t, 5, 3)) ** 2).sum().backward()
    assert x.is_leaf
    assert x.grad.layout is x.layout
    assert_same(x.grad, whole.grad * (whole != 0))
    assert_same(tenon.autograd.grad(tenon.sparse.sum(x), x)[0], (whole != 0).float())
    x.grad = None
    assert x.grad is None


def test_a_step_in_place_keeps_a_sparse_parameter_a_leaf():
    weight = tenon.nn.Parameter(matrix("csr"))
    (weight * weight).sum().backward()
    with tenon.no_grad():
        weight.sub_(weight.grad, alpha=0.25)
    assert weight.is_leaf
    assert_same(weight, matrix(t=torch) / 2)


def test_results_do_not_share_values_with_their_operands():
    x = matrix().coalesce()
    for made in (x.t(), x.to_sparse_csr(), x.clone(), x.sum(0), x.transpose(0, 0)):
        made.mul_(0)
    assert_same(x, matrix(t=torch))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_transforms_take_the_dense_operand_and_the_values(layout):
    def run(t, convert):
        def product(values, b):
            return convert(values) @ b

        def loss(values, b):
            return (product(values, b) ** 2).sum()

        values, b = dense(t, 3, 7), dense(t, 3, 5, 2)
        yield t.vmap(product, (None, 0))(values[0], b)
        yield t.vmap(product)(values, b)
        yield from t.vmap(t.func.grad(loss, (0, 1)), (None, 0))(values[0], b)
        yield t.func.jvp(product, (values[0], b[0]), (values[1], b[1]))[1]
        yield t.func.hessian(loss)(values[0], b[0])

    places = torch.eye(20)[torch.tensor(INDICES[0]) * 5 + torch.tensor(INDICES[1])]
    ours = run(tenon, lambda values: matrix(layout, values=values))
    theirs = run(torch, lambda values: (values @ places).view(4, 5))
    for found, expected in zip(ours, theirs, strict=True):
        assert_same(found, expected)


def test_a_huge_shape_costs_no_memory_forward_or_backward():
    tenon.accelerator.reset_peak_memory_stats()
    before = tenon.accelerator.memory_allocated()
    values = tenon.tensor([1.0, 2.0, 4.0], requires_grad=True)
    x = tenon.sparse_coo_tensor([[HUGE - 1, 5, HUGE - 1], [5, HUGE - 1, 5]], values, (HUGE, HUGE))
    y = ((x + x.t()) * x / 2 * tenon.ones(1, 1).expand(HUGE, 1)).coalesce()
    assert y.indices().tolist() == [[5, HUGE - 1], [HUGE - 1, 5]]
    assert y.values().tolist() == [7, 17.5]
    tenon.sparse.sum(tenon.sparse.sum(y, 0)).backward()
    assert values.grad.tolist() == [7, 7, 7]
    leaf = pickle.loads(pickle.dumps(x.detach())).requires_grad_()
    (leaf * 3).sum().backward()
    assert leaf.grad.values().tolist() == [3, 3]
    assert "size=(1000000000, 1000000000)" in repr(leaf)
    assert tenon.accelerator.max_memory_allocated() - before < 1 << 20


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gradient_of_a_product_never_has_the_dense_shape(layout):
    n = 100_000
    values = tenon.tensor([2.0, 3.0], requires_grad=True)
    x = tenon.sparse_coo_tensor([[0, n - 1], [n - 1, 7]], values, (n, n))
    b = tenon.ones(n, 2, requires_grad=True)
    tenon.accelerator.reset_peak_memory_stats()
    before = tenon.accelerator.memory_allocated()
    ((x.to_sparse_csr() if layout == "csr" else x) @ b).sum().backward()
    assert (values.grad.tolist(), b.grad[7].tolist(), b.grad.sum().item()) == ([2, 2], [3, 3], 10)
    assert tenon.accelerator.max_memory_allocated() - before < 1000 * n


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_large_products_of_every_width_equal_scipys(dtype):
    random = numpy.random.default_rng(0)
    # Whole numbers, so that every order of summing is exact. The first rows are crowded.
    rows, columns = (
        (random.random(30_000) ** 3 * 3001).astype(int),
        random.integers(0, 2003, 30_000),
    )
    values = random.integers(-4, 5, 30_000).astype(dtype)
    expected = scipy.sparse.csr_array((values, (rows, columns)), (3001, 2003))
    coo = tenon.sparse_coo_tensor(numpy.stack([rows, columns]), values, (3001, 2003))
    for width in [*range(1, 67), 128, 129, 300]:
        b = random.integers(-4, 5, (2003, width)).astype(dtype)
        for x in (coo, coo.to_sparse_csr()):
            for given in (b, numpy.asfortranarray(b)):
                assert numpy.array_equal((x @ tenon.from_numpy(given)).numpy(), expected @ b)


@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_a_product_that_is_decomposed_in_steps_equals_scipys():
    expected = scipy.sparse.random_array((300, 200), density=0.2, format="csr", rng=0)
    parts = expected.indptr, expected.indices, expected.data.astype("float32")
    x = tenon.sparse_csr_tensor(*parts, expected.shape, requires_grad=True)
    b = dense(tenon, 200, 64)
    (product := x @ b).sum().backward()
    numpy.testing.assert_allclose(product.tolist(), expected @ b.tolist(), atol=1e-4)
    assert x.grad.values().tolist() == b.sum(1)[expected.indices.tolist()].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_index_that_is_overwritten_later_is_an_error_and_no_stray_read(layout):
    x = matrix(layout)
    (x._indices() if layout == "coo" else x.col_indices()).fill_(1 << 20)
    with pytest.raises(IndexError):
        (x @ dense(tenon, 5, 2)).tolist()


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "amin"])
def test_sparse_mm_reduces_as_pytorch_does(reduce):
    ours, theirs = (t.sparse.mm(matrix("csr", t), dense(t, 5, 3), reduce) for t in (tenon, torch))
    assert_same(ours, theirs)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copies_and_pickles_keep_everything(layout):
    x = matrix(layout).requires_grad_()
    for made in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x)):
        assert repr(made) == repr(x)
        assert (made.is_coalesced(), made.is_leaf) == (x.is_coalesced(), True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_printing_is_pytorchs(layout):
    for options in ({}, {"requires_grad": True}):
        ours, theirs = (matrix(layout, t).requires_grad_(bool(options)) for t in (tenon, torch))
        assert repr(ours) == repr(theirs).replace("torch.", "tenon.")


def test_a_module_moves_its_sparse_buffer(device):
    module = tenon.nn.Module()
    module.register_buffer("graph", matrix("csr").cpu())
    graph = module.to(device).half().graph
    assert (graph.device, graph.dtype) == (tenon.device(device), tenon.float16)
    assert_same(graph.float(), matrix(t=torch))


@pytest.mark.parametrize("device", ["cpu", "sim"], indirect=True)
def test_autocast_lowers_a_product_that_a_callback_sees(device):
    x = matrix("csr").requires_grad_()
    seen = []
    watching = tenon.profiler.add_thread_callback(seen.append, needs_inputs=True)
    with watching, tenon.autocast(device, tenon.bfloat16):
        result = x @ dense(tenon, 5, 3)
    assert result.dtype is tenon.bfloat16
    assert_same(result.float(), matrix(t=torch) @ dense(torch, 5, 3))
    assert "csr_matmul" in [record.name for record in seen]


def module_with(layout, *parts):
    made = tenon.nn.Module()
    made.weight = tenon.nn.Parameter(matrix(layout, tenon, *parts))
    made.register_buffer("adjacency", matrix(layout, tenon, *parts))
    return made


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("parts", [(INDICES, VALUES[::-1]), OTHER])
def test_a_module_loads_sparse_state(layout, parts):
    model, source = module_with(layout), module_with(layout, *parts)
    weight, adjacency = model.weight, model.adjacency
    model.load_state_dict(model.state_dict())
    model.load_state_dict(source.state_dict())
    source.adjacency.mul_(2)
    expected = matrix("coo", torch, *parts)
    assert_same(weight, expected)
    assert_same(adjacency, expected)
    (weight @ tenon.ones(5, 2)).sum().backward()
    assert_same(weight.grad, 2.0 * (expected.to_dense() != 0))


def test_state_of_another_layout_is_refused_before_any_is_loaded():
    model = module_with("coo")
    state = {"weight": matrix("coo", tenon, *OTHER), "adjacency": tenon.ones(4, 5)}
    with pytest.raises(RuntimeError, match="layout mismatch for adjacency"):
        model.load_state_dict(state)
    assert_same(model.weight, matrix(t=torch))
    with pytest.raises(RuntimeError, match=r"not COO \[4, 5\] and CSR \[4, 5\]"):
        matrix().copy_(matrix("csr"))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("target", [tenon.float16, "sim"])
def test_a_sparse_parameter_is_converted_with_its_gradient(layout, target):
    model = module_with(layout)
    weight, expected = model.weight, matrix(t=torch).to_dense()
    weight.sum().backward()
    model.to(target)
    weight.sum().backward()
    like = tenon.ones(1).to(target)
    for x in (weight, weight.grad, model.adjacency):
        assert (x.dtype, x.device) == (like.dtype, like.device)
    assert_same(weight.float(), expected)
    assert_same(weight.grad.float(), 2.0 * (expected != 0))


def test_a_copy_passes_the_gradient_to_its_source():
    source = matrix("csr", tenon, *OTHER).requires_grad_()
    (matrix("csr").copy_(source) * 3).sum().backward()
    assert source.grad.values().tolist() == [3] * 4
