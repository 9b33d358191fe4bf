"""Process groups, on three ranks. `tenon conform` covers the dtypes and the layouts."""

import threading

from checks import DEVICES, run_checks
from pytest import raises, warns

import tenon
import tenon.distributed as dist
from tenon.distributed import ReduceOp

dist.init_process_group("gloo", timeout=30)
RANK = dist.get_rank()
Options = dist.ProcessGroup.Options


def check_collectives_with_a_root():
    for device in DEVICES:
        x = tenon.full((2,), RANK + 1.0, device=device)
        parts = [tenon.zeros_like(x) for _ in range(3)] if RANK == 1 else None
        dist.gather(x, parts, dst=1)
        assert RANK != 1 or [part.tolist() for part in parts] == [[1, 1], [2, 2], [3, 3]]
        dist.scatter(x, parts and parts[::-1], src=1, async_op=True).wait()
        assert x.tolist() == [3 - RANK] * 2
        dist.reduce(x, 2)
        assert x.tolist() == [(3, 2, 6)[RANK]] * 2
    ends = dist.new_group([0, 2])
    dist.reduce(x, 2, ReduceOp.MIN, ends)
    assert x.tolist() == [(3, 2, 3)[RANK]] * 2
    with raises(ValueError, match="the list has 0 items, and on this rank needs 3"):
        dist.gather(x, dst=RANK)
    with raises(dist.DistError, match="disagree"):
        dist.gather(x, [x.clone() for _ in range(3)], dst=RANK)
    with raises(TypeError, match="a group that new_group has made, not list"):
        dist.barrier([0, 1])


def check_a_reduction_of_many_rounds_with_uneven_shares():
    positions = tenon.arange(2_000_003, dtype=tenon.int32, device="cpu")
    x = positions * (RANK + 1)
    dist.all_reduce(x)
    assert tenon.equal(x, positions * 6)
    third = tenon.empty(666_667, dtype=tenon.int32, device="cpu")
    dist.reduce_scatter_tensor(third, positions[2:] + RANK)
    assert tenon.equal(third, positions[2:].view(3, -1)[RANK] * 3 + 3)


def check_objects_are_tensors_and_plain_data():
    found = [None] * 3
    dist.all_gather_object(found, {"name": "é" * RANK, "x": tenon.arange(RANK, device="sim")})
    assert [(one["name"], one["x"].tolist()) for one in found] == [
        ("", []),
        ("é", [0]),
        ("éé", [0, 1]),
    ]
    found = [RANK, None]
    dist.broadcast_object_list(found, src=2)
    assert found == [2, None]
    found = [None] * 3 if RANK == 1 else None
    dist.gather_object(RANK or None, found, dst=1)
    assert RANK != 1 or found == [None, 1, 2]
    with raises(TypeError, match="set cannot be sent" if RANK == 1 else "rank 1 cannot send"):
        dist.all_gather_object([None] * 3, {1} if RANK == 1 else 1)


def check_a_batch_of_messages_around_a_ring():
    received = tenon.zeros(1)
    send = dist.P2POp(dist.isend, tenon.tensor([10.0 * RANK]), (RANK + 1) % 3)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, received, (RANK - 1) % 3)]):
        work.wait()
    assert received.item() == (20, 0, 10)[RANK]


def check_destroying_a_group_ends_a_receive_that_nothing_matches():
    group = dist.new_group()
    work = dist.irecv(tenon.ones(1), group=group)
    dist.destroy_process_group(group)
    with raises(dist.DistError, match="destroyed"):
        work.wait()


def check_lists_of_tensors():
    for device in (*DEVICES, "npu"):
        parts = [tenon.zeros(2, device=device) for _ in range(3)]
        assert dist.all_gather(parts, tenon.tensor([RANK, 9.0], device=device)) is None
        assert [part.tolist() for part in parts] == [[0, 9], [1, 9], [2, 9]]
        total = tenon.zeros(2, device=device)
        dist.reduce_scatter(total, parts)
        assert total.tolist() == [3 * RANK, 27]
        sent = [tenon.full((RANK, to), 10.0 * RANK + to, device=device) for to in range(3)]
        received = [tenon.empty(source, RANK, device=device) for source in range(3)]
        dist.all_to_all(received, sent)
        assert [x.tolist() for x in received] == [[[10 * i + RANK] * RANK] * i for i in range(3)]


