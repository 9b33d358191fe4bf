"""Optimizers and learning-rate schedules."""

from tenon.optim import lr_scheduler
from tenon.optim._adaptive import Adadelta, Adagrad, RMSprop
from tenon.optim._fused import SGD, Adam, AdamW
from tenon.optim.optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
