"""Learning-rate schedules. One sets the first rates as it is made. Step it after its optimizer."""

import bisect
import copy
import math
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

from tenon import _C
from tenon.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


def _for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values for {count} parameter groups")
    return list(value)


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {choices}")


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`.

    A `last_epoch` other than -1 resumes, with an optimizer whose state has been loaded.
    """

    # Set while the rates of the first epoch are worked out. On resuming, the optimizer has them.
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"expected an Optimizer, not {type(optimizer).__name__}")
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"cannot resume: parameter group {index} has no 'initial_lr'")
        self.optimizer = optimizer
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._start_after(last_epoch)

    def get_lr(self) -> list[float]:
        """Works out each group's rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr")

    def get_last_lr(self) -> list[float]:
        """The rates that it set last."""
        return self._last_lr

    def step(self) -> None:
        """Goes on to the next epoch."""
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """All of its attributes but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the schedule before loading the optimizer's state, which holds the present rates."""
        vars(self).update(copy.deepcopy(dict(state_dict)))

    def _start_after(self, epoch: int) -> None:
        self.last_epoch: int = epoch
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        self._last_lr = list(rates)
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def _chained(self, formula: Callable[..., float], *options: Any) -> list[float]:
        if self._is_initial and self.last_epoch > 0:
            return self._rates()
        return [formula(self.last_epoch, lr, *options) for lr in self._rates()]


_LRScheduler = LRScheduler


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`. A list gives each group a function of its own."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _for_each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Holds no function, only the attributes of callable objects."""
        attributes = [
            None
            if isinstance(factor, types.FunctionType | types.MethodType)
            else dict(vars(factor))
            for factor in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": attributes}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        rest = dict(state_dict)
        for factor, attributes in zip(self.lr_lambdas, rest.pop("lr_lambdas"), strict=True):
            if attributes is not None:
                vars(factor).update(attributes)
        super().load_state_dict(rest)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            _C._step_lr(self.last_epoch, lr, self.step_size, self.gamma) for lr in self._rates()
        ]


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        # A fractional milestone is never reached.
        self.milestones = [int(epoch) for epoch in milestones if epoch == int(epoch)]
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        return [_C._multi_step_lr(epoch, lr, self.milestones, self.gamma) for lr in self._rates()]


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._chained(_C._exponential_lr, self.gamma)


class ConstantLR(LRScheduler):
    """The rate times `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        return [_C._constant_lr(epoch, lr, self.factor, self.total_iters) for lr in self._rates()]


class LinearLR(LRScheduler):
    """The rate times a factor going from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._chained(_C._linear_lr, self.start_factor, self.end_factor, self.total_iters)


class CosineAnnealingLR(LRScheduler):
    """Down to `eta_min` along half a cosine in `T_max` epochs, and then up again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch = 0 if self._is_initial else self.last_epoch
        pairs = zip(self._rates(), self.base_lrs, strict=True)
        return [_C._cosine_lr(epoch, lr, base, self.T_max, self.eta_min) for lr, base in pairs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first of `T_0` epochs, each `T_mult` times the last."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not isinstance(T_0, int) or not isinstance(T_mult, int):
            raise ValueError(f"T_0 and T_mult are {T_0} and {T_mult}; expected integers")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self._fraction = 0.0
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch + self._fraction
        return [
            _C._warm_restarts_lr(epoch, base, self.T_0, self.T_mult, self.eta_min)
            for base in self.base_lrs
        ]

    def step(self, epoch: float | None = None) -> None:
        """Goes on by one epoch, or to `epoch`, which may be fractional."""
        if epoch is not None:
            self.last_epoch, self._fraction = math.floor(epoch) - 1, epoch % 1
        super().step()


class OneCycleLR(LRScheduler):
    """Up from `max_lr / div_factor` to `max_lr` and far down again, stepped after every batch.

    With `cycle_momentum`, SGD's momentum or Adam's first beta moves the other way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | list[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.85,
        max_momentum: float | list[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None or min(epochs, steps_per_epoch) <= 0:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        _check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("OneCycleLR: cycle_momentum needs an optimizer with momentum")
        self.total_steps, self.cycle_momentum = total_steps, cycle_momentum
        self._shape = pct_start, anneal_strategy == "linear", three_phase
        for group, peak, low, high in zip(
            optimizer.param_groups if last_epoch == -1 else [],
            _for_each_group(optimizer, "max_lr", max_lr),
            _for_each_group(optimizer, "base_momentum", base_momentum),
            _for_each_group(optimizer, "max_momentum", max_momentum),
            strict=False,
        ):
            start = peak / div_factor
            group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
            if cycle_momentum:
                group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        groups = self.optimizer.param_groups
        return [self._cycled(group, "initial_lr", "max_lr", "min_lr") for group in groups]

    def step(self) -> None:
        super().step()
        for group in self.optimizer.param_groups if self.cycle_momentum else []:
            momentum = self._cycled(group, "max_momentum", "base_momentum", "max_momentum")
            if "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum

    def _cycled(self, group: Mapping[str, Any], start: str, peak: str, end: str) -> float:
        values = group[start], group[peak], group[end]
        return _C._one_cycle(self.last_epoch, *values, self.total_steps, *self._shape)


class SequentialLR(LRScheduler):
    """One schedule after another. At each milestone the next starts from its initial rates."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedules and the milestones {milestones}; "
                "expected one fewer of those, in order"
            )
        for index, scheduler in enumerate(schedulers):
            if scheduler.optimizer is not optimizer or isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(
                    f"SequentialLR: schedule {index} needs a metric, or has another optimizer"
                )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        super().__init__(optimizer)
        for _ in range(last_epoch + 1):
            self.step()

    def step(self) -> None:
        self.last_epoch += 1
        passed = bisect.bisect_right(self._milestones, self.last_epoch)
        current = self._schedulers[passed]
        if self.last_epoch == (0, *self._milestones)[passed]:
            self._set_rates(current.base_lrs)
            current._start_after(-1)
        else:
            current.step()
        self._last_lr = current.get_last_lr()

    def state_dict(self) -> dict[str, Any]:
        states = [scheduler.state_dict() for scheduler in self._schedulers]
        return super().state_dict() | {"_schedulers": states}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        rest = dict(state_dict)
        for scheduler, state in zip(self._schedulers, rest.pop("_schedulers"), strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(rest)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _check_choice("mode", mode, "min", "max")
        _check_choice("threshold_mode", threshold_mode, "rel", "abs")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _for_each_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = self.last_epoch = 0
        self._last_lr = self._rates()
        self.get_lr()  # checks the factor now, and not at the first plateau

    def get_lr(self) -> list[float]:
        """The rates after a reduction."""
        pairs = zip(self._rates(), self.min_lrs, strict=True)
        return [_C._reduced_lr(lr, self.factor, least, self.eps) for lr, least in pairs]

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Takes in one epoch's metric."""
        self.last_epoch += 1
        reduces, self.best, self.num_bad_epochs, self.cooldown_counter = _C._observe_plateau(
            float(metrics),
            (self.best, self.num_bad_epochs, self.cooldown_counter),
            self.mode == "max",
            self.patience,
            self.threshold,
            self.threshold_mode == "rel",
            self.cooldown,
        )
        self._set_rates(self.get_lr() if reduces else self._rates())
