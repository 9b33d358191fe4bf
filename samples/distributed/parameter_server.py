"""Rank 0 holds a model, and the other ranks train it through RPC, each on a share of the batch.

    mpiexec -n 3 python parameter_server.py

One process trains the same model locally, to the same weights.
"""

import argparse
from pathlib import Path

import tenon
import tenon.distributed as dist
from tenon import Tensor, nn
from tenon.distributed import autograd, rpc
from tenon.distributed.optim import DistributedOptimizer

STEPS, BATCH, RATE = 20, 48, 0.1

tenon.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
inputs = tenon.randn(STEPS, BATCH, 8)


@rpc.register
def predict(x: Tensor) -> Tensor:
    result: Tensor = model(x)
    return result


@rpc.register
def parameter_references() -> list[rpc.RRef[nn.Parameter]]:
    return [rpc.RRef(parameter) for parameter in model.parameters()]


def share_of_loss(x: Tensor, predictions: Tensor) -> Tensor:
    return (predictions - x[:, :2].sum(1, keepdim=True)).square().sum() / BATCH


def train_locally() -> None:
    optimizer = tenon.optim.SGD(model.parameters(), lr=RATE)
    for x in inputs:
        optimizer.zero_grad()
        loss = share_of_loss(x, predict(x))
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.5f}")


def train_on_server(trainers: dist.ProcessGroup) -> None:
    references = rpc.rpc_sync("server", parameter_references)
    optimizer = DistributedOptimizer(tenon.optim.SGD, references, lr=RATE)
    for x in inputs[:, trainers.rank() :: trainers.size()]:
        with autograd.context() as context_id:
            loss = share_of_loss(x, rpc.rpc_sync("server", predict, (x,)))
            autograd.backward(context_id, [loss])
            # No trainer steps before all have their gradients, or goes on before all have stepped.
            dist.all_reduce(loss, group=trainers)
            optimizer.step(context_id)
            dist.barrier(trainers)
        if trainers.rank() == 0:
            print(f"loss {loss.item():.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="for the weights")
    options = parser.parse_args()

    dist.init_process_group()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    if ranks == 1:
        train_locally()
    else:
        trainers = dist.new_group(range(1, ranks))
        rpc.init_rpc(f"trainer{rank}" if rank > 0 else "server")
        if rank > 0:
            train_on_server(trainers)
        rpc.shutdown()
    if rank == 0 and options.output:
        tenon.io.save_file(model.state_dict(), options.output)


if __name__ == "__main__":
    main()
