"""What explain() returns."""

from typing import NamedTuple

from tenon import _C
from tenon.compiler._guards import Guard, Step


class GraphReport:
    """One graph of a compiled function. The counts are those of its forward pass."""

    __module__ = "tenon.compiler"

    def __init__(
        self, causes: tuple[str, ...], guards: tuple[Guard, ...], capture: _C._Capture
    ) -> None:
        # For each earlier graph, the guard that failed.
        self.causes = causes
        self.captured_ops, self.kernel_calls, self.fused_kernels, self.claimed_subgraphs = (
            capture.counts()
        )
        self._guards, self._capture = guards, capture

    @property
    def guarded(self) -> list[str]:
        """The paths of what it depends on in Python."""
        kept = (g for g in self._guards if g.step not in (Step.CONSTANT, Step.NAMES))
        return list(dict.fromkeys(guard.path() for guard in kept))

    def _summary(self, number: int) -> str:
        text = (
            f"graph {number}: {self.captured_ops} ops became {self.kernel_calls} kernel calls, "
            f"{self.fused_kernels} fused kernels and {self.claimed_subgraphs} claimed subgraphs"
        )
        causes = (f"not graph {i}, as {cause}" for i, cause in enumerate(self.causes, 1))
        return "; ".join([text, *causes])

    def __str__(self) -> str:
        """The graphs, forward and backward, as they run."""
        return self._capture.describe()


class Explanation(NamedTuple):
    """Each call of the function is counted once: it ran a graph, was recorded, or neither."""

    name: str
    graph_calls: int
    recorded_calls: int
    eager_calls: int
    graphs: tuple[GraphReport, ...]
    # Each reason why a call had no graph.
    fallbacks: tuple[str, ...]

    def __str__(self) -> str:
        lines = [
            f"{self.name}: {self.graph_calls} calls ran a graph, {self.recorded_calls} were "
            f"recorded, and {self.eager_calls} ran eagerly",
            *(f"fell back: {reason}" for reason in self.fallbacks),
        ]
        for number, graph in enumerate(self.graphs, 1):
            lines += [graph._summary(number), *(f"  {line}" for line in str(graph).splitlines())]
        return "\n".join(lines)


Explanation.__module__ = "tenon.compiler"
