"""A code object's instructions, with the depth of the stack before each."""

import dis
import types
import weakref
from typing import Any, NamedTuple

from tenon.compiler._kinds import Refusal

_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_NEVER_GO_ON = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RERAISE", "RAISE_VARARGS"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)


class Instruction(NamedTuple):
    name: str
    arg: int
    value: Any
    text: str
    depth: int
    # On the stack's depth, if it does not jump.
    effect: int
    # For the start of an exception handler: how much of the stack is kept.
    kept: int | None


_decoded: dict[int, dict[int, Instruction]] = {}


def _decode(code: types.CodeType) -> dict[int, Instruction]:
    if set(code.co_varnames) & set(code.co_freevars):
        raise Refusal(f"{code.co_qualname} has two variables of one name")
    bytecode: Any = dis.Bytecode(code)
    listing = list(bytecode)
    index_at = {instruction.offset: index for index, instruction in enumerate(listing)}
    kept = {entry.target: entry.depth for entry in bytecode.exception_entries}
    pending = [(index_at[e.target], e.depth + 1 + e.lasti) for e in bytecode.exception_entries]
    pending.append((next(i for i, x in enumerate(listing) if x.opname == "RESUME"), 0))
    found: dict[int, Instruction] = {}
    while pending:
        index, depth = pending.pop()
        if index >= len(listing) or (this := listing[index]).offset in found:
            continue
        effect = dis.stack_effect(this.opcode, this.arg, jump=False)
        value = code.co_consts[this.arg] if this.opcode in dis.hasconst else this.argval
        found[this.offset] = Instruction(
            this.opname, this.arg or 0, value, this.argrepr, depth, effect, kept.get(this.offset)
        )
        if this.opname not in _NEVER_GO_ON:
            pending.append((index + 1, depth + effect))
        if this.opcode in _JUMPS:
            jumped = dis.stack_effect(this.opcode, this.arg, jump=True)
            pending.append((index_at[this.argval], depth + jumped))
    return found


def instructions(code: types.CodeType) -> dict[int, Instruction]:
    """By offset."""
    key = id(code)
    if key not in _decoded:
        _decoded[key] = _decode(code)
        weakref.finalize(code, _decoded.pop, key, None)
    return _decoded[key]
