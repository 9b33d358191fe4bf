import copy
import operator
import pickle
import weakref

import numpy as np
import pytest
import torch

import tenon


def assert_same(ours, theirs):
    assert str(ours.dtype).removeprefix("tenon.") == str(theirs.dtype).removeprefix("torch.")
    assert (ours.shape, ours.tolist()) == (tuple(theirs.shape), theirs.tolist())


class Marked(tenon.Tensor):
    pass


DATA = [
    *(1, 2.5, True, [], [[], []], [1, 2.5], [True, 2], ((1, 2), [3, 4]), range(3), [2**62 + 1]),
    *(np.float64(0.1), [np.float64(0.1), 1], [np.int8(1), np.int8(2)], np.eye(2, dtype="float16")),
    [np.arange(2, dtype="int32"), np.ones(2, dtype="int32")],
]


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
@pytest.mark.parametrize("data", DATA, ids=repr)
def test_tensor_finds_pytorchs_shape_and_dtype(data):
    assert_same(tenon.tensor(data), torch.tensor(data))
    assert_same(tenon.tensor(data, dtype=tenon.float64), torch.tensor(data, dtype=torch.float64))


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1, 2], [3]], None, ValueError),
        ([[1], 2], None, ValueError),
        ([1, [2]], None, ValueError),
        ([[], 1], None, ValueError),
        ([tenon.ones(2)], None, ValueError),
        ("12", None, TypeError),
        ([None], None, TypeError),
        ([300], tenon.uint8, RuntimeError),
        ([float("nan")], tenon.int64, RuntimeError),
    ],
)
def test_tensor_refuses_what_is_no_array_of_numbers(data, dtype, error):
    with pytest.raises(error):
        tenon.tensor(data, dtype=dtype)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(RuntimeError, match="dimensions"):
        tenon.tensor(endless)


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2)
    copied, shared = tenon.tensor(array), tenon.as_tensor(array)
    array[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])
    assert tenon.as_tensor(shared) is shared
    assert tenon.tensor(np.array([1, 2], ">i2")).tolist() == [1, 2]
    assert tenon.tensor([tenon.tensor(1), tenon.tensor(2.5)]).tolist() == [1, 2.5]


def test_the_class_makes_float32_tensors():
    assert_same(tenon.Tensor([[1, 2]]), torch.Tensor([[1, 2]]))
    assert (tenon.Tensor(2, 3).shape, tenon.Tensor().shape) == ((2, 3), (0,))


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]


@pytest.mark.parametrize("name", [*ARITHMETIC, *BITWISE, "eq", "ne", "lt", "le", "gt", "ge"])
def test_operators_agree_with_pytorchs_on_either_side(name):
    apply = getattr(operator, f"__{name}__")
    ours, theirs = tenon.tensor([1, 2, 4]), torch.tensor([1, 2, 4])
    assert_same(apply(ours, ours.flip(0)), apply(theirs, theirs.flip(0)))
    assert_same(apply(-ours, 2), apply(-theirs, 2))
    assert_same(apply(3, ours), apply(3, theirs))


@pytest.mark.parametrize("name", [*ARITHMETIC, *BITWISE])
def test_augmented_assignment_works_in_place(name):
    values = [-5, 6] if name in BITWISE else [-5.0, 6.0]
    apply, ours = getattr(operator, f"__i{name}__"), tenon.tensor(values)
    assert apply(ours, 2) is ours
    assert_same(ours, apply(torch.tensor(values), 2))


def test_the_other_operators():
    x = tenon.tensor([[1, -2], [3, 4]])
    assert (x @ x.T).tolist() == [[5, -5], [-5, 25]]
    assert (abs(x).tolist(), (~x).tolist()) == ([[1, 2], [3, 4]], [[-2, 1], [-4, -5]])
    assert x[None].mT.tolist() == [[[1, 3], [-2, 4]]]
    assert (x + np.ones(2, "int64")).equal(x + 1)
    assert (x == None) is False  # noqa: E711


KEYS = [
    *(1, -1, None, ..., True, (), slice(1, None), slice(None, 10**30, 2), np.int64(1), [1, 0], []),
    *((0, slice(None), [2, 0]), (..., None, 1), [True, False], np.array([[1], [0]])),
    (slice(None), range(2), (0, 3)),
]


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_subscripts_agree_with_pytorchs(key):
    ours, theirs = tenon.arange(24).view(2, 3, 4), torch.arange(24).view(2, 3, 4)
    assert_same(ours[key], theirs[key])
    ours[key] = theirs[key] = -1
    assert_same(ours, theirs)


def test_sequences_can_be_assigned_and_floats_are_no_index():
    x = tenon.zeros(2, 2)
    x[0], x[1] = [1, 2], np.array([3, 4])
    assert x.tolist() == [[1, 2], [3, 4]]
    for key in (1.0, "a", [0.5]):
        with pytest.raises(IndexError):
            x[key]
    with pytest.raises(TypeError):
        x[0] = None


