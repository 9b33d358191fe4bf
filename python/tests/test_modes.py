import threading

import pytest

import tenon


def records():
    return (tenon.ones(1, requires_grad=True) * 2).requires_grad


def test_grad_modes_nest_and_are_undone_by_an_exception():
    with pytest.raises(KeyError), tenon.no_grad():
        assert not records()
        with tenon.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    assert records()


@pytest.mark.parametrize(
    "mode",
    [
        lambda: tenon.no_grad,
        tenon.no_grad,
        lambda: tenon.inference_mode,
        tenon.inference_mode,
        lambda: tenon.set_grad_enabled(False),
    ],
)
def test_a_mode_decorates_a_function_that_may_call_itself(mode):
    @mode()
    def nested(depth):
        return [records()] + (nested(depth - 1) if depth else []) + [records()]

    assert records()
    assert nested(1) == [False] * 4
    assert records()
    assert nested.__name__ == "nested"


def test_a_decorated_generator_leaves_its_consumer_alone():
    @tenon.no_grad()
    def steps():
        try:
            sent = yield records()
            yield sent
        except KeyError:
            yield records()

    generator = steps()
    assert next(generator) is False
    assert records()
    assert generator.send("echo") == "echo"
    assert generator.throw(KeyError) is False
    assert list(generator) == []


def test_set_grad_enabled_is_a_call_and_a_scope():
    with tenon.set_grad_enabled(False):
        assert not records()
    assert records()
    tenon.set_grad_enabled(False)
    try:
        assert not records()
    finally:
        tenon.set_grad_enabled(True)


def test_inference_tensors_cannot_be_changed_afterwards():
    with tenon.inference_mode():
        made = tenon.ones(1)
        with tenon.enable_grad():
            assert not tenon.is_grad_enabled()
    assert made.is_inference()
    with pytest.raises(RuntimeError, match="inference"):
        made.add_(1)


def test_autocast_picks_the_dtype_of_a_product():
    x = tenon.ones(2, 2)
    with tenon.autocast("cpu"):
        assert (x @ x).dtype is tenon.bfloat16
        with tenon.autocast("cpu", enabled=False):
            assert (x @ x).dtype is tenon.float32
            assert not tenon.is_autocast_enabled()
        assert tenon.autocast("cpu", tenon.half)(lambda: x @ x)().dtype is tenon.float16
    assert (x @ x).dtype is tenon.float32
    with pytest.raises(TypeError, match="int32"), tenon.autocast("cpu", tenon.int32):
        pass


def test_a_mode_holds_for_one_thread():
    seen = []
    with tenon.no_grad(), tenon.autocast("cpu"):
        other = threading.Thread(
            target=lambda: seen.extend([records(), tenon.is_autocast_enabled()])
        )
        other.start()
        other.join()
    assert seen == [True, False]
