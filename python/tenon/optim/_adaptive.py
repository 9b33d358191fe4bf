"""Adadelta, Adagrad and RMSprop. They have no kernels: a step is a few elementwise ops."""

from collections.abc import Callable, Mapping
from typing import Any

import tenon
from tenon import Tensor
from tenon.optim._flat import numbers_of
from tenon.optim.optimizer import Optimizer, _Params

type _Group = Mapping[str, Any]


def _real(tensor: Tensor) -> Tensor:
    return tenon.view_as_real(tensor) if tensor.is_complex() else tensor


class _Adaptive(Optimizer):
    """Each element has its own rate, from the squares of its gradients."""

    def _start(self, group: _Group) -> dict[str, float]:
        """The names of a parameter's state, and what fills each at first."""
        raise NotImplementedError

    def _update(self, group: _Group, param: Tensor, grad: Tensor, state: dict[str, Tensor]) -> None:
        raise NotImplementedError

    def _check_options(self, group: _Group) -> None:
        name = type(self).__name__
        if group["differentiable"]:
            raise NotImplementedError(f"{name}: a step cannot be differentiated")
        for option, value in numbers_of({key: group[key] for key in self.defaults}).items():
            if not 0 <= value <= (1 if option == "rho" else float("inf")):
                expected = "0 to 1" if option == "rho" else "0 or more"
                raise ValueError(f"{name}: {option} is {value}; expected {expected}")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with tenon.enable_grad():
            loss = None if closure is None else closure()
        with tenon.no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None:
                        self._step_one(group, param, param.grad.to_dense())
        return loss

    def _step_one(self, group: _Group, param: Tensor, grad: Tensor) -> None:
        state, names = self.state[param], self._start(group)
        if not state:
            state["step"] = tenon.zeros([], dtype=tenon.float32, device="cpu")
            for name, value in names.items():
                state[name] = tenon.empty_like(param)
                _real(state[name]).fill_(value)
        parts = {name: _real(state[name]) for name in names} | {"step": state["step"]}
        state["step"].add_(1)
        grad = -grad if group["maximize"] else grad
        if group["weight_decay"]:
            grad = grad.add(param, alpha=group["weight_decay"])
        self._update(group, _real(param), _real(grad), parts)


class Adadelta(_Adaptive):
    """Scales by the ratio of the running root mean squares of the updates and the gradients."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _start(self, group: _Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def _update(self, group: _Group, param: Tensor, grad: Tensor, state: dict[str, Tensor]) -> None:
        rho, eps = group["rho"], group["eps"]
        squares = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        delta = (state["acc_delta"] + eps).sqrt_().div_((squares + eps).sqrt_()).mul_(grad)
        state["acc_delta"].mul_(rho).addcmul_(delta, delta, value=1 - rho)
        param.add_(delta, alpha=-float(group["lr"]))


class Adagrad(_Adaptive):
    """Divides by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _start(self, group: _Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _update(self, group: _Group, param: Tensor, grad: Tensor, state: dict[str, Tensor]) -> None:
        rate = float(group["lr"]) / (1 + (float(state["step"]) - 1) * group["lr_decay"])
        root = state["sum"].addcmul_(grad, grad).sqrt().add_(group["eps"])
        param.addcdiv_(grad, root, value=-rate)


class RMSprop(_Adaptive):
    """Divides by the running root mean square of the gradients, `centered` or not."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _start(self, group: _Group) -> dict[str, float]:
        wanted = {
            "square_avg": 1,
            "momentum_buffer": group["momentum"],
            "grad_avg": group["centered"],
        }
        return {name: 0 for name, is_wanted in wanted.items() if is_wanted}

    def _update(self, group: _Group, param: Tensor, grad: Tensor, state: dict[str, Tensor]) -> None:
        alpha, rate = group["alpha"], float(group["lr"])
        squares = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - alpha)
            squares = squares.addcmul(mean, mean, value=-1)
        root = squares.sqrt().add_(group["eps"])
        if group["momentum"]:
            velocity = state["momentum_buffer"].mul_(group["momentum"]).addcdiv_(grad, root)
            param.add_(velocity, alpha=-rate)
        else:
            param.addcdiv_(grad, root, value=-rate)
