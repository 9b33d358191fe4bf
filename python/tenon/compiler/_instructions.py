"""What each instruction of CPython 3.12 to 3.14 reads, and what it does to the stack of shadows.

A handler runs before its instruction does. One that has no handler is refused.
"""

import importlib.util
import operator
import sys
import types
from collections import deque
from collections.abc import Callable
from typing import Any

from tenon.compiler._bytecode import Instruction
from tenon.compiler._calls import Arguments
from tenon.compiler._frames import Frame
from tenon.compiler._kinds import ABSENT, Kind, has_python_method, is_a
from tenon.compiler._natives import folded
from tenon.compiler._shadows import (
    METHOD,
    NULL,
    RETURNED,
    UNKNOWN,
    AnyOf,
    Holder,
    any_of,
    holding,
    is_known,
    options,
)

type Handler = Callable[[Frame, Instruction], object]

HANDLERS: dict[str, Handler] = {}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "//": operator.floordiv,
    "%": operator.mod,
    "*": lambda a, b: int.__mul__(a, b),
}


def _handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@_handles(
    """NOP RESUME EXTENDED_ARG NOT_TAKEN JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT
    POP_TOP POP_ITER POP_EXCEPT END_FOR RETURN_VALUE RETURN_CONST RERAISE MAKE_CELL STORE_FAST
    STORE_FAST_STORE_FAST DELETE_FAST POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE LOAD_CLOSURE
    LOAD_FAST_AND_CLEAR LOAD_ASSERTION_ERROR PUSH_EXC_INFO WITH_EXCEPT_START MATCH_MAPPING
    MATCH_SEQUENCE LOAD_COMMON_CONSTANT"""
)
def _read_nothing(f: Frame, i: Instruction) -> None:
    f.take(max(-i.effect, 0))
    f.stack += [UNKNOWN] * max(i.effect, 0)


@_handles("MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE YIELD_VALUE END_SEND")
def _give_unknown(f: Frame, i: Instruction) -> None:
    """What goes in here is seen again as it comes out: in a frame, or as it is yielded."""
    f.take(1 - i.effect)
    f.stack.append(UNKNOWN)


@_handles("UNARY_NEGATIVE UNARY_INVERT COMPARE_OP CALL_INTRINSIC_2")
def _read_all(f: Frame, i: Instruction) -> None:
    operands = f.take(1 - i.effect)
    f.contents.escape(*operands)
    f.stack.append(folded(operator.neg, *operands) if i.name == "UNARY_NEGATIVE" else UNKNOWN)


@_handles("RAISE_VARARGS CHECK_EXC_MATCH CLEANUP_THROW")
def _raise(f: Frame, i: Instruction) -> None:
    f.contents.escape(*f.stack[-max(-i.effect, 1) :])
    _read_nothing(f, i)


# Variables


@_handles("LOAD_CONST LOAD_SMALL_INT")
def _load_const(f: Frame, i: Instruction) -> None:
    if type(i.value) is types.CodeType:
        f.contents.own_code.add(id(i.value))
    f.stack.append(i.value)


@_handles("LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF")
def _load_variable(f: Frame, i: Instruction) -> None:
    f.stack.append(f.variable(i.value))


@_handles("LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW")
def _load_two(f: Frame, i: Instruction) -> None:
    f.stack += map(f.variable, i.value)


@_handles("STORE_FAST_LOAD_FAST")
def _store_and_load(f: Frame, i: Instruction) -> None:
    if i.value[0] != i.value[1]:
        f.stack[-1] = f.variable(i.value[1])


@_handles("STORE_DEREF DELETE_DEREF")
def _store_cell(f: Frame, i: Instruction) -> None:
    if (cell := f.cells.get(i.value)) is not None:
        f.contents.guards.before_write(cell)
    f.contents.overwrite(f.variable(i.value) if i.value in f.code.co_freevars else None)
    _read_nothing(f, i)


@_handles("LOAD_GLOBAL")
def _load_global(f: Frame, i: Instruction) -> None:
    pushed = [f.global_variable(i.value), NULL][: i.effect]
    f.stack += pushed if sys.version_info >= (3, 13) else reversed(pushed)


@_handles("STORE_GLOBAL DELETE_GLOBAL")
def _store_global(f: Frame, i: Instruction) -> None:
    f.contents.store(f.globals(), i.value, *f.take(-i.effect))


@_handles("IMPORT_NAME")
def _import(f: Frame, i: Instruction) -> None:
    level, names = f.take(2)
    name = importlib.util.resolve_name("." * level + i.value, f.globals().get("__package__"))
    f.push_later(lambda: sys.modules.get(name if names else name.partition(".")[0], UNKNOWN))


@_handles("IMPORT_FROM")
def _import_from(f: Frame, i: Instruction) -> None:
    f.push(f.attributes.read(f.stack[-1], i.value))


