"""Module itself. A test that takes `library` also runs on PyTorch, which vouches for its claims."""

import copy

import pytest
import torch

import tenon
from tenon import nn


@pytest.fixture(params=[tenon, torch], ids=["tenon", "torch"])
def library(request):
    return request.param


def tied_model(library):
    model = library.nn.Module()
    model.body = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.BatchNorm1d(2))
    model.head = library.nn.Linear(2, 2, bias=False)
    model.head.weight = model.body[0].weight
    model.again = model.head
    model.gain = library.nn.Parameter(library.ones(1))
    model.register_buffer("scratch", library.ones(1), persistent=False)
    return model


@pytest.mark.parametrize(
    "listing",
    [
        "named_parameters()",
        "named_parameters('p', remove_duplicate=False)",
        "named_parameters(recurse=False)",
        "named_buffers()",
        "named_children()",
        "named_modules()",
        "state_dict(prefix='x.').items()",
    ],
)
def test_members_have_the_names_and_order_of_pytorch(listing):
    found, expected = (eval(f"m.{listing}", {"m": tied_model(x)}) for x in (tenon, torch))
    assert [name for name, _ in found] == [name for name, _ in expected]


def test_a_member_keeps_its_kind(library):
    model = tied_model(library)
    for name in ("gain", "head"):
        with pytest.raises(TypeError):
            setattr(model, name, library.ones(1))
    for name in ("a.b", "", "train", "gain"):
        with pytest.raises(KeyError):
            model.register_buffer(name, library.ones(1))
    model.scratch = library.zeros(3)
    assert model.get_buffer("scratch").tolist() == [0, 0, 0]
    model.gain = None
    del model.body
    assert list(model.state_dict()) == ["head.weight", "again.weight"]
    with pytest.raises(NotImplementedError):
        model(1)


def test_modes_and_apply_reach_the_whole_tree(library):
    model, visited = tied_model(library), []
    assert not any(module.training for module in model.eval().modules())
    model.body.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "BatchNorm1d", "Sequential"]
    (model.gain * 2).sum().backward()
    model.zero_grad(set_to_none=False)
    assert model.gain.grad.tolist() == [0]
    model.zero_grad()
    assert model.gain.grad is None
    assert not any(p.requires_grad for p in model.requires_grad_(False).parameters())


def test_ties_gradients_and_optimizers_survive_a_conversion():
    model = tied_model(tenon)
    weight = nn.init.ones_(model.head.weight)
    optimizer = tenon.optim.SGD(model.parameters(), lr=0.25)
    weight.sum().backward()
    model.to("reference", tenon.float64)
    model.head(tenon.ones(2, dtype=tenon.float64, device="reference")).sum().backward()
    optimizer.step()
    assert model.body[0].weight is weight
    assert (weight.dtype, weight.device.type) == (tenon.float64, "reference")
    assert weight.tolist() == [[0.5, 0.5], [0.5, 0.5]]
    count = model.body[1].num_batches_tracked
    assert (count.dtype, count.device.type) == (tenon.int64, "reference")
    with pytest.raises(TypeError, match="floating-point"):
        model.to(tenon.int32)


def test_a_memory_format_applies_to_the_weights_that_have_its_rank(library):
    layer = library.nn.Conv2d(2, 3, 2).to(memory_format=library.channels_last)
    assert layer.weight.stride() == (8, 1, 4, 2)


def test_a_deep_copy_keeps_ties_and_shares_nothing(library):
    model = tied_model(library)
    twin = copy.deepcopy(model)
    library.nn.init.zeros_(twin.gain)
    assert twin.head.weight is twin.body[0].weight
    assert model.gain.item() == 1