def check_the_dtypes_that_plugins_never_see():
    for device in DEVICES:
        z = tenon.tensor([[RANK + 1j, 2], [3j, RANK * 1j]], device=device).t()
        dist.all_reduce(z)
        assert z.tolist() == [[3 + 3j, 9j], [6, 3j]]
        swapped = tenon.empty(3, dtype=tenon.complex64, device=device)
        dist.all_to_all_single(
            swapped, tenon.tensor([RANK + i * 1j for i in range(3)], device=device)
        )
        assert swapped.tolist() == [i + RANK * 1j for i in range(3)]
        small = tenon.tensor([0.5 * RANK], device=device).to(tenon.float8_e4m3fn)
        dist.broadcast(small, 1)
        assert small.float().item() == 0.5
        with raises(TypeError, match="SUM is not defined for float8"):
            dist.all_reduce(small)


def check_bitwise_reductions():
    for op, expected in ((ReduceOp.BAND, 8), (ReduceOp.BOR, 15), (ReduceOp.BXOR, 15)):
        x = tenon.tensor(8 + 2**RANK, device="sim")
        dist.all_reduce(x, op)
        assert x.item() == expected


def check_an_input_may_lie_in_the_output():
    for device in DEVICES:
        whole = tenon.full((3, 2), RANK, device=device)
        dist.all_gather_into_tensor(whole, whole[2 - RANK])
        assert whole.tolist() == [[0, 0], [1, 1], [2, 2]]
        dist.all_to_all_single(whole, whole)
        assert whole.tolist() == [[RANK, RANK]] * 3
        dist.reduce_scatter_tensor(
            whole[0], tenon.ones(1, dtype=whole.dtype, device=device).expand(6)
        )
        assert whole[0].tolist() == [3, 3]


def check_futures_of_collectives():
    for device in DEVICES:
        tensors = [tenon.full((5,), float(i + RANK), device=device) for i in range(20)]
        futures = [dist.all_reduce(x, async_op=True).get_future() for x in tensors]
        means = [future.then(lambda done: done.value()[0].mean().item()) for future in futures]
        assert tenon.futures.wait_all(means) == [3 * i + 3 for i in range(20)]
        assert futures[0].value()[0] is tensors[0]


def check_a_callback_may_run_a_collective():
    x = tenon.ones(1)
    dist.all_reduce(x, async_op=True).get_future().then(lambda _: dist.all_reduce(x)).wait()
    assert x.item() == 9


def check_an_operation_is_pending_until_all_have_started_it():
    if RANK == 0:
        work = dist.barrier(async_op=True)
        with raises(TimeoutError, match="not done after"):
            work.wait(0.05)
        assert not work.is_completed()
        for other in (1, 2):
            dist.send(tenon.ones(1), other)
        assert work.wait() and work.is_completed()
    else:
        dist.recv(tenon.ones(1), 0)
        dist.barrier()


def check_a_collective_follows_the_current_stream():
    with tenon.Stream("sim"):
        x = tenon.zeros(64, device="sim")
        for _ in range(300):
            x += 1
        work = dist.all_reduce(x, async_op=True)
    work.wait()
    assert x.tolist() == [900] * 64


def check_subgroups_count_ranks_in_the_job():
    ends = dist.new_group([2, 0])
    x = tenon.tensor([RANK + 1], device="sim")
    dist.all_reduce(x, group=ends)
    assert x.item() == (2 if RANK == 1 else 4)
    assert (dist.get_rank(ends), dist.get_world_size(ends)) == [(0, 2), (-1, -1), (1, 2)][RANK]
    y = tenon.tensor([RANK])
    dist.broadcast(y, 2, ends)
    assert y.item() == (1 if RANK == 1 else 2)
    if RANK == 0:
        assert dist.recv(y, group=ends) == 2 == dist.get_global_rank(ends, 1)
    elif RANK == 2:
        dist.send(y, 0, ends)
        with raises(ValueError, match="rank 1 is not in the group"):
            dist.broadcast(y, 1, ends)
    dist.destroy_process_group(ends)


