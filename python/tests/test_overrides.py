"""`__tenon_function__`. Most tests run one program on both libraries, and compare what it saw."""

import copy
import gc
import inspect
import pickle
import threading
import weakref
from types import SimpleNamespace

import pytest
import torch

import tenon


def library(module):
    """The module, with what it spells with its own name."""
    name = module.__name__
    hook = f"__{name}_function__"

    def overriding(class_name, handler, *bases):
        return type(class_name, bases, {hook: classmethod(handler)})

    return SimpleNamespace(
        t=module,
        F=module.nn.functional,
        overriding=overriding,
        has=getattr(module.overrides, f"has_{name}_function"),
        handle=getattr(module.overrides, f"handle_{name}_function"),
        wrap=getattr(module.overrides, f"wrap_{name}_function"),
    )


OURS, THEIRS = library(tenon), library(torch)


def agreed(program):
    ours = program(OURS)
    assert ours == program(THEIRS)
    return ours


def report(cls, func, types, args=(), kwargs=None):
    return SimpleNamespace(func=func, types=types, args=args, kwargs=kwargs)


def decline(cls, func, types, args=(), kwargs=None):
    return NotImplemented


Duck = OURS.overriding("Duck", report)


class Sub(tenon.Tensor):
    pass


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("t.add", "duck, x"),
        ("t.add", "x, duck"),
        ("t.add", "x, other=duck"),
        ("t.add", "x, x, out=duck"),
        ("t.max", "x, 0, out=(x, duck)"),
        ("t.cat", "[x, duck]"),
        ("t.stack", "tensors=(duck, x), dim=1"),
        ("t.where", "x > 0, x, duck"),
        ("t.var", "duck"),
        ("t.tensordot", "x, duck"),
        ("t.Tensor.mul", "x, duck"),
        ("t.Tensor.__getitem__", "x, (0, duck)"),
        ("t.linalg.norm", "duck"),
        ("t.special.erfcx", "duck"),
        ("t.nn.init.uniform_", "duck"),
        ("t.autograd.grad", "(x,), (duck,)"),
        ("F.relu", "duck"),
        ("F.linear", "x, x, bias=duck"),
        ("F.conv2d", "x, duck"),
        ("F.layer_norm", "x, (2,), duck"),
        ("F.cross_entropy", "x, duck"),
    ],
)
def test_a_type_that_is_no_tensor_is_told_which_function_was_called(function, arguments):
    def program(lib):
        duck = lib.overriding("Duck", report)()
        names = vars(lib) | {"duck": duck, "x": lib.t.ones(2, 2)}
        seen = eval(f"{function}({arguments})", names)
        return seen.func is eval(function, names), type(duck) in seen.types

    assert agreed(program) == (True, True)


def test_the_arguments_arrive_as_they_were_given():
    duck = Duck()
    seen = tenon.nn.functional.softmax(duck, dim=1)
    assert (seen.types, seen.args, seen.kwargs) == ((Duck,), (duck,), {"dim": 1})
    assert tenon.exp(duck).kwargs == {}


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("x + duck", "__add__"),
        ("duck - x", "__rsub__"),
        ("x.__imul__(duck)", "__imul__"),
        ("x @ duck", "__matmul__"),
        ("duck < x", "__gt__"),
        ("x[duck]", "__getitem__"),
        ("x[:, [0, duck]]", "__getitem__"),
    ],
)
def test_an_operator_is_reported_as_its_special_method(expression, name):
    x = tenon.ones(2, 2)
    seen = eval(expression, {"x": x, "duck": Duck()})
    assert seen.func is getattr(tenon.Tensor, name)
    assert seen.args[0] is x


def test_an_assignment_to_elements_is_intercepted_by_its_index_or_its_value():
    def program(lib):
        seen, x = [], lib.t.zeros(2)
        duck = lib.overriding("Duck", lambda cls, func, *_: seen.append(func))()
        x[duck] = 1
        x[0] = duck
        return seen == [lib.t.Tensor.__setitem__] * 2, x.tolist()

    assert agreed(program) == (True, [0, 0])


def test_a_plugins_own_op_is_intercepted():
    swiglu = tenon.ops.sim.swiglu
    assert swiglu(Duck()).func is swiglu
    assert type(swiglu(tenon.ones(2, device="sim").as_subclass(Sub))) is Sub


def test_a_number_that_overrides_is_not_read_as_a_number():
    unit = OURS.overriding("Unit", report, float)(2)
    assert (tenon.ones(1) * unit).func is tenon.Tensor.__mul__


def test_properties_are_reported_as_their_accessors():
    def program(lib):
        seen = []
        spy = lib.overriding("Spy", lambda cls, func, *_: seen.append(func), lib.t.Tensor)
        x = lib.t.ones(2, 2).as_subclass(spy)
        x.shape, x.T  # noqa: B018
        x.grad = None
        base = lib.t.Tensor
        return seen == [base.shape.__get__, base.T.__get__, base.grad.__set__]

    assert agreed(program)


