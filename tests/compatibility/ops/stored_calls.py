"""Calls of the ABI's ops, stored as lines of JSON, and a way to make them without core.

A call has `op`, `dtype`, `inputs`, `attrs` and `outputs`, each in the order of the op's signature.
An operand has `dtype`, `shape` and row-major `values`, or is null if it is absent. An output may
say what the contract leaves `open`: its "signs", or "all" of it.

To store calls of a new op, write them without their outputs' values. Then read over the result of

    python stored_calls.py libtenon_reference.so < calls > RELEASE/calls.jsonl
"""

import ctypes as c
import json
import math
import re
import sys
from pathlib import Path

ABI = (Path(__file__).parents[1] / "abi/abi.txt").read_text()
NUMBERS = {name: int(n) for name, n in re.findall(r"(?m)^op (\w+) = (\d+)", ABI)}
# Tenon's number, DLPack's code, and the element.
DTYPES = {
    "bool": (0, 6, c.c_uint8),
    "uint8": (1, 1, c.c_uint8),
    "int8": (2, 0, c.c_int8),
    "int32": (4, 0, c.c_int32),
    "int64": (5, 0, c.c_int64),
    "float64": (9, 2, c.c_double),
}
U16, U32, U64, ADDRESS = c.c_uint16, c.c_uint32, c.c_uint64, c.c_void_p


def struct(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (c.Structure,), {"_fields_": fields})


Tensor = struct(
    (U32, "struct_size"),
    (U16, "flags dtype"),
    (ADDRESS, "data"),
    (U32, "device_type device_id ndim"),
    (c.c_uint8, "code bits"),
    (U16, "lanes"),
    (c.POINTER(c.c_int64), "shape strides"),
    (U64, "byte_offset buffer_bytes"),
)
Attr = struct((U32, "kind count"), (c.c_int64, "value"))
Fail = c.CFUNCTYPE(c.c_int32, c.c_int32, c.c_char_p)
Host = struct((U32, "struct_size"), (U16, "major minor"), (Fail, "fail"), (ADDRESS, "log threads"))
Call = struct(
    (U32, "struct_size op dtype input_count output_count attr_count"),
    (c.POINTER(c.POINTER(Tensor)), "inputs outputs"),
    (c.POINTER(Attr), "attrs"),
    (c.POINTER(Host), "host"),
    (ADDRESS, "device stream user_data plan workspace host_data"),
    (c.c_char_p, "op_name"),
)
Run = c.CFUNCTYPE(c.c_int32, c.POINTER(Call))
Kernel = struct((U32, "struct_size op"), (U64, "dtypes"), (Run, "run"))
Tables = struct(
    (U32, "struct_size version kernel_stride kernel_count"),
    (ADDRESS, "name device allocator kernels"),
)


def array(kind, values):
    return (kind * len(values))(*values)


def tensor(operand, values):
    number, code, element = DTYPES[operand["dtype"]]
    shape, data = operand["shape"], array(element, values)
    assert len(values) == math.prod(shape)
    strides = [math.prod(shape[d + 1 :]) for d in range(len(shape))]
    header = (c.sizeof(Tensor), 0, number, c.addressof(data), 1, 0, len(shape))
    dtype = (code, 8 * c.sizeof(element), 1)
    lists = (array(c.c_int64, shape), array(c.c_int64, strides))
    made = Tensor(*header, *dtype, *lists, 0, c.sizeof(data))
    made.elements = data
    return made


def attr(value):
    if isinstance(value, list):
        numbers = array(c.c_int64, value)
        made = Attr(3, len(value), c.addressof(numbers))
        made.numbers = numbers
        return made
    if isinstance(value, float):
        return Attr(2, 0, c.c_int64.from_buffer(c.c_double(value)).value)
    return Attr(1, 0, value)


class Reference:
    """Its kernels need no device, stream or workspace."""

    def __init__(self, path):
        self.messages = []
        self.host = Host(c.sizeof(Host), 1, 0, Fail(self._fail))
        found = c.POINTER(Tables)()
        assert c.CDLL(str(path)).tenon_plugin_init(c.byref(self.host), c.byref(found)) == 0
        tables = found.contents
        places = (tables.kernels + i * tables.kernel_stride for i in range(tables.kernel_count))
        self.kernels = [Kernel.from_address(place) for place in places]

    def _fail(self, status, message):
        self.messages.append(message)
        return status

    def results(self, call):
        """The values of each output."""
        op, dtype = NUMBERS[call["op"]], DTYPES[call["dtype"]][0]
        kernel = next(k for k in self.kernels if k.op == op and k.dtypes >> dtype & 1)
        inputs = [x and tensor(x, x["values"]) for x in call["inputs"]]
        outputs = [tensor(x, [77] * math.prod(x["shape"])) for x in call["outputs"]]
        attrs = [attr(value) for value in call["attrs"].values()]
        counts = (len(inputs), len(outputs), len(attrs))
        operands = (
            array(c.POINTER(Tensor), [x and c.pointer(x) for x in tensors])
            for tensors in (inputs, outputs)
        )
        made = Call(c.sizeof(Call), op, dtype, *counts, *operands, array(Attr, attrs))
        made.host, made.op_name = c.pointer(self.host), call["op"].encode()
        assert kernel.run(c.byref(made)) == 0, self.messages
        return [list(output.elements) for output in outputs]


def main():
    reference = Reference(Path(sys.argv[1]).resolve())
    for call in map(json.loads, sys.stdin):
        for output, values in zip(call["outputs"], reference.results(call), strict=True):
            if output.get("open") != "all":
                output["values"] = values
        print(json.dumps(call, separators=(",", ":")))


if __name__ == "__main__":
    main()