def test_a_refused_state_dict_names_every_mismatch_and_changes_nothing():
    model = tied_model(tenon)
    state = model.state_dict() | {"gain": tenon.zeros(1), "extra": tenon.ones(1)}
    state |= {"body.0.bias": tenon.ones(3), "body.1.bias": [0, 0]}
    del state["head.weight"]
    with pytest.raises(RuntimeError) as error:
        model.load_state_dict(state)
    for text in ("'head.weight'", "'extra'", "body.0.bias: it is [3]", "body.1.bias is a"):
        assert text in str(error.value)
    assert model.gain.item() == 1

    keys = model.load_state_dict({"gain": tenon.zeros(1), "extra": tenon.ones(1)}, strict=False)
    assert (len(keys.missing_keys), keys.unexpected_keys, model.gain.item()) == (9, ["extra"], 0)


def test_assign_takes_the_tensors_and_keeps_ties():
    model, state = tied_model(tenon), tied_model(tenon).double().state_dict()
    model.load_state_dict(state, assign=True)
    assert model.gain.data_ptr() == state["gain"].data_ptr()
    assert model.gain.requires_grad
    assert model.head.weight is model.body[0].weight


def test_forward_hooks_replace_arguments_and_results_in_order(library):
    layer, x = library.nn.ReLU(), library.tensor([1.0, -2.0])
    negate = layer.register_forward_pre_hook(lambda module, args: -args[0])
    layer.register_forward_hook(lambda module, args, output: output + 1)
    with layer.register_forward_hook(lambda module, args, output: output * 10, prepend=True):
        assert layer(x).tolist() == [1, 21]
    negate.remove()
    once = layer.register_forward_pre_hook(
        lambda module, args, kwargs: once.remove() or ((), {"input": x * 5}), with_kwargs=True
    )
    assert (layer(x).tolist(), layer(x).tolist()) == ([6, 1], [2, 1])


def test_only_a_hook_that_asks_for_it_runs_after_a_failure(library):
    layer, calls = library.nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *args: calls.append("plain"))
    layer.register_forward_hook(lambda *args: calls.append(args[2]), always_call=True)
    with pytest.raises(RuntimeError):
        layer(library.ones(3))
    assert calls == [None]


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_backward_hooks_see_and_replace_gradients(library):
    layer, seen = library.nn.Linear(1, 1), []
    library.nn.init.constant_(layer.weight, 3)

    def hook(module, grad_input, grad_output):
        seen.append([g if g is None else g.item() for g in (*grad_input, *grad_output)])
        return None if grad_input[0] is None else (grad_input[0] + 1,)

    layer.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 2,))
    layer.register_full_backward_hook(hook)
    x = library.ones(1, requires_grad=True)
    layer(x).sum().backward()
    layer(x.detach()).sum().backward()
    assert seen == [[6, 2], [None, 2]]
    assert x.grad.item() == 7


def test_containers_register_what_they_hold(library):
    a, b, c = (library.nn.Linear(1, size, bias=False) for size in (1, 2, 3))
    for container in (library.nn.Sequential(a, b), library.nn.ModuleList([a, b])):
        container.insert(1, c)
        assert (list(container[1:]), container[-1]) == ([c, b], b)
        del container[0]
        container.append(a)
        shapes = {key: len(value) for key, value in container.state_dict().items()}
        assert shapes == {"0.weight": 3, "1.weight": 2, "2.weight": 1}
        with pytest.raises(IndexError):
            container[3]
    named = library.nn.ModuleDict({"z": a})
    named.update([("y", b)])
    assert (list(named), named.pop("z"), list(named.state_dict())) == (["z", "y"], a, ["y.weight"])
    listed = library.nn.ParameterList([library.ones(1)]).append(a.weight)
    assert [name for name, _ in listed.named_parameters()] == ["0", "1"]
    assert library.nn.ParameterDict({"w": library.ones(1)})["w"].requires_grad


def test_repr_shows_the_tree(library):
    layers = library.nn.Conv2d(1, 2, 3, padding=1, bias=False), library.nn.ReLU(True)
    assert repr(library.nn.Sequential(library.nn.Sequential(*layers), library.nn.Linear(1, 2))) == (
        "Sequential(\n"
        "  (0): Sequential(\n"
        "    (0): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)\n"
        "    (1): ReLU(inplace=True)\n"
        "  )\n"
        "  (1): Linear(in_features=1, out_features=2, bias=True)\n"
        ")"
    )
