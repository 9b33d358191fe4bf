"""Rank 0 gets a Ctrl-C in each kind of wait for rank 1, and then outlives it."""

import os
import signal
import threading

from pytest import raises

import tenon
import tenon.distributed as dist
from tenon.distributed import rpc

# A shell's background jobs start with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
dist.init_process_group(timeout=60)
groups = [dist.new_group() for _ in range(5)]
model = tenon.nn.parallel.DistributedDataParallel(tenon.nn.Linear(1, 1), process_group=groups[3])
gate = threading.Event()
rpc.register(gate.wait, name="stall")
rpc.init_rpc(f"worker{dist.get_rank()}")
if dist.get_rank() == 1:
    dist.barrier()
    gate.set()
    raise SystemExit


def interrupted(wait):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with raises(KeyboardInterrupt):
        wait()


interrupted(lambda: dist.barrier(groups[0]))
interrupted(dist.barrier(groups[1], async_op=True).wait)
interrupted(lambda: dist.recv(tenon.ones(1), 1, groups[2]))
interrupted(model(tenon.ones(1)).backward)
interrupted(lambda: rpc.rpc_sync(1, "stall"))
interrupted(lambda: rpc.remote(1, "stall").to_here(timeout=0))
interrupted(rpc.shutdown)
dist.barrier()
with raises(dist.DistError, match="every other rank has exited"):
    dist.recv(tenon.ones(1), group=groups[4])
print("all ended")