def test_one_element_converts_to_a_number_and_more_do_not():
    assert (int(tenon.tensor([2.7])), float(tenon.tensor(2)), bool(tenon.zeros(1))) == (2, 2, False)
    assert "abc"[tenon.tensor(1)] == "b"
    assert f"{tenon.tensor(0.25):.1%}" == "25.0%"
    for convert, error in [(bool, RuntimeError), (float, ValueError), (operator.index, TypeError)]:
        with pytest.raises(error):
            convert(tenon.ones(2, dtype=tenon.long))


def test_a_tensor_is_a_sequence_of_its_rows():
    x = tenon.tensor([[1, 2], [3, 4], [5, 6]])
    assert (len(x), [row.tolist() for row in x]) == (3, x.tolist())
    assert 4 in x
    assert 7 not in x
    assert np.asarray(x, dtype="float32").tolist() == x.tolist()
    for function in (len, iter):
        with pytest.raises(TypeError):
            function(tenon.tensor(1))


def test_a_tensor_has_one_python_object():
    x = tenon.Tensor._make_subclass(Marked, tenon.ones(2), True)
    assert x.contiguous() is x.to("cpu") is x.float() is x
    assert type(x + 1) is Marked
    x.sum().backward()
    assert x.grad is x.grad
    assert {x: 1, x.detach(): 2}[x] == 1


def test_a_tensor_is_freed_with_its_last_reference():
    device = tenon.device("cpu")
    before = tenon.accelerator.memory_allocated(device)
    x = tenon.ones(1000).add_(1)
    alive = weakref.ref(x)
    assert tenon.accelerator.memory_allocated(device) >= before + 4000
    del x
    assert alive() is None
    assert tenon.accelerator.memory_allocated(device) <= before


def test_assigning_data_keeps_the_leaf():
    x = tenon.ones(2, requires_grad=True)
    x.data.mul_(3)
    assert x.tolist() == [3, 3]
    x.data = tenon.tensor([1, 2, 3], dtype=tenon.float64)
    (x * x).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (tenon.float64, [2, 4, 6])
    x.grad = None
    assert x.grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_class_and_attributes_and_share_nothing(duplicate):
    x = tenon.Tensor._make_subclass(Marked, tenon.tensor([[0.1], [2.0]]).half(), True)
    x.notes = ["a"]
    first, second = duplicate([x, x])
    assert first is second
    assert (type(first), first.requires_grad, first.dtype) == (Marked, True, tenon.half)
    assert (first.tolist(), first.notes) == (x.tolist(), ["a"])
    assert first.data_ptr() != x.data_ptr()
    assert first.notes is not x.notes


def test_only_a_leaf_can_be_deep_copied():
    with pytest.raises(RuntimeError, match="no leaf"):
        copy.deepcopy(tenon.ones(1, requires_grad=True) * 2)


def test_to_takes_every_spelling():
    x, there = tenon.ones(1, 2, 2, 2), tenon.device("reference", 0)
    like = tenon.ones(1, dtype=tenon.int32, device=there)
    for moved in (
        x.to("reference:0", tenon.int32),
        x.to(like),
        x.to(device=there, dtype=tenon.int32, non_blocking=True),
        x.to("reference").int(),
    ):
        assert (moved.device, moved.dtype) == (there, tenon.int32)
    assert x.to(x.dtype, copy=True) is not x
    assert x.to(memory_format=tenon.channels_last).stride() == (8, 1, 4, 2)
    assert like.new_tensor([2.5]).tolist() == [2]
    assert like.new_tensor([2.5]).device is there


def test_a_shape_is_a_tuple_that_stays_a_size():
    shape = tenon.ones(2, 3, 4).shape
    assert (shape[1:].numel(), repr((*shape[:1],)), repr(shape[:1])) == (
        12,
        "(2,)",
        "tenon.Size([2])",
    )
    assert tenon.broadcast_shapes((2, 1), 3, ()) == (2, 3)
    with pytest.raises(RuntimeError):
        tenon.broadcast_shapes((2,), (3,))


PRINTED = [
    *(torch.tensor(1.5), torch.tensor([1.0, -20.0]), torch.tensor([1e-5, 1.0]), torch.zeros(2)),
    *(torch.tensor([1e9, 2e9]), torch.tensor([float("nan"), -float("inf"), 0.5])),
    *(torch.tensor([True, False]), torch.arange(-3, 40), torch.arange(24).view(2, 3, 4).short()),
    *(torch.arange(2000.0), torch.arange(8000).view(20, 20, 20), torch.linspace(0, 1, 18).double()),
    *(torch.empty(0), torch.empty(2, 0, dtype=torch.long), torch.ones(2, 1, requires_grad=True)),
]


@pytest.mark.parametrize("theirs", PRINTED)
def test_tensors_print_as_pytorchs_do(theirs):
    ours = tenon.from_dlpack(theirs.detach()).requires_grad_(theirs.requires_grad)
    assert repr(ours) == repr(theirs).replace("torch.", "tenon.")


def test_printing_names_the_device_and_follows_the_options():
    tenon.set_printoptions(precision=1)
    try:
        assert (
            repr(tenon.tensor([0.26], device="reference")) == "tensor([0.3], device='reference:0')"
        )
    finally:
        tenon.set_printoptions(profile="default")
