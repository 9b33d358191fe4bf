"""Where PyTorch keeps some helpers. The layers themselves are in tenon.nn."""

from tenon.nn.modules import utils as utils
