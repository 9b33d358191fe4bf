class GradFn:
    def name(self) -> str: ...
    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]: ...

class HookHandle:
    def remove(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class GradcheckError(RuntimeError): ...

type _Tensors = Sequence[Tensor | None]

def _backward(
    outputs: _Tensors,
    gradients: _Tensors,
    retain_graph: bool | None,
    create_graph: bool,
    inputs: object,
    /,
) -> None: ...
def _grad(
    outputs: _Tensors,
    inputs: _Tensors,
    gradients: _Tensors,
    retain_graph: bool | None,
    create_graph: bool,
    allow_unused: bool,
    /,
) -> list[Any]: ...
def _apply_function(
    name: str,
    inputs: _Tensors,
    forward: Callable[[], tuple[_Tensors, _Tensors, _Tensors, _Tensors, bool]],
    backward: Callable[[_Tensors, _Tensors], _Tensors],
    jvp: Callable[[_Tensors, _Tensors], _Tensors] | None,
    /,
) -> list[Tensor | None]: ...
def _run_checkpointed(
    forward: Callable[[], object],
    replay: Callable[[], object],
    inputs: _Tensors,
    preserve_rng_state: bool,
    /,
) -> None: ...
def _check_gradients(
    function: Callable[[], _Tensors],
    inputs: _Tensors,
    grad_outputs: _Tensors | None,
    eps: float,
    atol: float,
    rtol: float,
    raise_exception: bool,
    nondet_tol: float,
    /,
) -> bool: ...

class TensorBase:
    @property
    def grad_fn(self) -> GradFn | None: ...
    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | dict[str, Tensor] | None = None,
    ) -> None: ...
    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle: ...
