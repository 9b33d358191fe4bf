"""Modules that hold modules or parameters."""

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, SupportsIndex, overload

from tenon import Tensor
from tenon.nn._module import Module
from tenon.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container[T](Module):
    """Its items are the members of one of Module's tables."""

    _table = "_modules"

    @property
    def _items(self) -> dict[str, T]:
        items: dict[str, T] = vars(self)[self._table]
        return items

    def _put(self, name: str, item: Any) -> None:
        plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
        wraps = plain and self._table == "_parameters"
        self._register(self._table, name, Parameter(item) if wraps else item)

    def __len__(self) -> int:
        return len(self._items)

    def extra_repr(self) -> str:
        named = self.named_parameters(recurse=False) if self._table == "_parameters" else ()
        return "\n".join(f"({name}): {item.dtype} {list(item.shape)}" for name, item in named)


class _List[T](_Container[T]):
    def _name_at(self, index: SupportsIndex) -> str:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"index {position} is out of range for {len(self)} items")
        return list(self._items)[position]

    def _renumber(self, items: Iterable[T]) -> None:
        vars(self)[self._table] = {str(i): item for i, item in enumerate(items)}

    def __iter__(self) -> Iterator[T]:
        return iter(self._items.values())

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> T | Self:
        if isinstance(index, slice):
            return type(self)()._extend(list(self)[index])
        return self._items[self._name_at(index)]

    def __setitem__(self, index: SupportsIndex, item: T) -> None:
        self._put(self._name_at(index), item)

    def __delitem__(self, index: SupportsIndex | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __iadd__(self, items: Iterable[T]) -> Self:
        return self._extend(items)

    def __add__(self, items: Iterable[T]) -> Self:
        return type(self)()._extend([*self, *items])

    def _append(self, item: T) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        number = len(self)
        while str(number) in self._items:
            number += 1
        self._put(str(number), item)
        return self

    def _extend(self, items: Iterable[T]) -> Self:
        for item in list(items):
            self._append(item)
        return self


class _ListOfModules(_List[Module]):
    def append(self, module: Module) -> Self:
        return self._append(module)

    def insert(self, index: int, module: Module) -> Self:
        *items, added = self._append(module)
        items.insert(index, added)
        self._renumber(items)
        return self

    def pop(self, key: int = -1) -> Module:
        item = self[key]
        del self[key]
        return item


class Sequential(_ListOfModules):
    """Modules that are applied in order. One dict of them gives them names."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        for number, argument in enumerate(args):
            named = len(args) == 1 and isinstance(argument, Mapping)
            modules: Any = argument if named else {str(number): argument}
            for name, module in modules.items():
                self.add_module(name, module)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    def __getitem__(self, index: SupportsIndex | slice) -> Module:
        if isinstance(index, slice):
            return Sequential(dict(list(self._items.items())[index]))
        return super().__getitem__(index)

    def extend(self, sequential: Iterable[Module]) -> Self:
        return self._extend(sequential)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ListOfModules):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self._extend(modules or ())

    def extend(self, modules: Iterable[Module]) -> Self:
        return self._extend(modules)


class ParameterList(_List[Tensor]):
    """A list whose tensors become registered parameters."""

    _table = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self._extend(() if values is None else values)

    def append(self, value: Tensor) -> Self:
        return self._append(value)

    def extend(self, values: Iterable[Tensor]) -> Self:
        return self._extend(values)


type _Entries[T] = Mapping[str, T] | Iterable[tuple[str, T]]


class _Dict[T](_Container[T]):
    def __getitem__(self, key: str) -> T:
        return self._items[key]

    def __setitem__(self, key: str, item: T) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def keys(self) -> KeysView[str]:
        return self._items.keys()

    def values(self) -> ValuesView[T]:
        return self._items.values()

    def items(self) -> ItemsView[str, T]:
        return self._items.items()

    def pop(self, key: str) -> T:
        return self._items.pop(key)

    def clear(self) -> None:
        self._items.clear()

    def _update(self, entries: _Entries[T]) -> None:
        for key, item in dict(entries).items():
            self[key] = item


class ModuleDict(_Dict[Module]):
    """A dict whose modules are registered."""

    def __init__(self, modules: _Entries[Module] | None = None) -> None:
        self._update(modules or {})

    def update(self, modules: _Entries[Module]) -> None:
        self._update(modules)


class ParameterDict(_Dict[Tensor]):
    """A dict whose tensors become registered parameters."""

    _table = "_parameters"

    def __init__(self, parameters: _Entries[Tensor] | None = None) -> None:
        self._update(parameters or {})

    def update(self, parameters: _Entries[Tensor]) -> None:
        self._update(parameters)
