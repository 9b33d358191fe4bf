"""Modules and layers, with PyTorch's signatures, state-dict keys and initialisation."""
# ruff: noqa: F403

from tenon.nn import functional as functional
from tenon.nn import init as init
from tenon.nn import parallel as parallel
from tenon.nn import utils as utils
from tenon.nn.activations import *
from tenon.nn.attention import *
from tenon.nn.containers import *
from tenon.nn.convolution import *
from tenon.nn.linear import *
from tenon.nn.losses import *
from tenon.nn.module import Module as Module
from tenon.nn.normalization import *
from tenon.nn.parameter import Parameter as Parameter
from tenon.nn.pooling import *
from tenon.nn.recurrent import *
from tenon.nn.reshaping import *
from tenon.nn.sync_batch_norm import *
from tenon.nn.transformer import *
