"""Every op of PyTorch's Core ATen set has a public name in Tenon, or a reason to have none."""

import torch

import tenon

from .entries import find

F = "nn.functional."

# Ops that Python programs reach by another name. The rest are functions or methods.
NAMES = {
    "_fft_c2r": "fft.irfft",
    "_fft_r2c": "fft.rfft",
    "_adaptive_avg_pool2d": F + "adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": F + "adaptive_avg_pool3d",
    "_cdist_forward": "cdist",
    "_embedding_bag": F + "embedding_bag",
    "_local_scalar_dense": "Tensor.item",
    "_log_softmax": "log_softmax",
    "_native_batch_norm_legit": F + "batch_norm",
    "_native_batch_norm_legit_no_training": F + "batch_norm",
    "_pdist_forward": F + "pdist",
    "_softmax": "softmax",
    "_to_copy": "Tensor.to",
    "alias": "Tensor.view_as",
    "col2im": F + "fold",
    "constant_pad_nd": F + "pad",
    "copy": "Tensor.copy_",
    "grid_sampler_2d": F + "grid_sample",
    "index": "Tensor.__getitem__",
    "max_pool2d_with_indices": F + "max_pool2d",
    "max_pool3d_with_indices": F + "max_pool3d",
    "native_group_norm": F + "group_norm",
    "native_layer_norm": F + "layer_norm",
    "reflection_pad1d": F + "pad",
    "reflection_pad2d": F + "pad",
    "reflection_pad3d": F + "pad",
    "replication_pad2d": F + "pad",
    "replication_pad3d": F + "pad",
    "slice": "Tensor.__getitem__",
    "sym_is_contiguous": "Tensor.is_contiguous",
    "sym_numel": "Tensor.numel",
    "sym_size": "Tensor.size",
    "sym_storage_offset": "Tensor.storage_offset",
    "sym_stride": "Tensor.stride",
    "upsample_bilinear2d": F + "interpolate",
    "upsample_nearest2d": F + "interpolate",
}

# Ops that autograd runs for another, whose gradients test_opinfo.py compares.
BACKWARD_OF = {
    "_adaptive_avg_pool2d_backward": F + "adaptive_avg_pool2d",
    "avg_pool2d_backward": F + "avg_pool2d",
    "convolution_backward": F + "conv2d",
    "embedding_dense_backward": F + "embedding",
    "max_pool2d_with_indices_backward": F + "max_pool2d",
    "native_group_norm_backward": F + "group_norm",
    "native_layer_norm_backward": F + "layer_norm",
}


def _core_ops():
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        if namespace == "aten":
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if torch.Tag.core in op.tags:
                yield name


def _is_covered(op):
    other = (NAMES | BACKWARD_OF).get(op)
    paths = [other] if other else [op, f"Tensor.{op}", F + op]
    return any(find(tenon, path) is not None for path in paths)


def test_core_aten_is_covered():
    core = set(_core_ops())
    assert (NAMES | BACKWARD_OF).keys() <= core
    assert {op for op in core if not _is_covered(op)} == set()
