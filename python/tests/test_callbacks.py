import asyncio
import gc
import threading
import weakref

import pytest
from processes import python, run

import tenon
from tenon.profiler import add_global_callback, add_thread_callback, record_function


def test_a_record_has_the_operands_only_if_the_callback_asks():
    x, plain, full = tenon.ones(1, 1, 4), [], []
    with (
        add_global_callback(on_end=plain.append),
        add_global_callback(on_end=full.append, needs_inputs=True, needs_outputs=True),
    ):
        y = x * 2.5
        tenon.nn.functional.conv1d(x, x, stride=2)
    assert (plain[0].inputs, plain[0].outputs) == ({}, ())
    product, convolution = full[0], full[-1]
    assert product[:2] == ("mul", "op")
    assert (product.device, product.route, product.failed) == (x.device, "native", False)
    assert product.inputs["a"] is x and product.inputs["b"] == 2.5 and product.outputs[0] is y
    assert (convolution.inputs["bias"], convolution.inputs["stride"]) == (None, (2,))


def test_a_callback_can_stop_a_program_at_its_first_nan():
    def check(record):
        if any(output.isnan().any() for output in record.outputs):
            raise FloatingPointError(record.name)

    x = tenon.tensor([0.0], requires_grad=True)
    with add_global_callback(on_end=check, needs_outputs=True):
        y = (x.sqrt() * 0).sum()
        with pytest.raises(FloatingPointError, match="div"):
            y.backward()


def test_an_interrupt_in_a_callback_is_not_swallowed():
    def interrupt(record):
        raise KeyboardInterrupt

    x = tenon.ones(1 << 15)
    with add_global_callback(interrupt), pytest.raises(KeyboardInterrupt):
        x.add_(1)
    assert x[0].item() == 1


def test_a_removed_callback_is_freed():
    def callback(record):
        pass

    alive, handle = weakref.ref(callback), add_global_callback(callback)
    del callback
    tenon.ones(1)
    assert alive() is not None
    handle.remove()
    gc.collect()
    assert alive() is None


def test_threads_run_backward_into_one_leaf_while_callbacks_read_its_gradient():
    weight, everywhere, here = tenon.ones(1 << 15, requires_grad=True), set(), set()

    def work():
        for _ in range(20):
            weight.sum().backward()

    def note(record):
        assert weight.grad is None or weight.grad.shape == weight.shape
        everywhere.add(threading.current_thread())

    threads = [threading.Thread(target=work) for _ in range(3)]
    with add_global_callback(note), add_thread_callback(lambda record: here.add(record.name)):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (everywhere, here) == (set(threads), set())
    assert weight.grad[0].item() == 60


def test_sampling_has_its_rate():
    x, seen = tenon.ones(1), []
    with add_global_callback(seen.append, probability=0.1):
        for _ in range(10_000):
            x.exp()
    assert len(seen) == pytest.approx(1000, abs=7 * 30)


def test_what_is_no_callback_is_refused():
    with pytest.raises(TypeError, match="callable"):
        add_global_callback("print")
    with pytest.raises(ValueError, match="probability"):
        add_thread_callback(print, probability=50)
    with pytest.raises(TypeError, match="name"):
        record_function(print)


def test_ranges_are_context_managers_and_decorators_of_functions_and_coroutines():
    @record_function("function")
    def fails():
        raise KeyError

    @record_function("coroutine")
    async def waits():
        await asyncio.sleep(0)
        tenon.ones(1)

    ended, shared = [], record_function("shared")
    with add_global_callback(on_end=ended.append):
        with shared, shared, pytest.raises(KeyError):
            fails()
        asyncio.run(waits())
    assert [(record.name, record.scope, record.failed) for record in ended] == [
        ("function", "user", True),
        ("shared", "user", False),
        ("shared", "user", False),
        ("fill", "op", False),
        ("coroutine", "user", False),
    ]


def test_the_interpreter_exits_with_callbacks_open_ranges_and_busy_daemons(tmp_path):
    program = """
    import threading
    x, busy = tenon.ones(1 << 15), threading.Event()
    def work():
        tenon.profiler.add_thread_callback(lambda record: busy.set())
        while True:
            x + x
    tenon.profiler.add_global_callback(repr, repr, needs_inputs=True)
    tenon.profiler.add_thread_callback(repr)
    left_open = tenon.profiler.record_function("open").__enter__()
    threading.Thread(target=work, daemon=True).start()
    busy.wait()
    """
    assert run(tmp_path, python(program)).stderr == ""
