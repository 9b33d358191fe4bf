"""The functions behind neural-network layers and losses, with PyTorch's signatures.

The mathematics is in C++. This package only translates what Python spells differently: `inplace`,
`return_indices`, the old `size_average` and `reduce`, and `None` for a default.
"""
# ruff: noqa: F403

from tenon import _C
from tenon import conv1d as conv1d
from tenon import conv2d as conv2d
from tenon import conv3d as conv3d
from tenon.nn.functional._activations import *
from tenon.nn.functional._attention import *
from tenon.nn.functional._dropout import *
from tenon.nn.functional._embeddings import *
from tenon.nn.functional._losses import *
from tenon.nn.functional._margin_losses import *
from tenon.nn.functional._pooling import *
from tenon.nn.functional._resampling import *

# Products and norms need no translation.
batch_norm = _C.batch_norm
bilinear = _C.bilinear
conv_transpose1d = _C.conv_transpose1d
conv_transpose2d = _C.conv_transpose2d
conv_transpose3d = _C.conv_transpose3d
group_norm = _C.group_norm
instance_norm = _C.instance_norm
layer_norm = _C.layer_norm
linear = _C.linear
local_response_norm = _C.local_response_norm
normalize = _C.normalize
rms_norm = _C.rms_norm
