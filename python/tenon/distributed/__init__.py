"""Process groups and collectives over MPI, under the names of torch.distributed."""
# ruff: noqa: F403

from tenon._errors import DistError as DistError
from tenon._errors import DistTimeoutError as DistTimeoutError
from tenon.distributed import autograd as autograd
from tenon.distributed import optim as optim
from tenon.distributed import rpc as rpc
from tenon.distributed._collectives import *
from tenon.distributed._composed import *
from tenon.distributed._groups import *
