"""DistributedDataParallel, against one process that sees the whole batch."""

import copy
import dataclasses
import types
import warnings

from checks import DEVICES, eventually, run_checks
from pytest import raises

import tenon
import tenon.distributed as dist
from tenon import nn
from tenon.nn.parallel import DistributedDataParallel

dist.init_process_group(timeout=30)
RANK, SIZE = dist.get_rank(), dist.get_world_size()


def network(device, seed):
    tenon.manual_seed(seed)
    layers = [nn.Conv2d(2, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16, 16), nn.LayerNorm(16)]
    layers += [nn.Linear(16, 16), nn.Linear(16, 1)]
    layers[5].weight = layers[3].weight
    layers[0].weight.data = layers[0].weight.contiguous(memory_format=tenon.channels_last)
    return nn.Sequential(*layers).to(device)


def pair(device, **options):
    """Each rank starts from other weights."""
    return network(device, 0), DistributedDataParallel(network(device, RANK), **options)


def batch(device, step):
    tenon.manual_seed(100 + step)
    return tenon.randn(12, 2, 3, 3).to(device)


def loss(model, x):
    return (model(x) - x.mean((1, 2, 3)).unsqueeze(1)).square().mean()


def assert_close(ours, expected, tolerance=1e-5):
    for x, y in zip(ours, expected, strict=True):
        assert tenon.allclose(x, y, rtol=0, atol=tolerance), (x - y).abs().max().item()


def assert_same_on_all_ranks(tensors):
    for x in tensors:
        first = x.detach().clone()
        dist.broadcast(first, 0)
        assert tenon.equal(first, x)


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def check_the_weights_are_those_of_one_process():
    for device in (*DEVICES, "npu"):
        for cap, keeps in ((25, False), (1e-4, True)):
            alone, shared = pair(device, bucket_cap_mb=cap)
            for model, rows in ((alone, slice(None)), (shared, slice(RANK, None, SIZE))):
                optimizer = tenon.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
                for step in range(5):
                    optimizer.zero_grad(set_to_none=not keeps)
                    loss(model, batch(device, step)[rows]).backward()
                    optimizer.step()
            assert_close(shared.parameters(), alone.parameters())
            assert not tenon.allclose(shared.module[6].bias, network(device, 0)[6].bias, atol=1e-3)
            assert_same_on_all_ranks(shared.parameters())


def check_buckets_are_reduced_while_backward_still_runs():
    for device, route in (("cpu", "host"), ("sim", "plugin")):
        group = dist.new_group()
        shared = DistributedDataParallel(
            network(device, 0), process_group=group, bucket_cap_mb=1e-4
        )
        before, waited = group.route_counts()[route], []
        shared.module[0].weight.register_hook(
            lambda _, g=group, r=route, n=before, w=waited: w.append(
                eventually(lambda: g.route_counts()[r] > n)
            )
        )
        loss(shared, batch(device, 0)).backward()
        assert waited


def check_no_sync_accumulates_without_communicating():
    for device in DEVICES:
        alone, shared = pair(device)
        before = dist.group.WORLD.route_counts()
        with shared.no_sync():
            loss(shared, batch(device, 0)[RANK::SIZE]).backward()
        assert dist.group.WORLD.route_counts() == before
        held = shared.module[6].bias.grad
        loss(shared, batch(device, 1)[RANK::SIZE]).backward()
        (loss(alone, batch(device, 0)) + loss(alone, batch(device, 1))).backward()
        assert_close(gradients(shared), gradients(alone))
        assert shared.module[6].bias.grad is held


def check_each_backward_through_one_result_is_averaged():
    alone, shared = pair("cpu")
    for model, x in ((alone, batch("cpu", 0)), (shared, batch("cpu", 0)[RANK::SIZE])):
        y = model(x)
        y.mean().backward(retain_graph=True)
        y.square().mean().backward()
    assert_close(gradients(shared), gradients(alone))
    if RANK == 0:
        shared.module(x).sum().backward()
        tenon.autograd.grad(shared.module(x).sum(), list(shared.parameters()))


