"""The transforms that differentiate, over structures of arguments and results."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _C, Tensor, _trees
from tenon._errors import DTypeError
from tenon._vmap import check_options

type Argnums = int | tuple[int, ...]


def _tensors(caller: str, tree: object, name: str, floats: bool = False) -> list[Tensor]:
    found = []
    for path, leaf in _trees.named_leaves(tree, name):
        if not isinstance(leaf, Tensor):
            raise DTypeError(f"{caller}: {path} is {type(leaf).__name__}; expected a Tensor")
        if floats and not (leaf.is_floating_point() or leaf.is_complex()):
            raise DTypeError(
                f"{caller}: {path} is {leaf.dtype}; only floating-point tensors have derivatives"
            )
        found.append(leaf)
    return found


class _Flat:
    """A call of `func`, as a function of the tensors in the arguments that `argnums` names."""

    def __init__(
        self,
        caller: str,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Argnums | None,
        has_aux: bool,
    ) -> None:
        self._caller, self._has_aux = caller, has_aux
        self._func, self._args, self._kwargs = func, args, kwargs
        self._is_single = isinstance(argnums, int)
        self._chosen: Sequence[int] = range(len(args))
        if argnums is not None:
            numbers = argnums if isinstance(argnums, tuple) else (argnums,)
            if not all(type(number) is int for number in numbers):
                raise DTypeError(
                    f"{caller}: argnums is {argnums!r}; expected an int or a tuple of them"
                )
            self._chosen = _C._checked_argnums(caller, numbers, len(args))
        self.primals = [
            x for i in self._chosen for x in _tensors(caller, args[i], f"args[{i}]", True)
        ]
        self.result: Any = None
        self._aux: Any = None
        self.count = 0

    def by_primal(self, values: Sequence[Any]) -> Any:
        """One value for each primal, in the structure of `argnums` and the arguments."""
        trees = _trees.rebuilt(tuple(self._args[i] for i in self._chosen), values)
        return trees[0] if self._is_single else trees

    def apart(self, primals: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """The tensors of the result, and those of aux."""
        args = list(self._args)
        source = iter(primals)
        for i in self._chosen:
            args[i] = _trees.rebuilt(args[i], source)
        self.result = self._func(*args, **self._kwargs)
        if self._has_aux:
            if not isinstance(self.result, tuple) or len(self.result) != 2:
                raise DTypeError(
                    f"{self._caller}: with has_aux, the function must return (result, aux), "
                    f"not {_trees.outline(self.result)}"
                )
            self.result, self._aux = self.result
        if self._caller == "grad" and not isinstance(self.result, Tensor):
            raise DTypeError(
                f"grad: the function returns {type(self.result).__name__}; expected a Tensor of "
                "no dimensions. To return more beside it, set has_aux."
            )
        results = _tensors(
            self._caller, self.result, "result", self._caller not in ("jvp", "jacfwd")
        )
        if not results:
            raise DTypeError(f"{self._caller}: the function returns no tensor")
        self.count = len(results)
        return results, [x for x in _trees.leaves(self._aux) if isinstance(x, Tensor)]

    def __call__(self, primals: list[Tensor]) -> list[Tensor]:
        results, aux = self.apart(primals)
        return results + aux

    def like_result(self, values: Sequence[Any]) -> Any:
        return _trees.rebuilt(self.result, values)

    def with_aux(self, aux: Sequence[Tensor], *parts: Any) -> Any:
        """`parts` and then aux, if there is one. A single part stands alone."""
        if self._has_aux:
            source = iter(aux)
            leaves = [
                next(source) if isinstance(x, Tensor) else x for x in _trees.leaves(self._aux)
            ]
            parts = (*parts, _trees.rebuilt(self._aux, leaves))
        return parts[0] if len(parts) == 1 else parts

    def jacobians(self, blocks: Sequence[Tensor], aux: Sequence[Tensor]) -> Any:
        width = len(self.primals)
        rows = [self.by_primal(blocks[i * width : (i + 1) * width]) for i in range(self.count)]
        return self.with_aux(aux, self.like_result(rows))


def _matching(
    caller: str, vectors: object, name: str, tree: object, tree_name: str
) -> list[Tensor]:
    _tensors(caller, vectors, name)
    found = _trees.spread(vectors, tree, exactly=True)
    if found is None:
        raise DTypeError(
            f"{caller}: the structure of the {name} is {_trees.outline(vectors)}, and that of the "
            f"{tree_name} {_trees.outline(tree)}"
        )
    return found


def grad_and_value(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As grad, but gives (gradient, what `func` returns)."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat("grad", func, args, kwargs, argnums, has_aux)
        gradients, results = _C._gradients(flat, flat.primals)
        return flat.by_primal(gradients), flat.with_aux(results[1:], results[0])

    return differentiated


def grad(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function whose result has no dimensions, by the arguments `argnums`.

    With `has_aux`, `func` returns (result, aux), and the new function (gradient, aux).
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """func(*primals), and the function from its cotangents to a tuple of the primals' cotangents.

    With `has_aux`, `func` returns (result, aux), and aux comes third.
    """
    flat = _Flat("vjp", func, primals, {}, None, has_aux)
    pullback = _C._Pullback(flat, flat.primals)
    results = pullback.results()

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        vectors = _matching("vjp", cotangents, "cotangents", flat.result, "result")
        return flat.by_primal(pullback.call(vectors, retain_graph, create_graph))

    return flat.with_aux(results[flat.count :], flat.like_result(results), pull_back)


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> Any:
    """func(*primals), and how that changes along `tangents`, in forward mode.

    With `has_aux`, `func` returns (result, aux), and aux comes third.
    """
    if not isinstance(primals, tuple) or not primals:
        raise DTypeError("jvp: primals must be a tuple with an entry for each argument, as in (x,)")
    flat = _Flat("jvp", func, primals, {}, None, has_aux)
    vectors = _matching("jvp", tangents, "tangents", primals, "primals")
    results, changes = _C._jvp(flat, flat.primals, vectors)
    return flat.with_aux(
        results[flat.count :], flat.like_result(results), flat.like_result(changes)
    )


def jacrev(
    func: Callable[..., Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """The Jacobian of each result by each of the arguments `argnums`, `chunk_size` rows at a time.

    Its shape is the result's and then the argument's. `has_aux` is as in grad.
    """
    check_options("jacrev", "error", chunk_size)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat("jacrev", func, args, kwargs, argnums, has_aux)
        return flat.jacobians(*_C._jacrev(flat.apart, flat.primals, chunk_size))

    return differentiated


def jacfwd(
    func: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """As jacrev, by columns in forward mode: faster where the results are the larger side."""
    check_options("jacfwd", randomness, chunk_size)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat("jacfwd", func, args, kwargs, argnums, has_aux)
        return flat.jacobians(*_C._jacfwd(flat.apart, flat.primals, chunk_size, randomness))

    return differentiated


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The second derivatives: jacfwd of jacrev."""
    return jacfwd(jacrev(func, argnums), argnums)
