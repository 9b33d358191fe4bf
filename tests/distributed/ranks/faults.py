"""Rank 1 dies, freezes or exits, and rank 0 prints what each kind of waiting for it ends in."""

import os
import signal
import sys

import tenon
import tenon.distributed as dist
from tenon.distributed import rpc

fault = sys.argv[1]
dist.init_process_group(timeout=60)
rank, timeout = dist.get_rank(), 60 if fault == "exits" else 2
slow = dist.new_group(timeout=60)
model = tenon.nn.Linear(2, 2, device="sim")
groups = [dist.new_group(timeout=timeout) for _ in range(3)]
model = tenon.nn.parallel.DistributedDataParallel(model, process_group=groups[2])
rpc.register(abs)
rpc.init_rpc(f"worker{rank}", rpc_backend_options=rpc.RpcBackendOptions(rpc_timeout=timeout))
dist.barrier()
if rank == 1:
    if fault == "exits":
        sys.exit()
    if fault == "raises":
        raise ValueError("a planted error")
    os.kill(os.getpid(), {"dies": signal.SIGKILL, "freezes": signal.SIGSTOP}[fault])


def outcome(name, wait):
    try:
        wait()
    except dist.DistError as error:
        print(f"{name}: {type(error).__name__}: {error}", flush=True)


def keep_calling():
    """Rank 1 may still answer the first calls."""
    called.wait()
    while True:
        rpc.rpc_sync(1, abs, (-1,))


if sys.argv[2:] == ["patiently"]:
    dist.barrier(slow)
reduced = dist.all_reduce(tenon.ones(1 << 20), group=groups[0], async_op=True)
received = dist.irecv(tenon.ones(1), 1, groups[1])
called = rpc.rpc_async(1, abs, (-1,))
outcome("backward", model(tenon.ones(2, device="sim")).sum().backward)
outcome("all_reduce", reduced.wait)
outcome("recv", received.wait)
outcome("rpc", keep_calling)
outcome("shutdown", rpc.shutdown)
