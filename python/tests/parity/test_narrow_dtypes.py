"""No function gives a wrong answer for float8 or quantized operands.

Composites choose their steps by dtype, and one could take these for integers. Each must refuse
them, or give what it gives for the same values in float32.
"""

import pytest
import torch

import tenon

from . import entries
from .transfer import DTYPES, TenonCopy, leaves, to_torch

pytestmark = pytest.mark.filterwarnings("ignore")

# How to make one, and how far it rounds a result.
NARROW = {
    "float8": (lambda x: x.to(tenon.float8_e4m3fn), {"rtol": 2**-4, "atol": 2**-10}),
    "qint8": (
        lambda x: tenon.quantize_per_tensor(x, 0.125, 3, tenon.qint8),
        {"rtol": 0, "atol": 2**-4},
    ),
}
# Their values are not set, or they read the storage around a view.
UNSET = ("empty", "new_empty", "resize", "as_strided")
# One rounds its threshold to float8, as it would to float16. The other draws past the last level.
ROUNDING = ("nn.functional.threshold", "geometric")


class Converted(TenonCopy):
    def __init__(self, sample, convert):
        self.convert = convert
        super().__init__(sample, "cpu")

    def copy_storage(self, flat):
        made = super().copy_storage(flat)
        return self.convert(made) if made.dtype is tenon.float32 else made


def values_of(function, sample, convert):
    copy = Converted(sample, convert)
    tenon.manual_seed(0)
    results = leaves(function(*copy.args, **copy.kwargs))
    return [to_torch(x.dequantize()) if tenon.is_tensor(x) else x for x in results]


@pytest.mark.parametrize("kind", NARROW)
def test_each_function_refuses_them_or_sees_their_values(kind):
    narrow, bounds = NARROW[kind]
    taken, wrong = set(), {}
    for name, entry in entries.SHARED.items():
        if name.startswith(UNSET + ROUNDING) or torch.float32 not in entries.dtypes_of(entry):
            continue
        function = entries.function_form(entry).ours
        for sample in entries.samples_of(entry, torch.float32)[:12]:
            dtypes = [getattr(leaf, "dtype", leaf) for leaf in leaves(sample)]
            if any(d not in DTYPES for d in dtypes if isinstance(d, torch.dtype)):
                continue
            try:
                got = values_of(function, sample, narrow)
            except (RuntimeError, TypeError):
                continue
            taken.add(name)
            expected = values_of(function, sample, lambda x: narrow(x).dequantize())
            try:
                torch.testing.assert_close(got, expected, equal_nan=True, **bounds)
            except AssertionError as error:
                wrong[name] = str(error)
    assert not wrong
    assert {"cat", "flip", "index_select", "eq", "permute"} <= taken
