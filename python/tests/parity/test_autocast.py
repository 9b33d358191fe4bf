"""Each op's autocast class is the one that PyTorch's installed header gives it for CUDA."""

import re
import sys
from pathlib import Path

import pytest
import torch

import tenon

from . import entries
from .checks import call_ours
from .transfer import TenonCopy, leaves

pytestmark = pytest.mark.filterwarnings("ignore")

LOW, FULL = tenon.bfloat16, tenon.float32
# The result's dtype when all operands are bfloat16, and when all are float32.
RESULTS = {"lower": (LOW, LOW), "float32": (FULL, FULL), "widest": (LOW, FULL), "none": (LOW, FULL)}
LISTS = {
    "LOWER_PRECISION_FP": "lower",
    "FP32": "float32",
    "FP32_SET_OPT_DTYPE": "float32",
    "DIFFERENT_REDISPATCH_SIGNATURE": "float32",
    "PROMOTE": "widest",
}


def _classes_in_header():
    folders = [Path(torch.__file__).parent, Path(sys.prefix)]
    headers = [folder / "include/ATen/autocast_mode.h" for folder in folders]
    text = next(filter(Path.exists, headers)).read_text().replace("\\\n", "")
    return {
        name: LISTS[kind]
        for kind, body in re.findall(r"^#define AT_FORALL_(\w+)\(_\)(.*)", text, re.MULTILINE)
        if kind != "DEPRECATED_AUTOCAST_BACKENDS"
        for name in re.findall(r"\s_\((?:ADD_NS\()?(\w+)", body)
    }


IN_HEADER = _classes_in_header()

# Entries that call a listed op of another name, or end in one.
THROUGH = {
    "norm.fro": "frobenius_norm",
    "norm.nuc": "nuclear_norm",
    "grid_sampler_2d": "grid_sampler",
    "nn.functional.grid_sample": "grid_sampler",
    "nn.functional.affine_grid": "bmm",
    "nn.functional.cross_entropy": "nll_loss2d",
    "nn.functional.gaussian_nll_loss": "log",
    "nn.functional.interpolate.bicubic": "upsample_bicubic2d",
    "nn.functional.interpolate.bilinear": "upsample_bilinear2d",
    "nn.functional.interpolate.linear": "upsample_linear1d",
    "nn.functional.interpolate.nearest": "upsample_nearest1d",
    "nn.functional.interpolate.nearest-exact": "_upsample_nearest_exact1d",
    "nn.functional.interpolate.trilinear": "upsample_trilinear3d",
    "nn.functional.local_response_norm": "pow",
    "nn.functional.multi_head_attention_forward": "linear",
    "nn.functional.multilabel_soft_margin_loss": "sum",
    "nn.functional.normalize": "norm",
    "nn.functional.pairwise_distance": "norm",
    "nn.functional.softmin": "softmax",
    "nn.functional.triplet_margin_with_distance_loss": "norm",
    "nn.functional.upsample_bilinear": "upsample_bilinear2d",
    "nn.functional.upsample_nearest": "upsample_nearest2d",
}
# PyTorch's CUDA refuses the first under autocast, and the second in 16 bits.
OUR_OWN = {"nn.functional.binary_cross_entropy": "float32", "nn.functional.ctc_loss": "float32"}
# The listed ops that no entry reaches. A test below has the cells.
UNREACHED = re.compile(r"_.*|.*_cell|conv_tbc|convolution|chain_matmul|upsample_nearest3d")


def _op_of(name):
    plain = entries.SHARED[name].name.removeprefix("nn.functional.").replace(".", "_")
    return THROUGH.get(name, plain)


CLASSES = {
    name: OUR_OWN.get(name) or IN_HEADER.get(_op_of(name), "none")
    for name, entry in entries.SHARED.items()
    if (name.startswith("nn.") or _op_of(name) in IN_HEADER)
    and torch.float32 in entries.dtypes_of(entry)
    # These state the dtype of their result.
    and not name.endswith(".with_dtype")
}


def _result_dtypes(entry, choose):
    """Of a spread of samples, whose float operand number i has the dtype choose(i)."""
    samples = [s for s in entries.samples_of(entry, torch.float32) if "dtype" not in s[1]]
    if entry.name == "nn.functional.local_response_norm":
        # PyTorch returns an empty input as it is, too.
        samples = [sample for sample in samples if sample[0][0].numel()]
    found = set()
    for sample in samples[:: max(1, len(samples) // 8)]:
        copy = TenonCopy(sample, "cpu")
        operands = [x for x in leaves((copy.args, copy.kwargs)) if isinstance(x, tenon.Tensor)]
        for i, operand in enumerate(x for x in operands if x.is_floating_point()):
            operand.data = operand.to(choose(i))
        with tenon.autocast(dtype=LOW):
            found.add(leaves(call_ours(entries.function_form(entry), copy))[0].dtype)
    return found


@pytest.mark.parametrize("name", CLASSES)
def test_class(name):
    entry, kind = entries.SHARED[name], CLASSES[name]
    assert _result_dtypes(entry, lambda _: LOW) == {RESULTS[kind][0]}, kind
    assert _result_dtypes(entry, lambda _: FULL) == {RESULTS[kind][1]}, kind
    if kind == "widest":
        assert FULL in _result_dtypes(entry, lambda i: LOW if i == 0 else FULL)


def test_every_listed_op_is_reached():
    assert len(IN_HEADER) > 100
    left = IN_HEADER.keys() - set(map(_op_of, CLASSES))
    assert [op for op in left if not UNREACHED.fullmatch(op)] == []


@pytest.mark.parametrize(
    ("layer", "op"),
    [("RNNCell", "rnn_tanh_cell"), ("GRUCell", "gru_cell"), ("LSTMCell", "lstm_cell")],
)
def test_cells(layer, op):
    with tenon.autocast(dtype=LOW):
        state = getattr(tenon.nn, layer)(2, 3)(tenon.ones(4, 2))
    assert {x.dtype for x in leaves(state)} == {RESULTS[IN_HEADER[op]][1]}
