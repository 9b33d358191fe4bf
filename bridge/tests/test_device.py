"""Memory, copies, devices, streams, random numbers and errors."""

import copy
import io
import pickle
import threading

import pytest
import torch
from torch.testing import assert_close

import tenon

BACKEND = tenon.get_default_device().type
LAST = torch.device("tenon", torch.tenon.device_count() - 1)


def test_views_and_writes_share_the_plugins_memory():
    expected = torch.arange(24.0).view(4, 6)
    actual = expected.to("tenon")
    before = torch.tenon.memory_allocated()
    views = [(x.t()[1:, ::2], x.unfold(1, 2, 2)[1], x.diagonal()) for x in (expected, actual)]
    assert torch.tenon.memory_allocated() == before == tenon.accelerator.memory_allocated() > 0
    for corner, windows, diagonal in views:
        corner.mul_(2)
        windows.add_(100)
        diagonal.zero_()
    assert_close(actual.cpu(), expected)
    assert views[1][1].data_ptr() == actual.data_ptr() + 6 * 4


def test_results_never_share_memory_with_inputs():
    x = torch.ones(3, dtype=torch.int32, device="tenon")
    for result in x.floor(), x.flip([]), x.roll(0), torch.cat([x]), x.amax(0), x[:1].sort()[0]:
        result.zero_()
    assert x.tolist() == [1, 1, 1]


def test_resizing_keeps_the_elements_for_every_view():
    x = torch.arange(4.0, device="tenon")
    view = x[1:3]
    x.resize_(1000)[2] = 9
    assert (x[:4].tolist(), view.tolist()) == ([0, 1, 9, 3], [1, 9])
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="past its storage"):
        x + 1


@pytest.mark.parametrize(
    "dtype",
    [torch.bool, torch.int16, torch.bfloat16, torch.float64, torch.complex128, torch.uint32],
)
def test_every_dtype_can_be_stored_and_copied(dtype):
    expected = torch.arange(12).view(3, 4).to(dtype)
    actual = expected.to("tenon").t()[1:].clone()
    assert actual.cpu().tolist() == expected.t()[1:].tolist()
    assert actual[1, 2].item() == expected[2, 2].item()


def test_numbers_indices_and_scalar_tensors_may_be_on_the_cpu_and_nothing_else():
    x = torch.arange(4, dtype=torch.float16, device="tenon")
    result = (x * 2.5 + torch.tensor(1.0))[torch.tensor([3, 0])]
    assert (result.dtype, result.tolist()) == (torch.float16, [8.5, 1])
    with pytest.raises(RuntimeError, match=r"same device.*tenon:0 and cpu"):
        x + torch.ones(4)


def test_save_load_and_deepcopy_keep_values_and_sharing():
    x = torch.arange(6.0, device=LAST).view(2, 3)
    state = {"x": x, "row": x[1], "count": torch.tensor([-7, 1 << 30], device=LAST)}
    file = io.BytesIO()
    torch.save(state, file)
    for loaded in torch.load(io.BytesIO(file.getvalue())), copy.deepcopy(state):
        loaded["row"].add_(10)
        assert loaded["x"].device == LAST
        assert loaded["x"].tolist() == [[0, 1, 2], [13, 14, 15]]
        assert loaded["count"].tolist() == [-7, 1 << 30]
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")["x"].is_cpu
    assert (x + 1).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_devices_are_the_plugins():
    assert torch.accelerator.current_accelerator().type == "tenon"
    assert torch.accelerator.device_count() == {"sim": 2}.get(BACKEND, 1)
    with torch.tenon.device(LAST):
        x = torch.ones(2, device="tenon", requires_grad=True)
    assert (x.device, torch.tenon.current_device()) == (LAST, 0)
    (x.to("tenon:0") * 3).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == (LAST, [3, 3])
    with pytest.raises(RuntimeError, match=BACKEND):
        torch.ones(1, device="tenon:5")


def test_streams_and_events_order_work():
    start, end = (torch.Event("tenon", enable_timing=True) for _ in range(2))
    side, main = torch.Stream("tenon"), torch.accelerator.current_stream()
    x = torch.ones(128, 128, device="tenon")
    side.wait_stream(main)
    with side:
        assert torch.accelerator.current_stream() == side
        start.record()
        y = x @ x @ x
        end.record()
    assert torch.accelerator.current_stream() == main
    main.wait_event(end)
    y.record_stream(main)
    assert y.min().item() == 128 * 128
    torch.accelerator.synchronize()
    assert end.query() and side.query()
    if BACKEND == "npu":
        with pytest.raises(RuntimeError, match="does not time its events"):
            start.elapsed_time(end)
    else:
        assert start.elapsed_time(end) > 0


def test_pinned_copies_are_done_after_synchronize():
    source = torch.arange(1000.0).pin_memory()
    assert source[10:].is_pinned() and not torch.ones(1).is_pinned()
    back = (source.to("tenon", non_blocking=True) * 2).to("cpu", non_blocking=True)
    torch.accelerator.synchronize()
    assert_close(back, source * 2)


