import ctypes
import gc
import weakref

import numpy as np
import pytest
import torch

import tenon

SHARED_DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
]
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
Int64s = ctypes.POINTER(ctypes.c_int64)


class Versioned(ctypes.Structure):
    """DLManagedTensorVersioned, with its DLTensor written out."""

    _fields_ = (
        *(("major", ctypes.c_uint32), ("minor", ctypes.c_uint32)),
        *(("context", ctypes.c_void_p), ("deleter", Deleter), ("flags", ctypes.c_uint64)),
        *(("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device", ctypes.c_int32)),
        *(("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8)),
        *(("lanes", ctypes.c_uint16), ("shape", Int64s), ("strides", Int64s)),
        ("byte_offset", ctypes.c_uint64),
    )


class Producer:
    """Lends two of the floats [1, 2, 3, 4], and counts the calls of its deleter."""

    def __init__(self, **changes):
        self.deletions = 0
        self.buffer = (ctypes.c_float * 4)(1, 2, 3, 4)
        fields = {"major": 1, "device_type": 1, "ndim": 1, "code": 2, "bits": 32, "lanes": 1}
        fields |= {"data": ctypes.addressof(self.buffer), "shape": (ctypes.c_int64 * 1)(2)}
        self.managed = Versioned(deleter=Deleter(self.delete), **fields | changes)

    def delete(self, _):
        self.deletions += 1

    def __dlpack__(self, max_version):
        new_capsule = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        )(("PyCapsule_New", ctypes.pythonapi))
        return new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


def test_import_honours_the_byte_offset():
    producer = Producer(byte_offset=8)
    assert tenon.from_dlpack(producer).tolist() == [3, 4]


def test_import_reads_and_writes_through_negative_strides():
    array = np.array([1.0, 2.0, 3.0])
    reversed_ = tenon.from_dlpack(array[::-1])
    assert reversed_.tolist() == [3, 2, 1]
    assert (reversed_ * 2).tolist() == [6, 4, 2]
    assert np.from_dlpack(reversed_).tolist() == [3, 2, 1]
    reversed_.add_(tenon.tensor([10, 20, 30]))
    assert array.tolist() == [31, 22, 13]


def test_the_deleter_runs_once_after_the_last_view():
    producer = Producer()
    view = tenon.from_dlpack(producer)[1:]
    exported = np.from_dlpack(view)
    del view
    assert producer.deletions == 0
    assert exported.tolist() == [2]
    del exported
    assert producer.deletions == 1


def test_an_import_keeps_its_producer_alive_and_no_longer():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    imported = tenon.from_numpy(array)
    del array
    gc.collect()
    assert alive() is not None
    assert imported.tolist() == [0, 1, 2, 3]
    del imported
    assert alive() is None


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_releases_its_memory(max_version):
    producer = Producer()
    capsule = tenon.from_dlpack(producer).__dlpack__(max_version=max_version)
    assert producer.deletions == 0
    del capsule
    assert producer.deletions == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"major": 2}, "DLPack 2.0"),
        ({"device_type": 2}, "device type 2"),
        ({"ndim": 17}, "ndim is 17"),
        ({"code": 5, "bits": 32}, "code 5, 32 bits.*float8_e4m3fn, float8_e5m2"),
        ({"lanes": 2}, "2 lanes"),
        ({"byte_offset": 2}, "no multiple"),
        ({"data": None}, "null"),
        ({"shape": (ctypes.c_int64 * 1)(-1)}, "negative"),
    ],
)
def test_a_refused_import_leaves_the_memory_with_its_producer(changes, message):
    producer = Producer(**changes)
    with pytest.raises(RuntimeError, match=message):
        tenon.from_dlpack(producer)
    assert producer.deletions == 0


def test_a_capsule_works_once():
    capsule = torch.utils.dlpack.to_dlpack(torch.arange(3))
    assert tenon.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(RuntimeError, match="has been used"):
        tenon.from_dlpack(capsule)