def check_a_later_step_leaves_an_earlier_gradient_alone():
    _, shared = pair("cpu")
    loss(shared, batch("cpu", RANK)).backward()
    kept = gradients(shared)
    copies = [x.clone() for x in kept]
    shared.zero_grad()
    loss(shared, batch("cpu", 7)).backward()
    assert_close(kept, copies, 0)


class Branches(nn.Module):
    def __init__(self):
        self.weights = nn.ParameterList([nn.Parameter(tenon.ones(2)) for _ in range(3)])

    def forward(self, branch):
        return {"loss": (self.weights[branch] * (RANK + 1)).sum()}


def check_unused_parameters():
    for device in DEVICES:
        shared = DistributedDataParallel(
            Branches().to(device), find_unused_parameters=True, bucket_cap_mb=1e-6
        )
        shared(min(RANK, 1))["loss"].backward()
        first, second, never = gradients(shared)
        assert_close(
            [first.cpu(), second.cpu()], [tenon.full((2,), n / SIZE) for n in (1, 3 * SIZE - 4)]
        )
        assert never is None
        shared.zero_grad()
        with shared.no_sync():
            shared(2 * (RANK == 0))["loss"].backward()
        shared(0)["loss"].backward()
        assert_close([gradients(shared)[2].cpu()], [tenon.full((2,), 1 / SIZE)])
    with raises(RuntimeError, match=r"weights\.2 got no gradient on any rank.*find_unused"):
        DistributedDataParallel(Branches())(min(RANK, 1))["loss"].backward()


def check_buffers_follow_rank_0():
    for device in DEVICES:
        norm = nn.BatchNorm1d(2).to(device)
        norm.running_mean.fill_(RANK + 1)
        shared = DistributedDataParallel(norm)
        assert norm.running_mean.tolist() == [1, 1]
        x = tenon.tensor([[RANK, 0.0], [RANK, 2.0]], device=device)
        (shared(x) + shared(x)).sum().backward()
        with tenon.no_grad():
            shared.eval()(x)
        assert_close([norm.running_mean.cpu()], [tenon.tensor([0.81, 1])])
        own = DistributedDataParallel(copy.deepcopy(norm).train(), broadcast_buffers=False)
        own(x), own(x)
        assert_close([own.module.running_mean[0].cpu()], [tenon.tensor(0.81**2 + 0.19 * RANK)])


def check_a_scaler_skips_the_same_steps_on_every_rank():
    for device in DEVICES:
        _, shared = pair(device)
        optimizer = tenon.optim.Adam(shared.parameters())
        scaler, history = tenon.amp.GradScaler(device, init_scale=64.0), []
        for step in range(4):
            x, before = batch(device, step)[RANK::SIZE], shared.module[6].bias.clone()
            with tenon.autocast(device, tenon.float16):
                value = loss(shared, x) * (1e9 if (step, RANK) in ((1, 0), (2, 1)) else 1)
            optimizer.zero_grad()
            scaler.scale(value).backward()
            scaler.step(optimizer)
            scaler.update()
            history.append((not tenon.equal(before, shared.module[6].bias), scaler.get_scale()))
        assert history == [(True, 64), (False, 32), (False, 16), (True, 16)]
        assert_same_on_all_ranks(shared.parameters())


def check_a_checkpointed_or_compiled_module_inside():
    class Wrapped(nn.Module):
        def __init__(self, wrap):
            self.inner = network("cpu", RANK)
            self.call = wrap(self.inner.forward)

        def forward(self, x):
            return self.call(x)

    for wrap in (tenon.compile, lambda f: lambda x: tenon.utils.checkpoint.checkpoint(f, x)):
        alone, shared = network("cpu", 0), DistributedDataParallel(Wrapped(wrap))
        for step in range(3):
            loss(alone, batch("cpu", step)).backward()
            loss(shared, batch("cpu", step)[RANK::SIZE]).backward()
        assert_close(gradients(shared), gradients(alone))


