"""A module's tensors by key, and loading them: all, or none."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import tenon
from tenon import Tensor
from tenon.nn.parameter import Parameter

if TYPE_CHECKING:
    from tenon.nn._module import Module


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"<missing: {self.missing_keys}, unexpected: {self.unexpected_keys}>"


def entries_of(root: "Module") -> dict[str, tuple["Module", str, Tensor]]:
    """For each key of the state dict: whose it is, under what name, and the tensor."""
    return {
        f"{path}.{name}" if path else name: (module, name, tensor)
        for path, module in root.named_modules(remove_duplicate=False)
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent
    }


def check(
    root: "Module", given: Mapping[str, Any], strict: bool, assign: bool = False
) -> IncompatibleKeys:
    if not isinstance(given, Mapping):
        raise TypeError(f"load_state_dict: needs a mapping, not {type(given).__name__}")
    own = entries_of(root)
    keys = IncompatibleKeys([k for k in own if k not in given], [k for k in given if k not in own])
    faults = [
        f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}"
        for kind, names in zip(("Missing", "Unexpected"), keys, strict=True)
        if strict and names
    ]
    for key, (_, _, tensor) in own.items():
        value = given.get(key, tensor)
        if not isinstance(value, Tensor):
            faults.append(f"{key} is a {type(value)}, and no tenon.Tensor")
        elif value.shape != tensor.shape:
            shapes = f"it is {list(value.shape)}, and the module needs {list(tensor.shape)}"
            faults.append(f"size mismatch for {key}: {shapes}")
        elif value.layout is not tensor.layout and not assign:
            layouts = f"it is {value.layout}, and the module needs {tensor.layout}"
            faults.append(f"layout mismatch for {key}: {layouts}")
    if faults:
        heading = f"load_state_dict: nothing was loaded into {type(root).__name__}."
        raise RuntimeError("\n  ".join([heading, *faults]))
    return keys


def load(
    root: "Module", given: Mapping[str, Tensor], strict: bool, assign: bool
) -> IncompatibleKeys:
    keys = check(root, given, strict, assign)
    slots = [(*slot, given[k]) for k, slot in entries_of(root).items() if k in given]
    if assign:
        replacements = {
            old: Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new
            for _, _, old, new in slots
        }
        for module, name, old, _ in slots:
            setattr(module, name, replacements[old])
    else:
        with tenon.no_grad():
            for _, _, old, new in slots:
                old.copy_(new)
    return keys
