"""Times two ranks on this machine: all-reduce beside raw MPI, and a DDP step beside PyTorch's.

Each rank has one thread. The two sides take turns in the same processes, and must agree.
"""

import argparse
import ctypes
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cpu import KEEP_MEMORY

type Step = Callable[[], object]

MPI = Path(sys.prefix)
LIBRARY = MPI / "lib" / "libmpi_abi.so.1"
# The standard ABI's MPI_IN_PLACE, MPI_FLOAT, MPI_SUM and MPI_COMM_WORLD.
IN_PLACE, FLOAT, SUM, WORLD = map(ctypes.c_void_p, (1, 0x210, 0x21, 0x101))
SIZES = {"4 KiB": 1 << 10, "1 MiB": 1 << 18, "16 MiB": 1 << 22, "128 MiB": 1 << 25}
MODELS: dict[str, tuple[Callable[[Any], list[Any]], tuple[int, ...]]] = {
    "MLP, 8 x 1024": (
        lambda nn: [layer for _ in range(8) for layer in (nn.Linear(1024, 1024), nn.ReLU())],
        (32, 1024),
    ),
    "transformer, 4 x 256": (
        lambda nn: [
            nn.TransformerEncoderLayer(256, 4, 1024, 0.0, batch_first=True) for _ in range(4)
        ],
        (4, 64, 256),
    ),
    "convolutions, 6 x 64": (
        lambda nn: [
            layer
            for _ in range(6)
            for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
        ],
        (8, 64, 16, 16),
    ),
}


def report(title: str, sides: tuple[Step, Step], calls: int, rounds: int) -> None:
    import tenon.distributed as dist

    def turn(step: Step) -> float:
        step()
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        return (time.perf_counter() - start) / calls

    turns = [[turn(step) for step in sides] for _ in range(rounds)]
    ours, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    if dist.get_rank() == 0:
        print(
            f"  {title:34}{ours * 1e3:11.3f}{theirs * 1e3:11.3f}{theirs / ours:14.2f}", flush=True
        )


def all_reduces(count: int) -> tuple[Step, Step]:
    import tenon

    x = tenon.arange(count).remainder(7).float() * (tenon.distributed.get_rank() + 1)
    y, raw = x.clone(), ctypes.CDLL(str(LIBRARY)).MPI_Allreduce
    address = ctypes.c_void_p(y.numpy().ctypes.data)
    sides = (
        lambda: tenon.distributed.all_reduce(x),
        lambda: (y, raw(IN_PLACE, address, count, FLOAT, SUM, WORLD)),
    )
    for step in sides:
        step()
    if not tenon.equal(x, y) or x[6].item() != 18:
        raise SystemExit("all_reduce differs from MPI's")
    # Or the sums would overflow.
    x.zero_(), y.zero_()
    return sides


def training_steps(name: str) -> tuple[Step, Step]:
    import numpy

    layers, shape = MODELS[name]
    random = numpy.random.default_rng(int(os.environ["PMI_RANK"]))
    data, target = random.standard_normal((2, *shape), numpy.float32)
    steps, gradients, initial = [], [], None
    for library in ("tenon", "torch"):
        t = importlib.import_module(library)
        network = t.nn.Sequential(*layers(t.nn))
        initial = initial or {key: x.numpy().copy() for key, x in network.state_dict().items()}
        network.load_state_dict({key: t.from_numpy(x) for key, x in initial.items()})
        model = t.nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
        optimizer = t.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)

        def step(t: Any = t, model: Any = model, optimizer: Any = optimizer) -> None:
            optimizer.zero_grad()
            t.nn.functional.mse_loss(model(t.from_numpy(data)), t.from_numpy(target)).backward()
            optimizer.step()

        # PyTorch rearranges its buckets after the first step.
        step(), step()  # type: ignore[func-returns-value]
        steps.append(step)
        gradients.append(numpy.concatenate([x.grad.numpy().ravel() for x in model.parameters()]))
    if numpy.linalg.norm(gradients[0] - gradients[1]) > 1e-2 * numpy.linalg.norm(gradients[1]):
        raise SystemExit(f"{name}: the gradients differ from PyTorch's")
    return steps[0], steps[1]


def run_as_rank(rounds: int, text: str, store: str) -> None:
    import torch

    import tenon.distributed as dist

    dist.init_process_group(timeout=300)
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", rank=dist.get_rank(), world_size=2
    )

    def heading(peer: str) -> None:
        if dist.get_rank() == 0:
            print(f"  {'':34}{'Tenon, ms':>11}{peer:>11}{'over Tenon':>14}")

    if sizes := [size for size in SIZES if text in f"all_reduce {size}"]:
        heading("raw MPI")
    for size in sizes:
        calls = min(max((1 << 24) // SIZES[size], 2), 500)
        report(f"all_reduce {size}", all_reduces(SIZES[size]), calls, rounds)
    if models := [name for name in MODELS if text in f"DDP step {name}"]:
        heading("PyTorch")
    for name in models:
        report(f"DDP step {name}", training_steps(name), 2, rounds)
    torch.distributed.destroy_process_group()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--filter", default="", help="only the rows with this in their name")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rows = [*(f"all_reduce {size}" for size in SIZES), *(f"DDP step {name}" for name in MODELS)]
    if options.rounds < 1 or not any(options.filter in row for row in rows):
        parser.error(f"it needs a round, and one of the rows {rows}")
    if options.store:
        run_as_rank(options.rounds, options.filter, options.store)
        return 0
    print(
        f"Two ranks of one thread, float32 on cpu, medians of {options.rounds} rounds", flush=True
    )
    settings = KEEP_MEMORY | {
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TENON_NUM_THREADS"), "1"),
        "TENON_BACKEND": "cpu",
        "TENON_MPI_LIBRARY": str(LIBRARY),
        "GLOO_SOCKET_IFNAME": "lo",
        "UCX_TLS": "self,sm",
    }
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, "-B", __file__, *sys.argv[1:], "--store", f"{folder}/store"]
        launcher = [str(MPI / "bin" / "mpiexec"), "-iface", "lo", "-n", "2"]
        return subprocess.call([*launcher, *job], env=os.environ | settings)


if __name__ == "__main__":
    sys.exit(main())