def test_memory_figures_follow_tensors():
    torch.tenon.reset_peak_memory_stats()
    before = torch.tenon.memory_allocated()
    x = torch.empty(1 << 22, device="tenon")
    assert torch.tenon.memory_allocated() >= before + (1 << 24)
    del x
    assert torch.tenon.max_memory_allocated() >= torch.tenon.memory_allocated() + (1 << 24)
    reserved = torch.tenon.memory_reserved()
    torch.tenon.empty_cache()
    assert torch.tenon.memory_reserved() <= reserved - (1 << 24)


def test_seeds_states_and_generators_repeat_numbers():
    def draw(**where):
        return torch.randn(4000, device="tenon", **where).cpu()

    torch.manual_seed(1)
    first, state, second = draw(), torch.tenon.get_rng_state(), draw()
    assert abs(first.mean()) < 0.1 and abs(first.std() - 1) < 0.1 and not first.equal(second)
    own = torch.Generator("tenon").manual_seed(1)
    torch.tenon.set_rng_state(state)
    assert draw(generator=own).equal(first)
    assert draw().equal(second)
    assert draw(generator=own.clone_state()).equal(second)
    with pytest.raises(RuntimeError, match="generator"):
        draw(generator=torch.Generator())


def test_an_op_that_falls_back_draws_from_the_devices_generator(fallback_allowed):
    rates, own = torch.full((100,), 5.0, device="tenon"), torch.Generator("tenon")
    first, second = torch.poisson(rates, own.manual_seed(3)), torch.poisson(rates, own)
    assert first.equal(torch.poisson(rates, own.manual_seed(3))) and not first.equal(second)


def test_fallback_is_refused_or_counted(request):
    x = torch.tensor([[4.0, 0], [0, 9]], device="tenon")
    with pytest.raises(RuntimeError, match=r"aten::linalg_cholesky_ex.*TENON_FALLBACK=error"):
        torch.linalg.cholesky(x)
    request.getfixturevalue("fallback_allowed")
    before = tenon.fallback_counts().get("aten::linalg_cholesky_ex", 0)
    assert torch.linalg.cholesky(x).tolist() == [[2, 0], [0, 3]]
    assert tenon.fallback_counts()["aten::linalg_cholesky_ex"] == before + 1


def test_errors_have_pytorchs_types_and_name_the_op():
    x = torch.ones(3, device="tenon")
    with pytest.raises(torch.OutOfMemoryError, match=BACKEND):
        torch.empty(1 << 50, device="tenon")
    with pytest.raises(RuntimeError, match="aten::mm"):
        x[None] @ x[None]
    with pytest.raises(IndexError, match=r"index_select|gather"):
        x.index_select(0, torch.tensor([7], device="tenon"))
        torch.accelerator.synchronize()
    assert x.sum().item() == 3


def test_tenons_own_modes_do_not_reach_pytorchs_ops():
    x = torch.ones(2, 2, device="tenon")
    with tenon.inference_mode(), tenon.autocast(BACKEND, dtype=tenon.bfloat16):
        assert (x @ x).dtype == torch.float32


def test_pytorchs_default_dtype_applies():
    x = torch.arange(3, device="tenon")
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert (x / 2).dtype == torch.bfloat16
    finally:
        torch.set_default_dtype(torch.float32)
    assert (x / 2).dtype == torch.float32


def test_threads_run_ops_at_once():
    sums = {}

    def work(n):
        x = torch.zeros(64, device="tenon")
        for _ in range(200):
            x = x + n
        sums[n] = x.sum().item()

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {n: 64 * 200 * n for n in range(4)}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_pickles_and_the_old_file_format_keep_values(dtype):
    x = torch.arange(6, dtype=dtype, device=LAST)
    file = io.BytesIO()
    torch.save([x, x[:0].clone()], file, _use_new_zipfile_serialization=False)
    for loaded in pickle.loads(pickle.dumps(x)), torch.load(io.BytesIO(file.getvalue()))[0]:
        assert (loaded.device, loaded.tolist()) == (LAST, list(range(6)))
    assert x.untyped_storage()[8:16].cpu().tolist() == x.cpu().untyped_storage()[8:16].tolist()


def test_a_resized_tensor_does_not_read_what_its_memory_held():
    torch.full((64,), 127, dtype=torch.uint8, device="tenon")
    assert torch.arange(8, device="tenon").tolist() == list(range(8))


def test_one_storage_in_two_dtypes_is_written_or_refused():
    x = torch.tensor([1, 2], dtype=torch.int32, device="tenon")
    if BACKEND == "npu":
        with pytest.raises(RuntimeError, match="one dtype at a time"):
            x.view(torch.float32).copy_(x)
    else:
        assert x.view(torch.float32).copy_(x).tolist() == [1, 2]


def test_the_device_module_describes_the_plugin():
    assert torch.tenon.get_device_name() == tenon.get_default_device().name != ""
    assert torch.tenon.is_bf16_supported()
    with torch.tenon.stream(None):
        assert torch.tenon.current_stream() == torch.tenon.default_stream()
    states, first = torch.tenon.get_rng_state_all(), torch.rand(4, device=LAST)
    torch.tenon.set_rng_state_all(states)
    assert torch.rand(4, device=LAST).equal(first)
    if BACKEND == "sim":
        assert torch.tenon.get_device_properties(1).total_memory == 4 << 30
