"""RPC and distributed autograd. All three workers call each other at once."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from checks import eventually, run_checks
from pytest import raises

import tenon
import tenon.distributed as dist
from tenon.distributed import autograd, rpc
from tenon.distributed.optim import DistributedOptimizer

dist.init_process_group(timeout=30)
RANK = dist.get_rank()
NEXT, THIRD = f"worker{(RANK + 1) % 3}", f"worker{(RANK + 2) % 3}"
alive, kept, gate = weakref.WeakSet(), [], threading.Event()


@rpc.register
def echo(*args, **kwargs):
    return args, kwargs


@rpc.register
@rpc.functions.async_execution
def later(to, x):
    return rpc.rpc_async(to, times, (x, 2)).then(lambda done: done.value() + 1)


@rpc.register(name="math.times")
def times(x, y):
    return x * (y.to_here() if isinstance(y, rpc.RRef) else y)


@rpc.register
def relay(workers, name, *args):
    if not workers:
        return rpc.rpc_sync(rpc.get_worker_info(), name, args)
    return rpc.rpc_async(workers[0], relay, (workers[1:], name, *args)).wait()


@rpc.register
class Box:
    def __init__(self, content):
        self.content = content
        alive.add(self)


@rpc.register
def open_box(reference):
    return reference.local_value().content


@rpc.register
def keep(reference):
    kept.append(reference)


@rpc.register
def stall():
    gate.wait(60)
    return rpc.RRef(Box(0))


@rpc.register
def divide(x, y):
    return x / y


@rpc.register
def parameter(value):
    return tenon.tensor(value, requires_grad=True)


@rpc.register
def gradient_of(context_id, reference):
    return autograd.get_gradients(context_id).get(reference.local_value())


@rpc.register
class Halving(tenon.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    def step(self):
        for x in self.param_groups[0]["params"]:
            x.data -= x.grad / 2


def start():
    options = rpc.TensorPipeRpcBackendOptions(num_worker_threads=4, rpc_timeout=30)
    rpc.init_rpc(f"worker{RANK}", rank=RANK, world_size=3, rpc_backend_options=options)


def holds_nothing(collects=False):
    def is_so():
        if collects:
            gc.collect()
        return not any(rpc.get_debug_info().values()) and not alive

    dist.barrier()
    eventually(is_so)


def check_a_function_that_returns_a_future():
    assert rpc.rpc_sync(NEXT, later, (THIRD, 3)) == 7
    assert rpc.remote(NEXT, later, (THIRD, 4)).to_here(timeout=0) == 9
    assert later(THIRD, 5).wait() == 11
    with raises(rpc.RemoteError, match="NoneType"):
        rpc.rpc_sync(NEXT, later, (THIRD, None))


def check_plain_data_and_tensors_arrive_as_they_were():
    data = (None, True, -(2**63), 0.1, "é\0\udcff", b"\xff", [1, (2,)], {(1, 2): {}}, tenon.int8)
    assert repr(rpc.rpc_sync(NEXT, echo, data, {"key": 3})) == repr((data, {"key": 3}))
    large = tenon.arange(600000.0).view(1000, 600).t()
    tensors = [large, tenon.tensor(1j), tenon.ones(0, 2), tenon.ones(2, device="sim").bfloat16()]
    for sent, back in zip(tensors, rpc.rpc_async(NEXT, echo, tensors).wait()[0], strict=True):
        assert back.dtype == sent.dtype and tenon.equal(back, sent.cpu())


def check_nothing_else_is_sent_or_called():
    class Trap:
        def __reduce__(self):
            raise AssertionError("it was pickled")

    loop = []
    loop.append(loop)
    for value, error in (
        (Trap(), TypeError),
        (print, TypeError),
        (2**64, ValueError),
        (loop, ValueError),
    ):
        with raises(error, match=r"cannot be sent|holds itself"):
            rpc.rpc_sync(NEXT, echo, ([value],))
    with raises(ValueError, match=r"print cannot be called remotely: give it to rpc\.register"):
        rpc.rpc_sync(NEXT, print)
    for name in ("print", "os.getpid", "start"):
        with raises(rpc.RemoteError, match=f"{name} failed on {NEXT}: no function is registered"):
            rpc.rpc_sync(NEXT, name)
    with raises(rpc.RemoteError, match=r"cannot send the result: .*Box cannot be sent"):
        rpc.rpc_sync(NEXT, Box, (1,))
    with raises(ValueError, match='no worker named "nobody"'):
        rpc.rpc_sync("nobody", echo)


def check_a_remote_error_comes_back_with_its_message():
    for call in (rpc.rpc_sync, lambda *given: rpc.remote(*given).to_here()):
        with raises(rpc.RemoteError, match=f"(?s)divide failed on {NEXT}.*ZeroDivisionError: div"):
            call(NEXT, divide, (1, 0))


def check_calls_nest_and_run_at_once():
    assert rpc.rpc_sync(NEXT, relay, ([THIRD, RANK], "math.times", 6, 7)) == 42
    futures = [rpc.rpc_async(i % 3, times, (i, i)) for i in range(100)]
    futures = [
        one.then(lambda done: rpc.rpc_sync(NEXT, times, (done.value(), 2))) for one in futures
    ]
    assert tenon.futures.wait_all(futures) == [2 * i * i for i in range(100)]


def check_a_value_lives_as_long_as_any_reference():
    box = rpc.remote(NEXT, Box, (RANK,))
    assert (box.owner().name, box.is_owner()) == (NEXT, False)
    with raises(ValueError, match=f"the value is on {NEXT}"):
        box.local_value()
    rpc.rpc_sync(THIRD, keep, (box,))
    del box
    # Whatever dropping it has sent is ahead of this call.
    rpc.rpc_sync(NEXT, echo)
    dist.barrier()
    assert rpc.rpc_sync(kept[0].owner(), open_box, kept) == (RANK + 1) % 3
    assert len(alive) == 1
    dist.barrier()
    kept.clear()
    holds_nothing()


def check_references_that_are_dropped_at_once_are_freed():
    futures = [rpc.rpc_async(THIRD, times, (2, rpc.remote(NEXT, times, (i, 1)))) for i in range(30)]
    futures += [rpc.rpc_async(NEXT, times, (2, rpc.RRef(i))) for i in range(30)]
    assert tenon.futures.wait_all(futures) == [2 * i for i in range(30)] * 2
    for worker in range(3):
        rpc.remote(worker, Box, (0,))
    holds_nothing()


def check_a_call_that_stalls_times_out_and_leaks_nothing():
    slow, late = rpc.rpc_async(NEXT, stall, timeout=0.1), rpc.rpc_async(NEXT, stall)
    with raises(dist.DistTimeoutError, match=f"stall on {NEXT} timed out after 0.1 s"):
        tenon.futures.wait_all([late, slow])
    assert not late.done()
    with raises(TimeoutError, match="to_here"):
        rpc.remote(NEXT, stall, timeout=0.05).to_here()
    dist.barrier()
    gate.set()
    assert late.wait().owner_name() == NEXT


def check_gradients_cross_workers_and_come_back():
    x = tenon.tensor([1.0, 2.0], requires_grad=True)
    w = rpc.remote(THIRD, parameter, ([3.0, 4.0],))
    with autograd.context() as context_id:
        y = rpc.rpc_sync(NEXT, relay, ([THIRD], "math.times", x * x, w))
        unused = rpc.rpc_sync(NEXT, times, (y, 5))
        z = rpc.remote(NEXT, times, (y, w)).to_here()
        z += x
        # The loss is x^2 w^2 + x + x^2 w.
        autograd.backward(context_id, [z.sum(), y.sum()])
        assert {key: g.tolist() for key, g in autograd.get_gradients(context_id).items()} == {
            x: [25, 81]
        }
        assert rpc.rpc_sync(THIRD, gradient_of, (context_id, w)).tolist() == [7, 36]
        assert x.grad is None and unused.requires_grad


def check_a_residual_chain_is_gone_through_once():
    x = tenon.tensor(1.0, dtype=tenon.float64, requires_grad=True)
    with autograd.context() as context_id:
        y = x
        for i in range(40):
            y = y + rpc.rpc_sync(i % 3, times, (y, 1))
        autograd.backward(context_id, [y])
        assert autograd.get_gradients(context_id)[x].item() == 2**40


def check_concurrent_contexts_keep_their_gradients_apart():
    w, together = rpc.remote(NEXT, parameter, (2.0,)), threading.Barrier(4, timeout=60)

    def gradient(factor):
        with autograd.context() as context_id:
            y = rpc.rpc_sync(THIRD, times, (tenon.tensor(float(factor)), w))
            together.wait()
            autograd.backward(context_id, [y])
            together.wait()
            return rpc.rpc_sync(NEXT, gradient_of, (context_id, w)).item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, range(1, 5))) == [1, 2, 3, 4]


def check_optimizers_step_where_the_parameters_are():
    weights = [rpc.remote(NEXT, parameter, (2.0,)), rpc.RRef(parameter(3.0))]
    idle = rpc.remote(THIRD, parameter, (5.0,))
    for optimizer, expected in (
        (DistributedOptimizer(tenon.optim.SGD, [*weights, idle], lr=0.25), [1.25, 2.5]),
        (DistributedOptimizer(Halving, weights), [0, 1.875]),
    ):
        with autograd.context() as context_id:
            autograd.backward(context_id, [weights[0].to_here() * weights[1].to_here()])
            optimizer.step(context_id)
        assert [one.to_here().item() for one in (*weights, idle)] == [*expected, 5]
    for use in (
        optimizer.step,
        autograd.get_gradients,
        lambda i: autograd.backward(i, [parameter(1.0)]),
    ):
        with raises(ValueError, match=f"there is no context with the id {context_id}"):
            use(context_id)
    with raises(rpc.RemoteError, match="lr"):
        DistributedOptimizer(tenon.optim.SGD, weights, lr=-1)


def check_contexts_end_on_every_worker():
    # The tracebacks of failed futures hold references in cycles.
    holds_nothing(collects=True)


def check_shutdown_serves_until_all_calls_have_ended():
    kept.clear()
    if RANK == 0:
        rpc.remote(1, relay, ([2, 0, 1], "keep", "last"))
    rpc.shutdown()
    assert kept == ["last"] * (RANK == 1)
    with raises(ValueError, match="RPC is not running"):
        rpc.rpc_sync(0, echo)
    with raises(ValueError, match="the ranks 0 and 2 are both named"):
        rpc.init_rpc(f"worker{RANK % 2}")
    start()
    assert rpc.rpc_sync(NEXT, times, (2, 3)) == 6
    rpc.shutdown()


start()
run_checks(globals())
