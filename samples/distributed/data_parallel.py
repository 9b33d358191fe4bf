"""Fits a small network on every rank of a job, and goes on from a checkpoint if there is one.

    mpiexec -n 3 python data_parallel.py --checkpoint state.safetensors

Any number of ranks that divides the batch gives the same weights, up to rounding.
"""

import argparse
from pathlib import Path

import tenon
import tenon.distributed as dist
from tenon import nn
from tenon.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 48


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", type=Path, help="a file that all ranks can read")
    parser.add_argument("--output", type=Path, help="for the weights")
    options = parser.parse_args()

    dist.init_process_group()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    if BATCH % ranks != 0:
        parser.error(f"{ranks} ranks cannot share a batch of {BATCH}")
    tenon.accelerator.set_device_index(
        dist.get_node_local_rank(0) % tenon.accelerator.device_count()
    )

    tenon.manual_seed(0)
    inputs = tenon.randn(5 * BATCH, 32)
    data = TensorDataset(inputs, inputs[:, :4].sum(1, keepdim=True).tanh())
    network = nn.Sequential(nn.Linear(32, 256), nn.Tanh(), nn.Linear(256, 1))
    optimizer = tenon.optim.AdamW(network.parameters(), lr=3e-3, eps=1e-4)
    progress = {"epoch": 0}
    state = {"model": network, "optimizer": optimizer, "progress": progress}
    if options.checkpoint and options.checkpoint.exists():
        tenon.io.load_checkpoint(options.checkpoint, **state)
    model = nn.parallel.DistributedDataParallel(network)

    sampler = DistributedSampler(data)
    loader: DataLoader[list[tenon.Tensor]] = DataLoader(data, BATCH // ranks, sampler=sampler)
    while progress["epoch"] < options.epochs:
        sampler.set_epoch(progress["epoch"])
        total = tenon.zeros(())
        for x, y in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total, dist.ReduceOp.AVG)
        progress["epoch"] += 1
        if rank == 0:
            print(f"epoch {progress['epoch']}: loss {total.item() / len(loader):.5f}", flush=True)
            if options.checkpoint:
                # The file is replaced as a whole, so a kill leaves the old one or the new.
                tenon.io.save_checkpoint(options.checkpoint, **state)

    if rank == 0 and options.output:
        tenon.io.save_file(network.state_dict(), options.output)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
