"""Tensors in the files of save_file and tenon.save, and in pickles."""

import math
import pickle
import pickletools
from collections import Counter

import pytest
from stored import FILES, with_metadata

import tenon

FLOATS = [[1.5, -0.25], [0.0, 448.0]]
VALUES = {
    "bool": [True, False, True],
    "uint8": [0, 255],
    "int8": [-128, 127],
    "int16": [-(2**15), 2**15 - 1],
    "int32": [-(2**31), 2**31 - 1],
    "int64": [-(2**63), 2**63 - 1],
    "float8_e4m3fn": FLOATS,
    "float8_e5m2": FLOATS,
    "float16": FLOATS,
    "bfloat16": FLOATS,
    "float32": [math.inf, 2.0**-149, 1 + 2.0**-23],
    "float64": 0.1,
    "complex64": [1 - 2j],
    "complex128": [[0.1 + 0.2j, -3j]],
}


def assert_of_every_dtype(tensors):
    assert tensors.pop("empty").shape == (0, 3)
    found = {name: (tensor.dtype, tensor.tolist()) for name, tensor in tensors.items()}
    assert found == {name: (getattr(tenon, name), values) for name, values in VALUES.items()}


def test_a_file_of_every_dtype_opens():
    assert_of_every_dtype(tenon.io.load_file(FILES / "tensors.safetensors"))


def test_a_nested_value_comes_back_with_its_types():
    value = tenon.load(FILES / "nested.safetensors")
    first, (second,) = value.pop("a.b"), value.pop("a").values()
    assert (first.tolist(), second.tolist()) == ([1.0], [2.0])
    plain = {
        "none": None,
        "items": [True, 2**70, -0.0, math.inf, "é", (1, (2,))],
        3: {0.5: []},
        "counts": Counter({30: 2}),
    }
    assert repr(value) == repr(plain)


@pytest.mark.parametrize("load", [tenon.load, tenon.io.load_file, tenon.io.load_checkpoint])
def test_a_newer_file_is_refused(load, tmp_path):
    newer = with_metadata(
        FILES / "checkpoint_python.safetensors", {"tenon.format_version": "999"}, tmp_path
    )
    with pytest.raises(RuntimeError, match="version 999"):
        load(newer)


@pytest.fixture(scope="module")
def unpickled():
    return pickle.loads((FILES / "tensors.pickle").read_bytes())


def test_pickled_tensors_have_their_values_class_and_attributes(unpickled):
    assert_of_every_dtype(dict(unpickled["dense"]))
    parameter = unpickled["parameter"]
    assert (type(parameter), parameter.requires_grad) == (tenon.nn.Parameter, True)
    assert (parameter.tolist(), parameter.note) == ([1, 2], "kept")
    assert unpickled["on_sim"].device == tenon.device("sim:1")
    assert unpickled["on_sim"].tolist() == [3]


def test_pickled_sparse_tensors_keep_their_layout(unpickled):
    coo, csr = unpickled["coo"], unpickled["csr"]
    assert (coo.layout, coo.is_coalesced(), coo._nnz()) == (tenon.sparse_coo, False, 3)
    assert coo.to_dense().tolist() == [[0, 4, 0], [0, 0, 2]]
    assert (csr.layout, csr.to_dense().tolist()) == (tenon.sparse_csr, [[0, 5, 0], [6, 0, 7]])


def test_pickled_quantized_tensors_keep_their_scales(unpickled):
    whole, by_column = unpickled["per_tensor"], unpickled["per_channel"]
    assert (whole.dtype, whole.q_scale(), whole.q_zero_point()) == (tenon.quint8, 0.5, 10)
    assert whole.int_repr().tolist() == [8, 14]
    assert (by_column.dtype, by_column.q_per_channel_axis()) == (tenon.qint8, 1)
    assert by_column.int_repr().tolist() == [[3, 7], [-1, 15]]
    assert by_column.dequantize().tolist() == [[1, 2], [-1, 4]]


def test_the_small_values_of_a_pickle_come_back(unpickled):
    result = unpickled["result"]
    assert (result.values.tolist(), result.indices.tolist()) == ([5], [1])
    assert unpickled["constants"] == (
        tenon.quint8,
        tenon.channels_last,
        tenon.sparse_csr,
        tenon.per_channel_affine,
        tenon.device("cpu"),
    )
    assert repr(unpickled["size"]) == "tenon.Size([2, 3])"
    assert unpickled["generator"].get_state().view(tenon.int64).tolist() == [7, 3]
    scaler = unpickled["scaler"]
    assert (scaler.get_scale(), scaler.get_growth_interval()) == (512, 9)


def test_a_new_pickle_names_no_other_private_name(unpickled):
    def names_in(value):
        steps = pickletools.genops(pickle.dumps(value, protocol=3))
        return {name for step, name, _ in steps if step.name == "GLOBAL"}

    private = {name for name in names_in(unpickled) if "._" in name.replace(" ", ".")}
    assert private == {"tenon._pickles rebuild"}


def test_a_newer_pickle_is_refused():
    rebuild, (_, *rest) = tenon.ones(1).__reduce__()
    with pytest.raises(RuntimeError, match="version 999"):
        rebuild(999, *rest)
