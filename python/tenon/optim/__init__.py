"""Optimizers whose steps are fused ops, and learning-rate schedules."""

from tenon.optim import lr_scheduler
from tenon.optim._fused import SGD, Adam, AdamW
from tenon.optim.optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
