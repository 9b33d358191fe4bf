import copy
import pickle
import sys
import threading

import numpy as np
import pytest

import tenon


@pytest.fixture
def x():
    return tenon.tensor([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])


def test_keywords_and_numpys_names_reach_their_parameters(x):
    assert tenon.sub(other=x, alpha=2, input=x).tolist() == [[-1, -5, -3], [-4, -2, -6]]
    assert x.sum(axis=1, keepdims=True).tolist() == [[9], [12]]
    assert tenon.sum(x, None).item() == 21


def test_sizes_are_taken_with_and_without_brackets(x):
    for shape in [(3, 2), ([3, 2],), (tenon.Size([3, 2]),), (np.int64(3), tenon.tensor(2))]:
        assert x.view(*shape).shape == tenon.zeros(*shape).shape == (3, 2)
    assert tenon.ones(()).shape == ()
    assert tenon.ones(2, 1, dtype=int).dtype is tenon.int64
    assert tenon.einsum("ij->", x).item() == tenon.einsum("ij->", [x]).item() == 21


def test_numpy_scalars_count_only_by_their_kind(x):
    assert (x.half() * np.float64(2)).dtype is tenon.float16
    assert (np.float32(2) * x).tolist() == [[2, 10, 6], [8, 4, 12]]
    assert x.sum(np.int8(0), np.True_).tolist() == [[5, 7, 9]]


def test_a_tensor_is_read_as_a_number_only_if_no_overload_takes_it(x):
    bound = tenon.tensor(4.0, requires_grad=True)
    x.clamp(max=bound).sum().backward()
    assert bound.grad.item() == 2
    assert tenon.arange(tenon.tensor(3)).tolist() == [0, 1, 2]
    with pytest.raises(TypeError):
        x.add(x, alpha=bound)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum(True),
        lambda x: x.sum(0.0),
        lambda x: x.sum(0, 1),
        lambda x: x.sum(0, dim=0),
        lambda x: x.sum(direction=0),
        lambda x: x.transpose(0),
        lambda x: x.transpose(0, None),
        lambda x: x.exp(1),
        lambda x: x.view(2, "3"),
        lambda x: tenon.cat([x, 1]),
        lambda x: tenon.Tensor.exp(1),
        lambda x: tenon.Tensor.exp(),
        lambda x: x + "1",
        lambda x: None * x,
    ],
)
def test_wrong_arguments_are_a_type_error(x, call):
    with pytest.raises(TypeError):
        call(x)


def test_a_type_error_shows_what_was_given_and_every_signature(x):
    with pytest.raises(TypeError) as error:
        x.squeeze([1.5], keep=x)
    lines = str(error.value).splitlines()
    assert lines[0] == "squeeze: cannot take (list of float, keep=Tensor). It takes:"
    assert {"squeeze() -> Tensor", "squeeze(*dim: int) -> Tensor"} <= set(lines)


def test_an_integer_beyond_int64_is_refused(x):
    with pytest.raises(OverflowError, match="int64"):
        x + 2**63


def test_a_list_longer_than_any_shape_arrives_whole():
    assert [len(part) for part in tenon.ones(100).split([2] * 50)] == [2] * 50


def test_several_results_have_names(x):
    result = x.max(dim=1)
    assert (result.values.tolist(), result.indices.tolist()) == ([5, 6], [1, 2])
    assert result[1] is result.indices
    assert pickle.loads(pickle.dumps(result)).indices.tolist() == [1, 2]


def test_out_is_written_and_returned(x):
    out = tenon.empty(0)
    assert tenon.neg(x, out=out) is out
    assert out.tolist() == [[-1, -5, -3], [-4, -2, -6]]
    counts = tenon.empty(3, dtype=tenon.float64)
    assert tenon.linspace(0, 0.2, 3, out=counts).tolist() == [0, 0.1, 0.2]
    values, indices = tenon.empty(0), tenon.empty(0, dtype=tenon.long)
    assert tenon.max(x, 1, out=(values, indices)).indices is indices
    assert (values.tolist(), indices.tolist()) == ([5, 6], [1, 2])


def test_wrapped_functions_take_what_their_tables_cannot(x):
    assert x[0].var(False).item() == pytest.approx(8 / 3)
    assert tenon.nonzero(x > 5, out=tenon.empty(0, dtype=tenon.long)).tolist() == [[1, 2]]
    assert [column.tolist() for column in (x > 5).nonzero(as_tuple=True)] == [[1], [2]]
    assert tenon.tensordot(x, x, out=tenon.empty(0)).item() == 91
    same = tenon.conv1d(x[None, :1], tenon.ones(1, 1, 2), padding="same")
    assert same.tolist() == [[[6, 8, 3]]]
    rows = tenon.empty(0), tenon.empty(0)
    assert tenon.unbind_copy(x, out=rows)[1] is rows[1]
    assert rows[1].tolist() == [4, 2, 6]


def test_a_bad_out_changes_none_of_them(x):
    values = tenon.zeros(2)
    with pytest.raises(RuntimeError, match="shape"):
        tenon.max(x, 1, out=(values, tenon.zeros(5, dtype=tenon.long)))
    with pytest.raises(TypeError, match="2 tensors"):
        tenon.max(x, 1, out=(values,))
    assert values.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x @ x, RuntimeError),
        (lambda x: x.sum(2), IndexError),
        (lambda x: x[2], IndexError),
        (lambda x: x[::-1], ValueError),
        (lambda x: x.long().add_(0.5), RuntimeError),
        (lambda x: x.long() // 0, RuntimeError),
        (lambda x: x.long() % 0, ZeroDivisionError),
        (lambda x: tenon.empty(2**50), tenon.OutOfMemoryError),
        (lambda x: x.to("absent"), tenon.SetupError),
    ],
)
def test_faults_raise_pytorchs_exception_types(x, call, error):
    with pytest.raises(error):
        call(x)


def test_functions_have_names_and_docs_and_survive_copying():
    assert tenon.add.__name__ == "add"
    assert tenon.add.__doc__.startswith("add(input: Tensor | complex, other: Tensor | complex")
    for function in (tenon.add, tenon.Tensor.add):
        assert copy.deepcopy(function) is function
        assert pickle.loads(pickle.dumps(function)) is function


def another_thread_runs_during(work):
    """With no switching by the clock, it can run only while this one has let go of the GIL."""
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        for _ in range(2000):
            if not ran:
                work()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_gil_is_released_around_long_work_only():
    large, tiny = tenon.ones(256, 256), tenon.ones(4)
    assert another_thread_runs_during(lambda: large @ large)
    assert another_thread_runs_during(lambda: tenon.randn(256, 256))
    assert not another_thread_runs_during(lambda: tiny + tiny)
