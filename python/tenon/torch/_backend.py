"""torch.compile(backend="tenon"): from AOTAutograd's graphs to what Tenon can capture of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from enum import IntEnum
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.fx.passes.split_module import split_module
from torch.utils._pytree import tree_leaves

import tenon
from tenon.torch._replay import Options, Replayed

_aten = torch.ops.aten


class _Stage(IntEnum):
    """PyTorch's CPU is out of a capture's sight, so its ops run ahead of that, or after it."""

    BEFORE = 0
    CAPTURED = 1
    AFTER = 2


def _devices(*nodes: Node) -> set[str]:
    values = tree_leaves([node.meta.get("val") for node in nodes])
    return {value.device.type for value in values if isinstance(value, torch.Tensor)}


def _stages(module: GraphModule) -> dict[Node, _Stage]:
    stages: dict[Node, _Stage] = {}
    is_read_after = False
    for node in module.graph.nodes:
        if node.op != "call_function":
            continue
        earlier = max((stages.get(each, _Stage.BEFORE) for each in node.all_input_nodes), default=0)
        reads, gives = _devices(*node.all_input_nodes), _devices(node)
        if node.target is _aten.copy_.default:
            # The graph's last nodes update its inputs, which the others must have read by then.
            stage = _Stage.AFTER if is_read_after or gives != {"tenon"} else _Stage.CAPTURED
        elif "tenon" in reads:
            leaves = gives - {"tenon"} or node.target is _aten._local_scalar_dense.default
            stage = _Stage.AFTER if leaves else _Stage.CAPTURED
        else:
            stage = _Stage.CAPTURED if not reads and gives == {"tenon"} else _Stage.BEFORE
        stages[node] = _Stage(max(stage, earlier))
        is_read_after |= stages[node] == _Stage.AFTER and "tenon" in reads
    return stages


def _on_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A number or an index on the CPU, as an input whose value may change from call to call."""
    has_float64 = tenon.get_default_device().supports(tenon.float64)
    narrows = tensor.dtype == torch.float64 and not has_float64
    return tensor.to(device, torch.float32 if narrows else tensor.dtype)


def _move_operands(module: GraphModule, stages: dict[Node, _Stage]) -> None:
    for node in [node for node, stage in stages.items() if stage == _Stage.CAPTURED]:
        for operand in node.all_input_nodes:
            if _devices(operand) == {"cpu"}:
                results = tree_leaves(node.meta["val"])
                device = next(each.device for each in results if isinstance(each, torch.Tensor))
                with module.graph.inserting_before(node):
                    moved = module.graph.call_function(_on_device, (operand, device))
                stages[moved] = _Stage.BEFORE
                node.replace_input_with(operand, moved)


def _compile_pass(
    name: str, options: Options, module: GraphModule, _examples: Sequence[object]
) -> Callable[[list[Any]], Any]:
    for node in module.graph.nodes:
        # The strides of a result on the device need not be those that the trace has assumed.
        if node.target in (_aten.view.default, _aten._unsafe_view.default):
            node.target = _aten.reshape.default
    stages = _stages(module)
    _move_operands(module, stages)
    module.recompile()
    function: Callable[..., Any]
    if _devices(*module.graph.nodes) == {"tenon"} and _Stage.AFTER not in stages.values():
        function = Replayed(name, module, options)
    elif _Stage.CAPTURED in stages.values():
        function = split_module(module, module, lambda node: int(stages[node]))
        captured = f"submod_{int(_Stage.CAPTURED)}"
        replayed = Replayed(name, function.get_submodule(captured), options)
        delattr(function, captured)
        setattr(function, captured, replayed)
    else:
        function = Replayed(name, module, options, refusal="it has no op on the device tenon")
    return make_boxed_func(function)


def compile_graph(
    module: GraphModule,
    examples: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    if mode is not None:
        raise ValueError(f"the backend tenon has no modes, and was given {mode!r}")
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in options or {} if name not in known]:
        raise ValueError(f"the backend tenon has no option {unknown[0]!r}. It has {known}.")
    chosen = Options(**(options or {}))
    backend = aot_autograd(
        fw_compiler=partial(_compile_pass, "forward", chosen),
        bw_compiler=partial(_compile_pass, "backward", chosen),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return backend(module, examples)
