"""Modules and layers, with PyTorch's signatures, state-dict keys and initialisation."""
# ruff: noqa: F403

from tenon.nn import functional as functional
from tenon.nn import init as init
from tenon.nn import modules as modules
from tenon.nn import parallel as parallel
from tenon.nn import utils as utils
from tenon.nn._layers.activations import *
from tenon.nn._layers.attention import *
from tenon.nn._layers.containers import *
from tenon.nn._layers.convolution import *
from tenon.nn._layers.dropout import *
from tenon.nn._layers.embeddings import *
from tenon.nn._layers.linear import *
from tenon.nn._layers.losses import *
from tenon.nn._layers.normalization import *
from tenon.nn._layers.padding import *
from tenon.nn._layers.pooling import *
from tenon.nn._layers.recurrent import *
from tenon.nn._layers.reshaping import *
from tenon.nn._layers.sync_batch_norm import *
from tenon.nn._layers.transformer import *
from tenon.nn._module import Module as Module
from tenon.nn.parameter import Parameter as Parameter
