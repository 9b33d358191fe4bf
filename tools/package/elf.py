"""Reads a 64-bit ELF file's dynamic linking, and makes the one edit to it that patchelf cannot."""

import itertools
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from project import PackagingError

SHT_DYNAMIC, SHT_DYNSYM, SHT_VERNEED, SHT_VERSYM = 6, 11, 0x6FFFFFFE, 0x6FFFFFFF
DT_NEEDED, DT_SONAME = 1, 14
UNVERSIONED = 1


class Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int
    info: int


class NeededVersion(NamedTuple):
    name: str  # such as GLIBCXX_3.4.31
    number: int  # by which the symbols refer to it
    offset: int  # of its Elf64_Vernaux


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = bytearray(path.read_bytes())
        table, entry_size, count = struct.unpack_from("<Q10xHH", self.data, 0x28)
        self.sections = [
            Section(*struct.unpack_from("<4xI16xQQII", self.data, table + i * entry_size))
            for i in range(count)
        ]

    def needed_libraries(self) -> list[str]:
        return self._dynamic_names(DT_NEEDED)

    def soname(self) -> str | None:
        return next(iter(self._dynamic_names(DT_SONAME)), None)

    def needed_versions(self) -> set[str]:
        return {version.name for _, versions in self._needs() for version in versions}

    def defined_symbols(self) -> set[str]:
        return {name for name, is_defined in self._symbols() if is_defined}

    def drop_versions(self, unwanted: Callable[[str], bool]) -> dict[str, str]:
        """Has the file ask for none of these versions, and take their symbols from any library.

        Returns those symbols, each with the version that it had.
        """
        dropped: dict[int, str] = {}
        for need, versions in list(self._needs()):
            kept = [version for version in versions if not unwanted(version.name)]
            dropped |= {version.number: version.name for version in versions if version not in kept}
            if not kept:
                raise PackagingError(
                    f"{self.path} needs nothing of a library but {versions[0].name}"
                )
            struct.pack_into("<H", self.data, need + 2, len(kept))
            struct.pack_into("<I", self.data, need + 8, kept[0].offset - need)
            # The last links to itself, which is how the chain ends.
            for version, following in itertools.pairwise([*kept, kept[-1]]):
                step = following.offset - version.offset
                struct.pack_into("<I", self.data, version.offset + 12, step)
        if not dropped:
            return {}
        symbols = {}
        numbers = self._section(SHT_VERSYM).offset
        for i, (name, _) in enumerate(self._symbols()):
            (number,) = struct.unpack_from("<H", self.data, numbers + 2 * i)
            if number in dropped:
                symbols[name] = dropped[number]
                struct.pack_into("<H", self.data, numbers + 2 * i, UNVERSIONED)
        self.path.write_bytes(self.data)
        return symbols

    def _section(self, kind: int) -> Section:
        """An empty one, if there is none."""
        return next((s for s in self.sections if s.type == kind), Section(kind, 0, 0, 0, 0))

    def _entries(self, section: Section, layout: str) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(layout, self.data[section.offset : section.offset + section.size])

    def _name(self, section: Section, offset: int) -> str:
        start = self.sections[section.link].offset + offset
        return self.data[start : self.data.index(0, start)].decode()

    def _dynamic_names(self, wanted: int) -> list[str]:
        section = self._section(SHT_DYNAMIC)
        entries = self._entries(section, "<qQ")
        return [self._name(section, value) for tag, value in entries if tag == wanted]

    def _symbols(self) -> Iterator[tuple[str, bool]]:
        section = self._section(SHT_DYNSYM)
        for name, home in self._entries(section, "<I2xH16x"):
            yield self._name(section, name), home != 0

    def _needs(self) -> Iterator[tuple[int, list[NeededVersion]]]:
        """The offset of each library's Elf64_Verneed, with the versions needed of it."""
        section = self._section(SHT_VERNEED)
        need = section.offset
        for _ in range(section.info):
            count, first, to_next_need = struct.unpack_from("<2xH4xII", self.data, need)
            versions, offset = [], need + first
            for _ in range(count):
                number, name, step = struct.unpack_from("<6xHII", self.data, offset)
                versions.append(NeededVersion(self._name(section, name), number, offset))
                offset += step
            yield need, versions
            need += to_next_need
