import errno
import json
import math
import os
import pickle
import random
import resource
import struct

import pytest
import safetensors
import safetensors.torch
import torch

import tenon
from tenon import io, nn

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.safetensors"


def assorted(library):
    grid = library.arange(6).view(2, 3)
    tensors = {name: grid.to(getattr(library, name)) for name in DTYPES}
    tensors |= {"scalar": library.tensor(2.5), "empty": library.ones(0, 3), 'é"\n': grid.float()}
    return tensors | {"turned": grid.T, "part": grid[1, 1:], "expanded": grid[0].expand(2, 3)}


def described(tensors):
    return {
        k: (str(v.dtype).split(".")[-1], tuple(v.shape), v.tolist()) for k, v in tensors.items()
    }


def test_safetensors_reads_what_tenon_writes(path):
    io.save_file(assorted(tenon), path, {"note": "mine"})
    assert described(safetensors.torch.load_file(path)) == described(assorted(torch))
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == {"note": "mine", "tenon.format_version": "1"}


def test_tenon_reads_what_safetensors_writes(path):
    safetensors.torch.save_file(
        {k: v.contiguous().clone() for k, v in assorted(torch).items()}, path
    )
    loaded = tenon.load(path, map_location="reference")
    assert described(loaded) == described(assorted(torch))
    assert {value.device.type for value in loaded.values()} == {"reference"}


def test_nested_values_come_back_as_they_were(path):
    plain = {3: (1, [None, True, "x"]), "big": 2**70, "numbers": [0.1, -math.inf], "none": {}}
    weight = nn.Parameter(tenon.ones(2))
    tenon.save({"plain": plain, "a": {"b": weight}, "a.b": weight * 2}, path)
    loaded = tenon.load(path)
    assert repr(loaded["plain"]) == repr(plain)
    assert (loaded["a"]["b"].tolist(), loaded["a.b"].tolist()) == ([1, 1], [2, 2])


def test_what_would_need_a_pickle_is_not_saved(path):
    with pytest.raises(TypeError, match=r"model is of the type Linear.*Save its state_dict"):
        tenon.save({"model": nn.Linear(1, 1)}, path)
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        tenon.save(loop, path)
    assert not path.exists()


def training(width=2):
    model = nn.Sequential(nn.Linear(2, width), nn.Linear(width, 2), nn.Linear(2, width))
    model[2].weight = model[0].weight
    optimizer = tenon.optim.Adam(model.parameters(), lr=0.1)
    scaler = tenon.amp.GradScaler(init_scale=4.0, growth_interval=3)
    return {"model": model, "optimizer": optimizer, "scaler": scaler}