@pytest.mark.parametrize(
    ("given", "asked"),
    [("AXA", "AX"), ("XA", "XA"), ("AB", "BA"), ("AXBC", "CBAX"), ("XACBA", "XCBA")],
)
def test_subclasses_are_asked_first_then_left_to_right_and_each_type_once(given, asked):
    def program(lib):
        order = []

        def note(cls, func, types, args=(), kwargs=None):
            order.append((cls.__name__, "".join(each.__name__ for each in types)))
            return NotImplemented

        classes = {name: lib.overriding(name, note) for name in "AX"}
        classes["B"] = type("B", (classes["A"],), {})
        classes["C"] = type("C", (classes["B"],), {})
        with pytest.raises(TypeError):
            lib.t.cat([classes[name]() for name in given])
        return order

    assert agreed(program) == [(name, asked) for name in asked]


def test_a_declined_call_goes_to_the_next_type():
    def program(lib):
        first, second = lib.overriding("First", decline), lib.overriding("Second", lambda *_: 7)
        return lib.t.add(first(), second())

    assert agreed(program) == 7


def test_if_all_decline_the_error_names_the_function_and_the_types():
    first, second = OURS.overriding("First", decline), OURS.overriding("Second", decline)
    with pytest.raises(TypeError, match=r"^tenon\.nn\.functional\.mse_loss: .* First, Second"):
        tenon.nn.functional.mse_loss(first(), second())


def test_a_declined_operator_is_left_to_the_other_operand():
    def program(lib):
        shy = lib.overriding("Shy", decline)
        with pytest.raises(TypeError, match="Shy"):
            lib.t.ones(1) + shy()
        shy.__radd__ = lambda self, other: "reflected"
        return lib.t.ones(1) + shy()

    assert agreed(program) == "reflected"


def test_a_handlers_exception_reaches_the_caller_and_leaves_overrides_on():
    x = tenon.ones(2).as_subclass(Sub)
    with pytest.raises(tenon.OutOfRangeError):
        x.sum(5)
    assert type(x + 1) is Sub


def described(value):
    if isinstance(value, tenon.Tensor | torch.Tensor):
        return type(value).__name__, value.tolist(), value.requires_grad
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    return value


@pytest.mark.parametrize(
    "expression",
    [
        "s + 1, 1 - s, x * s, x < s, -s, s @ x, p + s",
        "s[0], x[s.long()], s.T, s.data, s.detach(), s.double(), list(s)",
        "s.max(0).values, s.split(1), t.cat([x, s]), s.new_zeros(1), t.ones_like(s)",
        "F.relu(s), F.linear(x, s), F.max_pool1d(s, 2), t.nn.Flatten(0)(s)",
        "s.shape.numel(), len(s), float(s[0, 1]), s.tolist(), 1 in s, repr(s)",
        "s.add_(1) is s, t.add(x, x, out=s) is s, s.contiguous() is s",
        "t.tensor([1.0]).as_subclass(type(s)), s.as_subclass(t.Tensor) + 1",
        "p + 1, p.T, F.relu(p), p.data, type('Own', (t.nn.Parameter,), {})(x) * 2",
    ],
)
def test_a_subclass_stays_in_results_and_a_parameter_does_not(expression):
    def program(lib):
        x = lib.t.tensor([[0.0, 1.0], [1.0, 0.0]])
        s = x.clone().as_subclass(type("Sub", (lib.t.Tensor,), {}))
        names = {"x": x, "s": s, "p": lib.t.nn.Parameter(x.clone())}
        return described(eval(expression, vars(lib) | names))

    agreed(program)


def test_a_subclass_comes_through_layers_that_have_no_public_function():
    def program(lib):
        nn, x = lib.t.nn, lib.t.ones(3, 1, 2).as_subclass(type("Sub", (lib.t.Tensor,), {}))
        output, (hidden, cell) = nn.LSTM(2, 2)(x)
        attended = nn.MultiheadAttention(2, 1)(x, x, x)
        results = output, hidden, cell, nn.GRUCell(2, 2)(x[0]), *attended
        return {type(result).__name__ for result in results}

    assert agreed(program) == {"Sub"}


def test_the_most_derived_class_wins_and_unrelated_ones_do_not_mix():
    def program(lib):
        base, other = (type(name, (lib.t.Tensor,), {}) for name in ("Base", "Other"))
        classes = base, type("Derived", (base,), {}), other
        a, b, c = (lib.t.ones(1).as_subclass(cls) for cls in classes)
        with pytest.raises(TypeError, match=r"(?s)Base.*Other"):
            lib.t.add(a, c)
        return type(a + b).__name__

    assert agreed(program) == "Derived"


def test_gradients_flow_through_a_subclass():
    def program(lib):
        cls = type("Sub", (lib.t.Tensor,), {})
        plain = lib.t.tensor([1.0, 2.0], requires_grad=True)
        leaf = lib.t.Tensor._make_subclass(cls, lib.t.tensor([3.0, 4.0]), True)
        (plain.as_subclass(cls) * leaf).mul_(2).sum().backward()
        return described([plain.grad, leaf.grad]), leaf.grad is leaf.grad

    assert agreed(program) == ([("Tensor", [6, 8], False), ("Tensor", [2, 4], False)], True)


