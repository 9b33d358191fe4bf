type _Mapped = tuple[Tensor, int | None, str]
type _Flat = Callable[[list[Tensor]], list[Tensor]]
type _TwoLists = tuple[list[Tensor], list[Tensor]]

def _vmap(
    function: Callable[[list[Tensor]], list[_Mapped]],
    arguments: list[_Mapped],
    randomness: str,
    chunk_size: int | None,
    /,
) -> list[Tensor]: ...
def _all_examples(tensor: Tensor, /) -> Tensor | None: ...
def _without_checkpoints(call: Callable[[], Any], /) -> Any: ...
def _checked_argnums(caller: str, argnums: Sequence[int], count: int, /) -> list[int]: ...
def _gradients(function: _Flat, primals: list[Tensor], /) -> _TwoLists: ...
def _jvp(function: _Flat, primals: list[Tensor], tangents: list[Tensor], /) -> _TwoLists: ...
def _jacrev(
    function: Callable[[list[Tensor]], _TwoLists], primals: list[Tensor], chunk_size: int | None, /
) -> _TwoLists: ...
def _jacfwd(
    function: Callable[[list[Tensor]], _TwoLists],
    primals: list[Tensor],
    chunk_size: int | None,
    randomness: str,
    /,
) -> _TwoLists: ...

class _Pullback:
    def __init__(self, function: _Flat, primals: list[Tensor], /) -> None: ...
    def results(self) -> list[Tensor]: ...
    def call(
        self, cotangents: list[Tensor], retain_graph: bool, create_graph: bool | None, /
    ) -> list[Tensor]: ...

def _batch_size_of(inputs: Sequence[tuple[str, Tensor]], /) -> int: ...
def _call_for_per_sample_grads(
    call: Callable[[], Any],
    parameters: Sequence[tuple[str, Tensor]],
    batch_size: int,
    loss_reduction: str,
    /,
) -> Any: ...
def _with_per_sample_rule(
    name: str,
    inputs: Sequence[Tensor | None],
    parameters: Sequence[Tensor],
    forward: Callable[[], Tensor],
    rule: Callable[[list[Tensor | None], Tensor], list[Tensor]],
    /,
) -> Tensor: ...