def check_groups_run_on_threads_at_once():
    groups, totals = [dist.new_group() for _ in range(3)], {}

    def count(index):
        for _ in range(20):
            totals[index] = tenon.full((30000,), index + RANK)
            dist.all_reduce(totals[index], group=groups[index])

    threads = [threading.Thread(target=count, args=((i + RANK) % 3,)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [totals[i].unique().tolist() for i in range(3)] == [[3], [6], [9]]


def check_the_options_choose_the_route():
    def routes(device, options):
        group = dist.new_group(pg_options=options)
        x = tenon.arange(100.0, device=device)
        dist.all_reduce(x, group=group)
        assert x.tolist() == list(range(0, 300, 3))
        return group.route_counts()

    by_plugin, by_host = {"plugin": 1, "host": 0}, {"plugin": 0, "host": 1}
    assert routes("sim", Options(backend_options={"sim.slot_bytes": 24})) == by_plugin
    assert routes(f"sim:{RANK % 2}", Options()) == by_plugin
    assert routes("sim", Options(stage_through_host=True)) == by_host
    assert routes(["sim", "cpu", "npu"][RANK], Options()) == by_host
    with raises(dist.DistError, match="sim cannot connect rank 1 of the group: slot_bytes is 7"):
        routes("sim", Options(backend_options={"sim.slot_bytes": 7 if RANK == 1 else 8}))


def check_messages_match_by_tag_and_in_order():
    after, before = (RANK + 1) % 3, (RANK - 1) % 3
    sends = [dist.isend(tenon.tensor(i + 10 * RANK), after, tag=i % 2) for i in range(4)]
    for i in (1, 0, 3, 2):
        x = tenon.tensor(-1, device="sim")
        assert dist.recv(x, tag=i % 2) == before
        assert x.item() == i + 10 * before
    assert all(work.wait() for work in sends)


def check_ranks_that_disagree_all_hear_why_and_can_go_on():
    odd = RANK == 2
    for device in DEVICES:
        x = tenon.ones(2, 3, device=device)
        for call, text in [
            (lambda x: dist.all_reduce(x.t() if odd else x), r"\[2, 3\] by SUM, .* 2 .* \[3, 2\]"),
            (lambda x: dist.all_reduce(x.int() if odd else x), "float32 .* rank 2 .* int32"),
            (lambda x: dist.all_reduce(x, ReduceOp.MAX if odd else ReduceOp.SUM), "by MAX"),
            (lambda x: dist.broadcast(x, int(odd)), "from rank 0, .* from rank 1"),
            (lambda x: dist.barrier() if odd else dist.all_reduce(x), "rank 2 calls barrier"),
            (lambda x: dist.new_group([0, 1 + odd]), r"new_group of \[0, 2\]"),
            (
                lambda x: dist.all_to_all_single(x.t(), x.t(), [1, 2, 0] if odd else None),
                r"rank 1 sends \[1, 2\] to rank 2, which expects \[2, 2\]",
            ),
        ]:
            with raises(dist.DistError, match=f"the ranks disagree.*{text}"):
                call(x)
        dist.all_reduce(x)
        assert x.unique().tolist() == [3]


def check_both_ends_of_a_message_hear_that_they_disagree():
    if RANK < 2:
        with raises(
            dist.DistError, match=r"0 sends float32 \[2\], but rank 1 expects float32 \[3\]"
        ):
            (dist.recv if RANK else dist.send)(tenon.ones(2 + RANK), 1 - RANK)


def check_a_rank_that_stays_away_is_named_and_the_group_is_spent():
    group = dist.new_group(timeout=0.2)
    if RANK != 1:
        with raises(
            dist.DistTimeoutError, match=r"all_reduce .* after 0.2 s, waiting for ranks? (0, )?1"
        ):
            dist.all_reduce(tenon.ones(1, device="sim"), group=group)
        with raises(dist.DistError, match="out of step"):
            dist.barrier(group)
        with raises(dist.DistTimeoutError, match="waiting for rank 1"):
            (dist.recv if RANK else dist.send)(tenon.ones(1), 1, group)


def check_a_compiled_function_communicates_on_every_call():
    @tenon.compile
    def total(x):
        y = x * 2
        dist.all_reduce(y)
        return y + 1

    with warns(match="runs eagerly"):
        for i in range(3):
            assert total(tenon.full((2,), float(i + RANK))).tolist() == [6 * i + 7] * 2


def check_the_world_can_start_again():
    dist.destroy_process_group()
    assert not dist.is_initialized()
    with raises(ValueError, match=f"world_size is 2, but this is rank {RANK} of 3"):
        dist.init_process_group(world_size=2)
    dist.init_process_group(timeout=30, rank=RANK, world_size=3)
    places = tenon.tensor(2 ** dist.get_node_local_rank())
    dist.all_reduce(places)
    assert places.item() == 7


run_checks(globals())