def test_a_subclass_comes_through_a_custom_function():
    def program(lib):
        class Double(lib.t.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 2)
            backward = staticmethod(lambda ctx, grad: grad * 5)

        leaf = lib.t.ones(1, requires_grad=True)
        result = Double.apply(leaf.as_subclass(type("Sub", (lib.t.Tensor,), {})))
        result.backward()
        return described([result, leaf.grad])

    assert agreed(program) == [("Sub", [2], True), ("Tensor", [5], False)]


def test_a_handler_that_calls_super_sees_only_the_outermost_call():
    seen = []

    class Logged(tenon.Tensor):
        @classmethod
        def __tenon_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__tenon_function__(func, types, args, kwargs)

    x = tenon.Tensor._make_subclass(Logged, tenon.ones(2, 2))
    assert type(tenon.nn.functional.softmax(x)) is Logged
    assert seen == [tenon.nn.functional.softmax]


def test_a_parameters_subclass_can_override():
    class Noted(tenon.nn.Parameter):
        @classmethod
        def __tenon_function__(cls, func, types, args=(), kwargs=None):
            return "noted", super().__tenon_function__(func, types, args, kwargs)

    note, result = Noted(tenon.ones(1)) * 2
    assert (note, described(result)) == ("noted", ("Tensor", [2], True))


def test_tensor_copies_a_subclass_to_a_plain_leaf():
    made = tenon.tensor(tenon.ones(1).as_subclass(Sub), requires_grad=True)
    assert (type(made), made.is_leaf) == (tenon.Tensor, True)


def test_overrides_are_switched_off_for_one_scope_and_one_thread():
    x, elsewhere = tenon.ones(1).as_subclass(Sub), []
    off = tenon.overrides.DisableTenonFunction()
    with off:
        with off:
            assert not tenon.overrides.has_tenon_function([x])
        assert type(x + 1) is tenon.Tensor
        thread = threading.Thread(target=lambda: elsewhere.append(type(x + 1)))
        thread.start()
        thread.join()
    assert (type(x + 1), elsewhere) == (Sub, [Sub])


def test_a_users_function_can_be_made_overridable():
    def program(lib):
        def by_hand(x, scale=1):
            return lib.handle(by_hand, (x,), x, scale=scale) if lib.has((x,)) else "plain"

        @lib.wrap(lambda x, scale=1: (x,))
        def wrapped(x, scale=1):
            return "plain"

        duck, results = lib.overriding("Duck", report)(), []
        for function in (by_hand, wrapped):
            seen = function(duck, scale=2)
            results += [seen.func is function, seen.kwargs, function(lib.t.ones(1), duck)]
        return results

    assert agreed(program) == [True, {"scale": 2}, "plain"] * 2


def test_handling_a_call_without_an_overrider_is_an_error():
    with pytest.raises(TypeError, match="no argument overrides it"):
        tenon.overrides.handle_tenon_function(tenon.exp, [1], 1)


def test_tensors_and_parameters_are_tensor_like_but_override_nothing():
    def program(lib):
        x = lib.t.ones(1)
        subclass = x.as_subclass(type("Sub", (lib.t.Tensor,), {}))
        duck = lib.overriding("Duck", report)
        values = x, lib.t.nn.Parameter(x), subclass, duck(), 1.0
        return [(lib.t.overrides.is_tensor_like(value), lib.has([value])) for value in values]

    assert agreed(program) == [(True, False)] * 2 + [(True, True)] * 2 + [(False, False)]


@pytest.mark.parametrize(
    "path", ["add", "Tensor.add", "Tensor.shape.__get__", "nn.functional.relu", "linalg.norm"]
)
def test_functions_are_named_as_in_pytorch(path):
    def program(lib):
        function, overrides = eval(f"t.{path}", vars(lib)), lib.t.overrides
        name = overrides.resolve_name(function).partition(".")[2]
        return name, overrides.is_tensor_method_or_property(function), overrides.resolve_name(len)

    assert agreed(program) == (path, path.startswith("Tensor."), None)


def test_a_list_that_holds_itself_is_refused_as_any_wrong_argument():
    endless = []
    endless.append(endless)
    with pytest.raises(TypeError, match="cannot take"):
        tenon.cat(endless)


@pytest.mark.parametrize(
    "path", ["nn.functional.max_pool2d", "conv1d", "Tensor.half", "Tensor.dim"]
)
def test_an_overridable_function_keeps_its_name_and_survives_pickling(path):
    function = eval(f"tenon.{path}")
    assert function.__name__ == path.rpartition(".")[2]
    assert function.__doc__
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function


def test_an_overridable_function_keeps_its_signature():
    def program(lib):
        parameters = inspect.signature(lib.F.dropout).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    agreed(program)


def test_an_intercepted_call_keeps_no_argument_alive():
    duck = Duck()
    alive = weakref.ref(duck)
    tenon.cat([duck], out=duck)
    tenon.nn.functional.relu(duck)
    del duck
    gc.collect()
    assert alive() is None