@pytest.mark.parametrize("name", SHARED_DTYPES)
def test_numpy_shares_memory_both_ways(name):
    array = np.zeros((2, 3), name).T
    tensor = tenon.from_numpy(array)
    assert (tensor.dtype, tensor.shape, tensor.stride()) == (getattr(tenon, name), (3, 2), (1, 3))
    tensor[2, 0] = 1
    tensor.numpy()[0, 1] = 1
    assert array.tolist() == [[0, 1], [0, 0], [1, 0]]
    assert tensor.numpy().dtype == array.dtype


@pytest.mark.parametrize("name", [*SHARED_DTYPES, "bfloat16"])
def test_pytorch_shares_memory_both_ways(name):
    theirs = torch.zeros(4, dtype=getattr(torch, name))
    ours = tenon.from_dlpack(theirs[1:])
    ours[0] = 1
    torch.from_dlpack(ours[1:])[0] = 1
    torch.from_dlpack(tenon.to_dlpack(ours))[2] = 1
    assert ours.dtype is getattr(tenon, name)
    assert theirs.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_shapes_without_elements_or_dimensions_make_the_round_trip(shape):
    assert tenon.from_numpy(np.ones(shape)).numpy().shape == shape
    assert torch.from_dlpack(tenon.from_dlpack(torch.ones(shape))).shape == shape


WRITES = {
    "in place": lambda x: x.add_(1),
    "out": lambda x: tenon.neg(tenon.ones(3), out=x),
    "delivered": lambda x: tenon.ones(3, out=x),
    "through a view": lambda x: x[1:].zero_(),
    "copy": lambda x: x.copy_(tenon.ones(3)),
    "mask": lambda x: x.__setitem__(x >= 0, 5),
    "scatter": lambda x: x.scatter_(0, tenon.tensor([1]), 5.0),
    "random": lambda x: x.normal_(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_read_only_memory_is_never_written(write):
    array = np.arange(3, dtype="float32")
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        write(tenon.from_numpy(array))
    assert array.tolist() == [0, 1, 2]


def test_read_only_memory_stays_so_when_it_is_exported():
    tensor = tenon.from_numpy(np.broadcast_to(np.arange(2), (2, 2)))
    assert not tensor.numpy().flags.writeable
    assert tensor.clone().add_(1).tolist() == [[1, 2], [1, 2]]
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


def test_copy_true_shares_nothing():
    tensor, array = tenon.zeros(2), np.zeros(2)
    np.from_dlpack(tensor, copy=True)[0] = 1
    tenon.from_dlpack(array, copy=True)[0] = 1
    assert tensor.tolist() == array.tolist() == [0, 0]


def test_an_export_outlives_a_change_of_the_tensors_memory():
    tensor = tenon.tensor([1.0, 2.0])
    array = np.from_dlpack(tensor)
    tensor.data = tenon.zeros(5)
    tenon.full((2,), 7.0)
    assert array.tolist() == [1, 2]


def test_what_cannot_be_shared_says_what_to_do():
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(tenon.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="detach"):
        tenon.ones(1, requires_grad=True).numpy()
    with pytest.raises(TypeError, match="bfloat16"):
        tenon.ones(1).bfloat16().numpy()
    with pytest.raises(TypeError, match="uint16"):
        tenon.from_numpy(np.ones(1, "uint16"))
    with pytest.raises(ValueError, match="byte order"):
        tenon.from_numpy(np.ones(1, ">f4"))


def test_a_devices_memory_is_exported_only_as_a_copy():
    tensor = tenon.tensor([1.0, 2.0], device="queue")
    with pytest.raises(BufferError, match="queue:0"):
        tensor.__dlpack__()
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        tensor.numpy()
    assert np.from_dlpack(tensor, device="cpu").tolist() == [1, 2]
    assert tensor.numpy(force=True).tolist() == [1, 2]