@_handles("COPY")
def _copy(f: Frame, i: Instruction) -> None:
    f.stack.append(f.stack[-i.arg])


@_handles("SWAP")
def _swap(f: Frame, i: Instruction) -> None:
    f.stack[-1], f.stack[-i.arg] = f.stack[-i.arg], f.stack[-1]


# Attributes


@_handles("LOAD_ATTR")
def _load_attribute(f: Frame, i: Instruction) -> None:
    owner = f.stack.pop()
    # The call will show the very container.
    is_deferred = i.effect and type(owner) is Holder
    f.push(UNKNOWN if is_deferred else f.attributes.read(owner, i.value))
    f.stack += [METHOD] * i.effect


@_handles("LOAD_SUPER_ATTR")
def _load_from_super(f: Frame, i: Instruction) -> None:
    _, cls, value = f.take(3)
    f.push(f.attributes.from_super(cls, value, i.value))
    f.stack += [METHOD] * (i.arg & 1)


@_handles("STORE_ATTR DELETE_ATTR")
def _store_attribute(f: Frame, i: Instruction) -> None:
    *new, owner = f.take(-i.effect)
    f.attributes.write(owner, i.value, *new)


@_handles("BEFORE_WITH LOAD_SPECIAL")
def _enter(f: Frame, i: Instruction) -> None:
    manager = f.stack.pop()
    if is_known(manager) and has_python_method(manager, "__enter__"):
        for name in ("__enter__", "__exit__"):
            f.attributes.of_class(type(manager), name)
    else:
        f.contents.escape(manager)
    f.stack.append(UNKNOWN)
    f.push(METHOD if i.name == "LOAD_SPECIAL" else RETURNED)


# Containers


@_handles("BINARY_OP BINARY_SUBSCR")
def _binary(f: Frame, i: Instruction) -> None:
    left, right = f.take(2)
    if i.name == "BINARY_SUBSCR" or i.text == "[]":
        f.push(f.contents.subscript(left, right))
        return
    if i.text.endswith("=") and is_a(left, (list, dict, set, deque)):
        f.contents.guards.before_write(left)
    f.contents.escape(left, right)
    fold = _OPERATORS.get(i.text.removesuffix("="))
    f.stack.append(UNKNOWN if fold is None else folded(fold, left, right))


def _slice_of(f: Frame, parts: list[Any]) -> Any:
    f.contents.escape(*parts)
    return slice(*parts) if all(map(is_known, parts)) else UNKNOWN


@_handles("BUILD_SLICE")
def _build_slice(f: Frame, i: Instruction) -> None:
    f.stack.append(_slice_of(f, f.take(i.arg)))


@_handles("BINARY_SLICE")
def _read_slice(f: Frame, i: Instruction) -> None:
    key = _slice_of(f, f.take(2))
    f.push(f.contents.subscript(f.stack.pop(), key))


@_handles("STORE_SUBSCR DELETE_SUBSCR STORE_SLICE")
def _store_entry(f: Frame, i: Instruction) -> None:
    key = _slice_of(f, f.take(2)) if i.name == "STORE_SLICE" else f.stack.pop()
    *new, owner = f.take(1 if i.name == "DELETE_SUBSCR" else 2)
    if type(key) is slice or not is_known(key):
        f.contents.escape(*new)
    for option in options(owner):
        if is_known(option) and has_python_method(option, "__setitem__" if new else "__delitem__"):
            continue
        if is_known(option) and f.contents.kind(option) is Kind.CONTAINER:
            f.contents.store(option, key, *new)
        else:
            f.contents.escape(option, key, *new)


@_handles("CONTAINS_OP")
def _contains(f: Frame, i: Instruction) -> None:
    key, owner = f.take(2)
    for option in options(owner):
        if is_known(option) and has_python_method(option, "__contains__"):
            continue
        if is_known(option) and f.contents.kind(option) is Kind.CONTAINER:
            f.contents.contains(option, key)
        else:
            f.contents.escape(option, key)
    f.stack.append(UNKNOWN)


@_handles("IS_OP")
def _identical(f: Frame, i: Instruction) -> None:
    left, right = f.take(2)
    if left is not None and right is not None:
        for option in (*options(left), *options(right)):
            f.contents.guards.compared(option)
    f.stack.append(UNKNOWN)


@_handles("TO_BOOL UNARY_NOT POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE")
def _truth(f: Frame, i: Instruction) -> None:
    f.contents.measure(f.stack.pop(), only_truth=True)
    f.stack += [UNKNOWN] * (1 + i.effect)


@_handles("GET_LEN")
def _length(f: Frame, i: Instruction) -> None:
    f.stack.append(f.contents.measure(f.stack[-1]))


