"""SGD, Adam and AdamW. A step is one fused op per parameter, whatever `foreach` or `fused`."""

from collections.abc import Callable, Mapping
from typing import Any

from tenon import _C, Tensor, tensor
from tenon._modes import enable_grad
from tenon.optim._flat import numbers_of
from tenon.optim.optimizer import Optimizer, _Params

type _States = list[dict[str, Tensor]]
type _Update = Callable[[dict[str, float], list[Tensor], _States], _States]


class _Fused(Optimizer):
    def _update_for(self, group: Mapping[str, Any]) -> _Update:
        raise NotImplementedError

    def _check_options(self, group: Mapping[str, Any]) -> None:
        if group["differentiable"]:
            raise NotImplementedError(f"{type(self).__name__}: a step cannot be differentiated")
        self._update_for(group)(numbers_of(group), [], [])

    def _restored(self, param: Tensor, name: str, value: Any) -> Any:
        if value is None:
            return None
        saved = value if isinstance(value, Tensor) else tensor(value)
        return _C._restored_state(param, name, saved)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            if params := [param for param in group["params"] if param.grad is not None]:
                before = [self.state.get(param, {}) for param in params]
                after = self._update_for(group)(numbers_of(group), params, before)
                for param, state in zip(params, after, strict=True):
                    if state:
                        self.state[param].update(state)
        return loss


class SGD(_Fused):
    """Stochastic gradient descent, optionally with momentum, Nesterov's too."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update_for(self, group: Mapping[str, Any]) -> _Update:
        return _C._sgd


class Adam(_Fused):
    """Adam. Weight decay is added to the gradient, unless `decoupled_weight_decay`."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _update_for(self, group: Mapping[str, Any]) -> _Update:
        return _C._adamw if group["decoupled_weight_decay"] else _C._adam


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters, and stays out of the moments."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def _update_for(self, group: Mapping[str, Any]) -> _Update:
        return _C._adamw
