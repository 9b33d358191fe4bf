"""tenon.accelerator, streams and events, on the simulated GPU."""

import inspect
import threading

import pytest
import torch

import tenon
from tenon import accelerator


@pytest.fixture(autouse=True)
def _on_sim():
    with tenon.device("sim:0"):
        yield
        accelerator.synchronize()


def test_functions_take_pytorchs_arguments():
    shared = [name for name in torch.accelerator.__all__ if hasattr(accelerator, name)]
    assert len(shared) >= 17
    for name in shared:
        theirs = inspect.signature(getattr(torch.accelerator, name)).parameters
        assert list(inspect.signature(getattr(accelerator, name)).parameters) == list(theirs), name


def test_the_current_device_gets_new_tensors_and_names_without_an_index():
    assert accelerator.device_count() == 2
    assert accelerator.current_accelerator().type == "sim"
    with accelerator.device_index(1):
        assert accelerator.current_device_index() == 1
        assert str(tenon.ones(1).device) == "sim:1"
        assert str(tenon.ones(1, device="cpu").to("sim").device) == "sim:1"
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(tenon.device("sim").index))
        thread.start()
        thread.join()
        assert elsewhere == [0]
    assert str(tenon.ones(1, device="sim").device) == "sim:0"
    with pytest.raises(tenon.SetupError, match="no device 2: it has 2"):
        accelerator.set_device_index(2)


def test_a_device_block_restores_the_default():
    with tenon.device("reference"):
        assert tenon.zeros(1).device.type == "reference"
    assert str(tenon.get_default_device()) == "sim:0"


def test_a_stream_block_sets_its_stream_and_device_and_restores_both():
    stream = tenon.Stream(1)
    with pytest.raises(KeyError), stream:
        assert accelerator.current_stream() == stream
        assert accelerator.current_device_index() == 1
        raise KeyError
    assert accelerator.current_stream(1) == accelerator.default_stream(1) != stream
    assert accelerator.current_device_index() == 0
    assert len({stream, stream, accelerator.current_stream(1)}) == 2


def test_a_side_stream_prefetches_from_pinned_memory():
    side = tenon.Stream()
    total = tenon.zeros(())
    before = accelerator.synchronization_count()
    for step in range(50):
        batch = tenon.full((1000,), float(step), device="cpu").pin_memory()
        with side:
            on_device = batch.to("sim", non_blocking=True)
        accelerator.current_stream().wait_event(side.record_event())
        on_device.record_stream(accelerator.current_stream())
        total += on_device.sum()
    assert accelerator.synchronization_count() == before
    assert total.item() == 1000 * sum(range(50))


def test_events_time_work_and_order_a_download():
    start, end = tenon.Event(enable_timing=True), tenon.Event(enable_timing=True)
    assert start.query()
    with pytest.raises(RuntimeError, match="must have been recorded"):
        start.elapsed_time(end)
    start.record()
    result = (tenon.ones(200, 200) @ tenon.ones(200, 200)).to("cpu", non_blocking=True)
    end.record()
    end.synchronize()
    assert result.is_pinned()
    assert (result == 200).all()
    assert start.elapsed_time(end) > 0


def test_a_queued_failure_names_its_op_at_the_next_synchronisation():
    tenon.ones(3).gather(0, tenon.tensor([3]))
    with pytest.raises(IndexError, match="gather"):
        accelerator.synchronize()
    assert tenon.ones(3).sum().item() == 3


def test_memory_figures_follow_tensors_and_the_cache():
    with accelerator.device_index(1):
        accelerator.empty_cache()
        accelerator.reset_peak_memory_stats()
        held, reserved = accelerator.memory_allocated(), accelerator.memory_reserved()
        free, total = accelerator.get_memory_info()
        x = tenon.empty(8 << 20, dtype=tenon.uint8)
        assert accelerator.memory_allocated() == held + (8 << 20)
        assert accelerator.get_memory_info() == (free - (8 << 20), total)
        del x
        assert accelerator.memory_reserved() == reserved + (8 << 20)
        accelerator.empty_cache()
        assert accelerator.memory_reserved() == reserved
        assert accelerator.max_memory_allocated() == held + (8 << 20)
        with pytest.raises(tenon.OutOfMemoryError, match="sim:1 is out of memory"):
            tenon.empty(total + 1, dtype=tenon.uint8)


def test_an_argument_of_the_wrong_type_is_a_type_error():
    stream, event = tenon.Stream(), tenon.Event()
    for call in (event.record, event.wait, stream.wait_stream, accelerator.set_stream):
        with pytest.raises(TypeError, match=r"expected a tenon\.Stream, not Event"):
            call(event)
    for call in (event.elapsed_time, stream.wait_event, stream.record_event):
        with pytest.raises(TypeError, match=r"expected a tenon\.Event, not int"):
            call(3)