def check_compiling_the_wrapper_compiles_the_module():
    alone, shared = pair("cpu")
    compiled = tenon.compile(shared, fullgraph=True)
    assert compiled._orig_mod is shared
    assert compiled.state_dict().keys() == shared.state_dict().keys()
    with warnings.catch_warnings(action="error"):
        for step in range(3):
            compiled.require_backward_grad_sync = step != 1
            loss(alone, batch("cpu", step)).backward()
            loss(compiled, batch("cpu", step)[RANK::SIZE]).backward()
            everyone = [None] * SIZE
            dist.all_gather_object(everyone, shared.module[6].bias.grad.item())
            assert len(set(everyone)) == (SIZE if step == 1 else 1)
    assert_close(gradients(shared), gradients(alone))


def check_two_passes_through_results_that_are_objects():
    class Boxed(nn.Sequential):
        def forward(self, x):
            return box(value=super().forward(x))

    slotted = dataclasses.make_dataclass("Slotted", ["value"], slots=True)
    for box in (slotted, types.SimpleNamespace):  # noqa: B007
        alone = Boxed(network("cpu", 0))
        shared = DistributedDataParallel(Boxed(network("cpu", RANK)))
        for model, rows in ((alone, slice(None)), (shared, slice(RANK, None, SIZE))):
            for result in [model(batch("cpu", step)[rows]) for step in range(2)]:
                result.value.mean().backward()
        assert_close(gradients(shared), gradients(alone))


def check_a_parameter_that_would_not_be_averaged_is_refused():
    module = nn.Linear(2, 2)
    module.bias.requires_grad_(False)
    shared = DistributedDataParallel(module, static_graph=True)
    module.bias.requires_grad_(True)
    with raises(RuntimeError, match="bias was added, replaced or unfrozen"):
        shared(tenon.ones(2))
    shared = DistributedDataParallel(module)
    shared(tenon.ones(2))
    module.load_state_dict(copy.deepcopy(module.state_dict()), assign=True)
    with raises(RuntimeError, match="weight was added, replaced or unfrozen"):
        shared(tenon.ones(2))


def check_a_deep_copy_evaluates_alone_and_trains_with_the_others():
    alone, shared = pair("cpu")
    x = batch("cpu", 0)
    if RANK == 0:
        with tenon.no_grad():
            assert_close([copy.deepcopy(shared)(x)], [alone(x)])
    twin = copy.deepcopy(shared)
    loss(alone, x).backward()
    loss(twin, x[RANK::SIZE]).backward()
    assert_close(gradients(twin), gradients(alone))
    assert all(gradient is None for gradient in gradients(shared))


def check_sync_batch_norm_is_batch_norm_of_the_whole_batch():
    for device, momentum in zip(DEVICES, (0.1, None), strict=True):
        alone = network(device, 0)
        alone.insert(1, nn.BatchNorm2d(4, momentum=momentum, device=device))
        converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))
        shared = DistributedDataParallel(converted)
        for step in range(2):
            x = batch(device, step)
            own = x.tensor_split([2, 5][: SIZE - 1])[RANK]
            loss(alone, x).backward()
            (loss(shared, own) * len(own) * SIZE / len(x)).backward()
        assert_close(gradients(shared), gradients(alone))
        assert_close(shared.buffers(), alone.buffers())
        assert_close([shared.eval()(x)], [alone.eval()(x)])


def check_ranks_with_different_models_are_told():
    with raises(
        dist.DistError, match=r"parameter 0: float32 \[2, 2\].*parameter 0: float32 \[3, 2\]"
    ):
        DistributedDataParallel(nn.Linear(2, 2 + (RANK == 1)))
    with raises(dist.DistError, match=r"with 2 parameters.*with 1 parameters"):
        DistributedDataParallel(nn.Linear(2, 2, bias=RANK != 1))


def check_the_sampler_shards_the_data():
    sampler, orders = tenon.utils.data.DistributedSampler(range(12), seed=3), []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        everyone = tenon.empty(12, dtype=tenon.int64)
        dist.all_gather_into_tensor(everyone, tenon.tensor(list(sampler)))
        orders.append(everyone.tolist())
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(12))
    assert orders[0] != orders[1]
    assert (sampler.num_samples, sampler.total_size) == (12 // SIZE, 12)


run_checks(globals())
