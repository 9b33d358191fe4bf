"""Helpers for training."""

from tenon.utils import checkpoint as checkpoint
from tenon.utils import data as data
