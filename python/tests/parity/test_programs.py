"""Random programs agree with PyTorch in values, gradients and errors after every line."""

import pytest

from . import programs
from .transfer import BACKENDS

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("seed", range(400))
def test_program(seed):
    program = programs.generate(seed)
    for backend in BACKENDS:
        if programs.disagreement(program, backend):
            smallest = programs.shrink(program, backend)
            report = [*smallest, f"On {backend}, {programs.disagreement(smallest, backend)}"]
            pytest.fail("\n".join(report), pytrace=False)
