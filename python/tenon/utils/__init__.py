"""Helpers for training."""

from tenon.utils import checkpoint as checkpoint
