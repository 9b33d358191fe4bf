"""A keyword or a default is for good once it is released, so it has to be PyTorch's before that."""

import ast
import functools
import importlib
import inspect
import warnings
from pathlib import Path

import signatures
import surface
import torch

import tenon

# Any of our functions may take these.
EVERYWHERE = {"out", "generator", "memory_format"}
EVERYWHERE |= {"dtype", "device", "requires_grad", "pin_memory", "layout"}
# The parameters that PyTorch lacks, or has in another place or with another default.
ON_PURPOSE = {
    # Another spelling of the same default.
    "tenon.compile": "recompile_limit",
    "tenon.distributed.broadcast_object_list": "src",
    "tenon.distributed.gather": "dst",
    "tenon.distributed.gather_object": "dst",
    "tenon.distributed.scatter": "src",
    "tenon.distributed.rpc.remote": "timeout",
    "tenon.distributed.rpc.rpc_async": "timeout",
    "tenon.distributed.rpc.rpc_sync": "timeout",
    "tenon.nn.parallel.DistributedDataParallel.__init__": "broadcast_buffers",
    "tenon.utils.data.random_split": "generator",
    # `out` goes only by name.
    "tenon.norm": "dtype",
    # Their pages in the manual give these.
    "tenon.export.Dim.__init__": "min",
    "tenon.func.jacfwd": "chunk_size",
    "tenon.onnx.export": "external_data",
}


@functools.cache
def stubs():
    """The overloads of PyTorch's native functions and methods, by qualified name."""
    found = {}
    for file, owner in (
        ("_VariableFunctions", "_VariableFunctionsClass"),
        ("__init__", "TensorBase"),
    ):
        body = ast.parse((Path(torch.__file__).parent / "_C" / f"{file}.pyi").read_text()).body
        if owner == "TensorBase":
            body = next(node.body for node in body if getattr(node, "name", None) == owner)
        for node in body:
            if isinstance(node, ast.FunctionDef):
                found.setdefault(f"{owner}.{node.name}", []).append(node.args)
    return found


def native_keywords(function):
    if "pybind11" in function.__qualname__:
        return set()
    forms = stubs().get(function.__qualname__, [])
    names = {x.arg for form in forms for x in ast.walk(form) if isinstance(x, ast.arg)}
    packet = getattr(torch.ops.aten, function.__name__, None)
    for overload in packet.overloads() if packet else ():
        names |= {x.name for x in getattr(packet, overload)._schema.arguments}
    return {{"self": "input", "from": "from_"}.get(name, name) for name in names}


def differing(ours, theirs, is_method):
    forms = signatures.overloads_of(ours, is_method)
    if not inspect.isfunction(inspect.unwrap(theirs)):
        known = native_keywords(theirs)
        named = {
            p.name
            for x in forms
            for p in x.parameters.values()
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        return named - known - EVERYWHERE if known else set()
    model = signatures.overloads_of(theirs, is_method)[0].parameters
    if any(p.kind in signatures.VARIADIC for p in model.values()):
        return set()

    def differs(place, p):
        if p.kind in (*signatures.VARIADIC, p.POSITIONAL_ONLY):
            return False
        if p.name not in model:
            return p.name not in EVERYWHERE
        q = model[p.name]
        is_moved = p.kind in signatures.POSITIONAL and list(model).index(p.name) != place
        return is_moved or (p.empty not in (p.default, q.default) and p.default != q.default)

    return min(
        ({p.name for i, p in enumerate(x.parameters.values()) if differs(i, p)} for x in forms),
        key=len,
    )


def pairs():
    """Each function, constructor and method that both libraries have, once."""
    seen = set()
    for path, ours in surface.public_objects().items():
        module, _, name = path.replace("tenon", "torch", 1).rpartition(".")
        if not callable(ours) or module == "torch.io":
            continue
        with warnings.catch_warnings(action="ignore"):
            theirs = getattr(importlib.import_module(module), name, None)
        if theirs is None or id(ours) in seen:
            continue
        seen.add(id(ours))
        if not isinstance(ours, type):
            yield path, ours, theirs, False
            continue
        for member in ("__init__", *filter(surface.is_public, dir(ours))):
            both = [inspect.getattr_static(cls, member, None) for cls in (ours, theirs)]
            own, other = (getattr(x, "__func__", x) for x in both)
            is_ours = getattr(own, "__module__", "").startswith("tenon")
            is_promised = member != "__init__" or ours.__name__ not in surface.MADE_BY_TENON
            is_read = (
                inspect.isfunction(other)
                or getattr(other, "__objclass__", None) is torch._C.TensorBase
            )
            if (
                is_ours
                and is_promised
                and callable(own)
                and callable(other)
                and is_read
                and (id(own), id(other)) not in seen
            ):
                seen.add((id(own), id(other)))
                yield f"{path}.{member}", own, other, not isinstance(both[0], staticmethod)


def test_keywords_places_and_defaults_are_pytorchs():
    found = {path: differing(*functions) for path, *functions in pairs()}
    assert len(found) > 1000
    assert {path: " ".join(sorted(names)) for path, names in found.items() if names} == ON_PURPOSE


def test_a_difference_is_found():
    def dropout(input, training=True, p=0.5, inplace=True, rate=None): ...

    assert differing(dropout, torch.nn.functional.dropout, False) == {
        "training",
        "p",
        "inplace",
        "rate",
    }
    assert differing(tenon.vdot, torch.dot, False) == {"other"}