@_handles("BUILD_TUPLE BUILD_LIST BUILD_SET BUILD_MAP BUILD_CONST_KEY_MAP")
def _build(f: Frame, i: Instruction) -> None:
    parts = f.take(1 - i.effect)
    if i.name in ("BUILD_SET", "BUILD_MAP"):
        f.contents.escape(*parts[:: 1 if i.name == "BUILD_SET" else 2])
    if i.name == "BUILD_CONST_KEY_MAP":
        parts += parts.pop()
    is_whole = i.name == "BUILD_TUPLE" and all(map(is_known, parts))
    f.stack.append(tuple(parts) if is_whole else holding(parts))


@_handles("LIST_APPEND SET_ADD MAP_ADD LIST_EXTEND SET_UPDATE DICT_UPDATE DICT_MERGE")
def _add(f: Frame, i: Instruction) -> None:
    added = f.take(-i.effect)
    if i.name.endswith(("_EXTEND", "_UPDATE", "_MERGE")):
        added = [UNKNOWN, f.contents.entries(added[0], with_values=i.name.startswith("DICT"))]
    if i.name.startswith(("SET", "MAP")):
        f.contents.escape(*added[: 1 if i.name == "MAP_ADD" else None])
    f.stack[-i.arg].entry.options += added


@_handles("CALL_INTRINSIC_1")
def _intrinsic(f: Frame, i: Instruction) -> None:
    if i.text != "INTRINSIC_LIST_TO_TUPLE":
        _read_all(f, i)


@_handles("GET_ITER GET_YIELD_FROM_ITER")
def _iterate(f: Frame, i: Instruction) -> None:
    source = f.stack.pop()
    if is_known(source) and has_python_method(source, "__iter__"):
        method = f.attributes.of_class(type(source), "__iter__")
        made = f.calls.call(method, Arguments([source], [], []), f.in_library)
        f.push(made, then=lambda iterator: Holder(f.contents.entries(iterator)))
    else:
        f.stack.append(Holder(f.contents.entries(source)))


@_handles("FOR_ITER")
def _next(f: Frame, i: Instruction) -> None:
    f.stack.append(f.contents.entries(f.stack[-1]))
    f.may_shrink = True


@_handles("SEND")
def _send(f: Frame, i: Instruction) -> None:
    f.contents.entries(f.stack[-2])
    f.stack[-1] = UNKNOWN


@_handles("UNPACK_SEQUENCE UNPACK_EX")
def _unpack(f: Frame, i: Instruction) -> None:
    source = f.stack.pop()
    entry = f.contents.entries(source)
    if i.name == "UNPACK_EX":
        f.stack += [AnyOf([entry, Holder(entry)])] * (1 + i.effect)
    elif type(source) in (tuple, list) and len(source) == i.arg:
        f.stack += reversed(source)
    else:
        f.stack += [entry] * i.arg


@_handles("MATCH_KEYS")
def _match_keys(f: Frame, i: Instruction) -> None:
    keys = options(f.contents.entries(f.stack[-1]))
    f.stack.append(Holder(any_of([f.contents.subscript(f.stack[-2], key) for key in keys])))


@_handles("MATCH_CLASS")
def _match_class(f: Frame, i: Instruction) -> None:
    subject, cls, names = f.take(3)
    placed = f.attributes.read(cls, "__match_args__") if i.arg else ABSENT
    if type(placed) is tuple:
        names += f.contents.keys(placed)[: i.arg]
    f.stack.append(Holder(any_of([subject, *(f.attributes.read(subject, n) for n in names)])))


# Text


@_handles("FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE BUILD_STRING")
def _format(f: Frame, i: Instruction) -> None:
    parts = f.take(1 - i.effect)
    f.contents.escape(*parts)
    if i.name == "BUILD_STRING":
        f.stack.append(folded(lambda *texts: "".join(texts), *parts))
    else:
        converts = i.name == "CONVERT_VALUE" or (i.name == "FORMAT_VALUE" and i.arg & 3)
        f.stack.append(UNKNOWN if converts else folded(format, *parts))


# Calls


@_handles("PUSH_NULL")
def _push_null(f: Frame, i: Instruction) -> None:
    f.stack.append(NULL)


@_handles("KW_NAMES")
def _name_keywords(f: Frame, i: Instruction) -> None:
    f.keyword_count = len(i.value)


@_handles("CALL CALL_KW")
def _call(f: Frame, i: Instruction) -> None:
    named = len(f.stack.pop()) if i.name == "CALL_KW" else f.keyword_count
    f.keyword_count = 0
    keywords = f.take(named)
    f.begin_call(f.take(i.arg - named + 2), keywords, [])


@_handles("CALL_FUNCTION_EX")
def _call_with_stars(f: Frame, i: Instruction) -> None:
    first, second, args, *rest = f.take(1 - i.effect)
    named = [f.contents.entries(table, with_values=True) for table in rest if table is not NULL]
    if type(args) in (tuple, list):
        f.begin_call([first, second, *f.contents.keys(args)], named, [])
    else:
        f.begin_call([first, second], named, [f.contents.entries(args)])
