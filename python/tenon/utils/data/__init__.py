"""Datasets, samplers and the loader."""
# ruff: noqa: F403

from tenon.utils.data.dataloader import *
from tenon.utils.data.dataset import *
from tenon.utils.data.distributed import *
from tenon.utils.data.sampler import *
