"""Learning-rate schedules. Each runs in Tenon and in PyTorch."""

import copy
import math

import numpy as np
import pytest
import torch

import tenon

SCHEDULES = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (e + 2)], **k),
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multi_step": lambda s, o, **k: s.MultiStepLR(o, [9, 0, 4, 4], **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.8, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, **k),
    "linear_to_zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 12, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 7, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 9, **k),
    "growing_restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01, **k),
    "one_cycle": lambda s, o, **k: s.OneCycleLR(o, [1.0, 2.0], 25, **k),
    "three_phases": lambda s, o, **k: s.OneCycleLR(
        o, 1.0, epochs=5, steps_per_epoch=5, anneal_strategy="linear", three_phase=True, **k
    ),
    "sequential": lambda s, o: s.SequentialLR(
        o,
        [
            s.LinearLR(o, 0.1, total_iters=4),
            s.ConstantLR(o),
            s.CosineAnnealingLR(o, 9),
            s.StepLR(o, 2),
        ],
        [4, 11, 18],
    ),
}


def optimizer_of(library, name="SGD"):
    groups = [{"params": [library.ones(1, requires_grad=True)], "lr": lr} for lr in (0.5, 0.1)]
    optimizer = getattr(library.optim, name)(groups)
    optimizer.step()
    return optimizer


def history(optimizer, schedulers, arguments):
    rows = []
    for given in arguments:
        groups = optimizer.param_groups
        momenta = [group["betas"][0] if "betas" in group else group["momentum"] for group in groups]
        rows.append([*(group["lr"] for group in groups), *schedulers[-1].get_last_lr(), *momenta])
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step(*given)
    return rows


def assert_same(run):
    np.testing.assert_allclose(run(tenon), run(torch), rtol=1e-12, atol=1e-16)


@pytest.mark.parametrize("optimizer_name", ["SGD", "AdamW"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_follow_pytorch(name, optimizer_name):
    def run(library):
        optimizer = optimizer_of(library, optimizer_name)
        return history(
            optimizer, [SCHEDULES[name](library.optim.lr_scheduler, optimizer)], [()] * 25
        )

    assert_same(run)


def test_schedules_on_one_optimizer_compound():
    def run(library):
        optimizer = optimizer_of(library)
        names = ["linear", "cosine", "step", "exponential"]
        schedulers = [SCHEDULES[name](library.optim.lr_scheduler, optimizer) for name in names]
        return history(optimizer, schedulers, [()] * 7)

    assert_same(run)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_loaded_state_resumes(name):
    def fresh():
        optimizer = optimizer_of(tenon)
        return optimizer, SCHEDULES[name](tenon.optim.lr_scheduler, optimizer)

    optimizer, scheduler = fresh()
    history(optimizer, [scheduler], [()] * 6)
    saved = copy.deepcopy(scheduler.state_dict())
    other, resumed = fresh()
    other.load_flat_state_dict(*optimizer.flat_state_dict())
    resumed.load_state_dict(saved)
    assert history(other, [resumed], [()] * 15) == history(optimizer, [scheduler], [()] * 15)


@pytest.mark.parametrize("name", sorted(SCHEDULES.keys() - {"sequential", "growing_restarts"}))
def test_last_epoch_resumes_as_in_pytorch(name):
    def run(library):
        optimizer = optimizer_of(library)
        build = SCHEDULES[name]
        history(optimizer, [build(library.optim.lr_scheduler, optimizer)], [()] * 3)
        resumed = build(library.optim.lr_scheduler, optimizer, last_epoch=2)
        return history(optimizer, [resumed], [()] * 12)

    assert_same(run)


@pytest.mark.parametrize("name", ["restarts", "growing_restarts"])
def test_warm_restarts_take_fractional_epochs(name):
    def run(library):
        optimizer = optimizer_of(library)
        scheduler = SCHEDULES[name](library.optim.lr_scheduler, optimizer)
        return history(optimizer, [scheduler], [(i * 0.7,) for i in range(20)] + [()] * 3)

    assert_same(run)


@pytest.mark.parametrize(
    "options",
    [
        {"patience": 1},
        {"mode": "max", "patience": 0, "cooldown": 2, "factor": 0.5, "threshold": 0.2},
        {
            "patience": 1,
            "threshold": 0.6,
            "threshold_mode": "abs",
            "min_lr": [0.02, 0],
            "eps": 1e-3,
        },
    ],
)
def test_plateaus_follow_pytorch(options):
    def run(library):
        optimizer = optimizer_of(library)
        scheduler = library.optim.lr_scheduler.ReduceLROnPlateau(optimizer, **options)
        metrics = [5, 4, 4, 4.5, 3.5, math.nan, 3.5, 5.5, 7, 2, 2, 2, 2, 8, 2, 2, 2, 2]
        return history(optimizer, [scheduler], [(library.tensor(x),) for x in metrics])

    assert_same(run)


def test_a_schedule_of_ones_own_needs_only_get_lr():
    class Halving(tenon.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [base / 2**self.last_epoch for base in self.base_lrs]

    optimizer = optimizer_of(tenon)
    assert [row[0] for row in history(optimizer, [Halving(optimizer)], [()] * 3)] == [
        0.5,
        0.25,
        0.125,
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda s, o: s.StepLR(o, 0),
        lambda s, o: s.LinearLR(o, 0),
        lambda s, o: s.ConstantLR(o, 2),
        lambda s, o: s.CosineAnnealingLR(o, 0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2).step(-1),
        lambda s, o: s.LambdaLR(o, [abs]),
        lambda s, o: s.OneCycleLR(o, 1),
        lambda s, o: history(o, [s.OneCycleLR(o, 1, 10)], [()] * 11),
        lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [3]),
        lambda s, o: s.ReduceLROnPlateau(o, factor=1),
        lambda s, o: s.ReduceLROnPlateau(o, mode="up"),
    ],
)
def test_bad_options_are_value_errors(build):
    with pytest.raises(ValueError, match=r"expected|needs|values for"):
        build(tenon.optim.lr_scheduler, optimizer_of(tenon))