def step(model, optimizer, scaler):
    optimizer.zero_grad()
    scaler.scale(model(tenon.ones(2)).square().sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    return described(model.state_dict()), scaler.get_scale()


def test_training_resumes_exactly_from_either_kind_of_file(path, tmp_path):
    first, second, third, progress = training(), training(), training(), {"step": 0}
    step(**first)
    step(**first)
    io.save_checkpoint(path, **first, progress={"step": 2, "best": 0.1})
    tenon.save({name: part.state_dict() for name, part in first.items()}, tmp_path / "nested")
    io.load_checkpoint(path, **second, progress=progress)
    for name, state in tenon.load(tmp_path / "nested").items():
        third[name].load_state_dict(state)
    assert step(**first) == step(**second) == step(**third)
    assert repr(progress) == "{'step': 2, 'best': 0.1}"
    assert "optimizer.state.0.exp_avg" in safetensors.torch.load_file(path)


def test_a_checkpoint_points_a_schedules_state_to_save(path):
    schedule = tenon.optim.lr_scheduler.StepLR(training()["optimizer"], step_size=2)
    with pytest.raises(TypeError, match=r"schedule\.\w+ is neither.*Use tenon.save for it"):
        io.save_checkpoint(path, schedule=schedule.state_dict())


def test_a_checkpoint_that_does_not_fit_changes_no_part(path):
    saved, parts = training(), training()
    for _ in range(3):
        step(**saved)
    io.save_checkpoint(path, **saved)
    before = described(parts["model"].state_dict())
    for misfit in ("optimizer", "model"):
        with pytest.raises((ValueError, RuntimeError)):
            ordered = {"scaler": parts["scaler"]} | parts
            io.load_checkpoint(path, **ordered | {misfit: training(3)[misfit]})
    with pytest.raises(RuntimeError, match=r"not \['other'\]"):
        io.load_checkpoint(path, **parts, other={})
    assert described(parts["model"].state_dict()) == before
    assert (parts["scaler"].get_scale(), parts["optimizer"].state_dict()["state"]) == (4, {})


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path):
    tenon.save(tenon.ones(2), path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError) as error:
            tenon.save(tenon.zeros(4096), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert tenon.load(path).tolist() == [1, 1]
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_permissions(path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    tenon.save(7, link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, tenon.load(path)) == (True, 0o600, 7)


def test_only_files_are_read_or_replaced(path, tmp_path):
    os.mkfifo(path)
    for target, kind in (
        (path, OSError),
        (tmp_path, IsADirectoryError),
        (tmp_path / "no" / "x", FileNotFoundError),
    ):
        with pytest.raises(kind):
            tenon.load(target)
        with pytest.raises(kind):
            tenon.save(1, target)
    assert path.is_fifo()


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def file_of(header, data_bytes=8):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(data_bytes)


def with_metadata(**metadata):
    return file_of({"__metadata__": {f"tenon.{k}": v for k, v in metadata.items()}, "a": entry()})


ENTRY = json.dumps(entry()).encode()
DAMAGED = {
    "truncated: its 0 bytes": b"",
    "truncated: its header claims 99 bytes": struct.pack("<Q", 99) + b"{}",
    "the limit is": struct.pack("<Q", 2**63) + b"{}",
    "no safetensors file": b"version https://git-lfs.github.com/spec/v1",
    "a pickle, and Tenon never unpickles": pickle.dumps({"a": [1.0]}),
    "not valid JSON at byte 7": file_of(b'{"a": x}'),
    "not valid JSON at byte 3": file_of(b"{}\0x", 0),
    "not valid JSON": file_of(b'{"\xff": 1}'),
    "truncated: its tensors take 8 bytes, and 7": file_of({"a": entry()}, 7),
    f"its tensors take {2**42} bytes": file_of({"a": entry([2**40], [0, 2**42])}),
    "too long": file_of({"a": entry()}, 9),
    "overlaps": file_of({"a": entry(), "b": entry(offsets=[4, 12])}, 12),
    "leaves a hole": file_of({"a": entry(offsets=[4, 12])}, 12),
    "before it begins": file_of({"a": entry(offsets=[8, 0])}),
    "takes 12 bytes, but its offsets span 8": file_of({"a": entry([3])}),
    'of "a" overflows': file_of({"a": entry([2**62, 0, 2**62], [0, 0])}, 0),
    "overflows 63 bits": file_of({"a": entry(offsets=[0, 2**64 - 1])}),
    "no 64-bit integer": file_of({"a": entry([2.5])}),
    "a negative number": file_of({"a": entry([-2])}),
    "more than 16 dimensions": file_of({"a": entry([1] * 16 + [2])}),
    "a third offset": file_of({"a": entry(offsets=[0, 8, 8])}),
    "needs a dtype": file_of({"a": {"shape": [2], "data_offsets": [0, 8]}}),
    "unknown field": file_of({"a": entry() | {"strides": [1]}}),
    "the dtype F8_E8M0": file_of({"a": entry([8], dtype="F8_E8M0")}),
    "the dtype C128": file_of({"a": entry([1], [0, 16], dtype="C128")}, 16),
    "is not pairs of float64": with_metadata(**{"complex128.a": ""}),
    '"a" appears twice': file_of(b'{"a": %s, "\\u0061": %s}' % (ENTRY, ENTRY)),
    "a list that is nested too deeply": file_of(b'{"a": {"shape": ' + b"[" * 10**6),
    "an object that is nested too deeply": file_of(b'{"__metadata__": ' + b'{"a":' * 10**5),
    'a number at "__metadata__"': with_metadata(note=1),
    "format version 2": with_metadata(format_version="2"),
    "is no format version": with_metadata(format_version="1x"),
    "stands for nothing": with_metadata(structure='{"tensor": "b"}'),
    "has no place for a": with_metadata(structure="1"),
    "structure is damaged": with_metadata(structure="[" * 10**6),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_file_is_refused_with_the_cause(path, cause):
    path.write_bytes(DAMAGED[cause])
    with pytest.raises(RuntimeError) as error:
        tenon.load(path)
    assert cause in str(error.value)
    assert str(path) in str(error.value)


@pytest.mark.parametrize(("zipped", "name"), [(True, "a zip archive"), (False, "a pickle")])
def test_the_files_of_torch_save_are_refused_by_name(path, zipped, name):
    torch.save({"a": torch.ones(1)}, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(RuntimeError, match=f"it is {name}.*never unpickles"):
        tenon.load(path)


def test_a_header_length_that_begins_like_a_pickle_is_read(path):
    path.write_bytes(file_of(json.dumps({"a": entry()}).encode().ljust(0x0280)))
    assert tenon.load(path)["a"].tolist() == [0, 0]


def test_any_byte_but_zero_is_true(path):
    path.write_bytes(file_of({"a": entry([3], [0, 3], "BOOL")}, 0) + b"\0\2\xff")
    assert tenon.load(path)["a"].view(tenon.uint8).tolist() == [0, 1, 1]


def test_whatever_is_accepted_after_random_damage_safetensors_accepts_too(path):
    whole = file_of({"a": entry(), "b": entry([2, 2], [8, 16], "I16")}, 16)
    generator, accepted = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.choice(b'0189-.e ,:[]{}"\0\xff')
        path.write_bytes(damaged)
        try:
            found = tenon.load(path)
        except RuntimeError:
            continue
        accepted += 1
        assert repr(sorted(described(found).items())) == repr(
            sorted(described(safetensors.torch.load(bytes(damaged))).items())
        )
    assert 0 < accepted < 500
