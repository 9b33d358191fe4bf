"""The stored files, and a reader and writer of safetensors that owes nothing to Tenon's."""

import json
import struct
from pathlib import Path

FILES = Path(__file__).with_name("1.0")
# What PyTorch 2.14 gave for the same modules, steps and inputs, without stopping to save.
EXPECTED = json.loads((FILES / "expected_by_pytorch.json").read_text())
EXPECTED |= json.loads((FILES / "optimizers_by_pytorch.json").read_text())


def split(path):
    """The header, and the bytes after it."""
    contents = path.read_bytes()
    (length,) = struct.unpack_from("<Q", contents)
    return json.loads(contents[8 : 8 + length]), contents[8 + length :]


def join(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def with_metadata(path, changes, folder):
    """A copy in `folder`."""
    header, data = split(path)
    header["__metadata__"] |= changes
    return join(folder / path.name, header, data)


def tensors_in(path):
    """Each one's shape and flat values, of a file in float32 and int64."""
    header, data = split(path)
    del header["__metadata__"]
    codes = {"F32": "f", "I64": "q"}
    found = {}
    for name, entry in header.items():
        values = memoryview(data[slice(*entry["data_offsets"])]).cast(codes[entry["dtype"]])
        found[name] = (entry["shape"], values.tolist())
    return found


def differences(old, new, ignored=(), place=""):
    """Where JSON has lost or changed something of `old`. Added fields are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{place}.{key} is gone"
            elif key not in ignored:
                yield from differences(value, new[key], ignored, f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, ignored, f"{place}[{index}]")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"


def fields_of(value, place=""):
    """The path and type of every value in JSON, whatever its position in a list."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields_of(item, f"{place}.{key}")}
    if isinstance(value, list):
        return {f"{place}: list"}.union(*(fields_of(item, f"{place}[]") for item in value))
    return {f"{place}: {'number' if type(value) in (int, float) else type(value).__name__}"}
