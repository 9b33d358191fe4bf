"""Every public function is overridable or ignored, and each overridable one is intercepted."""

import importlib
import inspect
import pkgutil

import pytest
import torch

import tenon
from tenon import overrides

OVERRIDABLE = [f for listed in overrides.get_overridable_functions().values() for f in listed]


def public_modules(package=tenon):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        # tenon.torch works on PyTorch's tensors.
        if not found.name.startswith("_") and found.name != "torch":
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def is_own_function(module, name):
    value = getattr(module, name)
    if name.startswith("_") or not callable(value) or inspect.isclass(value):
        return False
    return name in getattr(module, "__all__", [name])


def public_functions():
    """Found without the help of tenon.overrides."""
    for module in public_modules():
        for name in vars(module):
            if is_own_function(module, name):
                yield f"{module.__name__}.{name}", getattr(module, name)
    for name in {*vars(tenon.Tensor), *vars(tenon._C.TensorBase)}:
        member = getattr(tenon.Tensor, name)
        if name.startswith("_") and not name.endswith("__"):
            continue
        if isinstance(member, property):
            yield f"Tensor.{name}", member.__get__
            if member.fset:
                yield f"Tensor.{name}", member.__set__
        elif callable(member):
            yield f"Tensor.{name}", member


def unlisted():
    listed = {*OVERRIDABLE, *overrides.get_ignored_functions()}
    return sorted(name for name, function in public_functions() if function not in listed)


def test_every_public_function_is_overridable_or_ignored():
    assert unlisted() == [], "add @overridable, or name them in tenon/overrides/_ignored.py"


def test_a_function_in_neither_list_is_found(monkeypatch):
    def novel(input):
        return input

    monkeypatch.setattr(tenon.linalg, "__all__", [*tenon.linalg.__all__, "novel"])
    monkeypatch.setattr(tenon.linalg, "novel", novel, raising=False)
    monkeypatch.setattr(tenon.Tensor, "novel", property(novel), raising=False)
    assert unlisted() == ["Tensor.novel", "tenon.linalg.novel"]


def test_the_lists_hold_public_functions_and_share_none():
    ignored = overrides.get_ignored_functions()
    assert not ignored & set(OVERRIDABLE)
    assert {*ignored, *OVERRIDABLE} <= {function for _, function in public_functions()}


class Duck:
    @classmethod
    def __tenon_function__(cls, func, types, args, kwargs):
        return func, overrides.get_testing_overrides()[func](*args, **kwargs)


def test_an_ignored_function_that_takes_arguments_does_not_look_for_overriders():
    dispatching = {type(function) for function in OVERRIDABLE if function.__name__[:2] != "__"}
    found = {f for f in overrides.get_ignored_functions() if type(f) in dispatching}
    assert found == {tenon.initial_seed, tenon.seed}


def calls_of(signature):
    """Calls that give every named parameter, with a Duck in each place in turn."""
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    for chosen in parameters:
        values = [(p, Duck() if p is chosen else 1) for p in parameters]
        args = [value for p, value in values if p.kind is not p.KEYWORD_ONLY]
        yield args, {p.name: value for p, value in values if p.kind is p.KEYWORD_ONLY}


def test_every_overridable_function_is_intercepted_through_each_parameter_of_its_dummy():
    dummies = overrides.get_testing_overrides()
    assert set(dummies) == set(OVERRIDABLE)
    for function, dummy in dummies.items():
        name = overrides.resolve_name(function)
        calls = list(calls_of(inspect.signature(dummy)))
        assert calls, f"{name} takes nothing that could override it"
        # Python drops the answer to an assignment.
        expected = None if name.endswith(".__set__") else (function, -1)
        for args, kwargs in calls:
            assert function(*args, **kwargs) == expected, name


def test_every_assignment_to_a_property_is_intercepted():
    seen = []

    class Spy(tenon.Tensor):
        @classmethod
        def __tenon_function__(cls, func, types, args, kwargs):
            seen.append(func)

    setters = [function for function in OVERRIDABLE if function.__name__ == "__set__"]
    for setter in setters:
        setter(Spy(1), None)
    assert seen == setters != []


@pytest.mark.parametrize(
    "path",
    ["addmm", "cumsum", "index_select", "nn.functional.cross_entropy", "nn.functional.dropout"],
)
def test_a_dummy_names_the_parameters_that_pytorchs_does(path):
    def names(module):
        dummy = module.overrides.get_testing_overrides()[eval(f"module.{path}")]
        return set(inspect.signature(dummy).parameters)

    assert names(tenon) >= names(torch)


def test_a_dummy_takes_each_overload_and_nothing_else():
    dummy = overrides.get_testing_overrides()[tenon.max]
    assert dummy(1) == dummy(1, other=2) == dummy(1, dim=0, keepdim=True) == -1
    for args, kwargs in [((), {}), ((1, 2, 3, 4), {}), ((1,), {"other": 2, "dim": 0})]:
        with pytest.raises(TypeError, match=r"max\(input, other"):
            dummy(*args, **kwargs)
