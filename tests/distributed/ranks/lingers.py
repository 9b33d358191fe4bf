"""Rank 0 goes on alone for longer than the time-out, as one that saves a model does."""

import sys
import time
from pathlib import Path

import tenon.distributed as dist
from tenon.distributed import rpc

TIMEOUT = 4

# The time-out also covers joining, so the ranks first wait for each other's imports.
folder = Path(sys.argv[1])
(folder / str(dist.get_node_local_rank())).touch()
while len(list(folder.iterdir())) < 2:
    time.sleep(0.01)

dist.init_process_group(timeout=TIMEOUT)
rank = dist.get_rank()
rpc.init_rpc(f"worker{rank}", rpc_backend_options=rpc.RpcBackendOptions(rpc_timeout=TIMEOUT))
dist.destroy_process_group()
rpc.shutdown()
if rank == 0:
    time.sleep(TIMEOUT + 1)
    print("saved")
