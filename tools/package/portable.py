"""Frees binaries of the environment that built them.

A process has one libstdc++: the first that is loaded, which in a Python or in a vendor's program
is not ours to choose. So none is shipped. The binaries are made to ask no more of it than GCC 11's
has, and get the few later symbols from newer_symbols.cpp. Every other library of the environment is
shipped, under a name that no other package's copy has.
"""

import hashlib
import os
import platform
import shutil
import sys
from pathlib import Path

from elf import Elf, is_elf
from project import PackagingError, output_of

ENVIRONMENT = Path(sys.prefix)
STRIP = ENVIRONMENT / f"bin/{platform.machine()}-conda-linux-gnu-strip"
# The last two are those of the user's PyTorch, which is loaded before the bridge.
LEFT_TO_THE_SYSTEM = ("libstdc++.so.6", "libgcc_s.so.1", "libc10.so", "libtorch_cpu.so")
# The newest symbol versions that manylinux_2_34 promises.
NEWEST = {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
OLDEST_GLIBC = (2, 34)


def split_version(version: str) -> tuple[str, tuple[int, ...]]:
    family, _, number = version.rpartition("_")
    return family, tuple(int(part) for part in number.split(".") if part.isdigit())


def is_too_new(version: str) -> bool:
    family, number = split_version(version)
    return family in NEWEST and number > NEWEST[family]


def binaries_in(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.is_file() and not file.is_symlink())
    return sorted(filter(is_elf, files))


def platform_tag(root: Path) -> str:
    versions = {split_version(v) for file in binaries_in(root) for v in Elf(file).needed_versions()}
    major, minor, *_ = max(OLDEST_GLIBC, *(n for family, n in versions if family == "GLIBC"))
    return f"manylinux_{major}_{minor}_{platform.machine()}"


def library_to_ship(name: str) -> Path | None:
    """None for what stays the machine's, as libc and drivers do."""
    if name in LEFT_TO_THE_SYSTEM or not (ENVIRONMENT / "lib" / name).exists():
        return None
    # Once PyTorch is installed, libgomp.so.1 leads to LLVM's runtime, which ends a process that
    # has a second copy of it. The library that was linked is the one that bears the name.
    for file in sorted((ENVIRONMENT / "lib").glob(f"{name}*")):
        if is_elf(file) and Elf(file).soname() == name:
            return file.resolve()
    raise PackagingError(f"no file in {ENVIRONMENT}/lib has the soname {name}")


class Libraries:
    """The folder of libraries that a tree's binaries are made to use."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.folder = folder
        self.newer_symbols = build / "tools/package/libnewer_symbols.so"
        # The environment's files that were copied, and their names here.
        self.shipped: dict[Path, str] = {}

    def for_copy_in(self, folder: Path) -> "Libraries":
        copy = Libraries(folder, self.newer_symbols.parents[2])
        copy.shipped = dict(self.shipped)
        return copy

    def adopt(self, binary: Path) -> None:
        """Ships what the binary needs, and changes it to use that."""
        output_of(STRIP, "--strip-unneeded", binary)
        elf = Elf(binary)
        edits = []
        for name in elf.needed_libraries():
            if library := library_to_ship(name):
                edits += ["--replace-needed", name, self._ship(library)]
        newer = elf.drop_versions(is_too_new)
        if missing := sorted(newer.keys() - Elf(self.newer_symbols).defined_symbols()):
            raise PackagingError(
                f"{binary.name} would not load with GCC 11's libraries, as it needs "
                f"{', '.join(f'{name}@{newer[name]}' for name in missing)}. "
                "Do without, or add to tools/package/newer_symbols.cpp."
            )
        # patchelf has made wrong files when given several kinds of edit at once.
        if edits:
            output_of("patchelf", *edits, binary)
        if newer:
            output_of("patchelf", "--add-needed", self._ship(self.newer_symbols), binary)
        # Unlike RUNPATH, RPATH lets the program's own path count too. So under conda's Python this
        # loads conda's libstdc++, which that environment's other packages need.
        to_folder = Path("$ORIGIN", os.path.relpath(self.folder, binary.parent))
        output_of("patchelf", "--force-rpath", "--set-rpath", to_folder, binary)

    def _ship(self, library: Path) -> str:
        if library not in self.shipped:
            with library.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()[:8]
            name = library.name.replace(".so", f"-tenon-{digest}.so", 1)
            self.shipped[library] = name
            shutil.copyfile(library, self.folder / name)
            self.adopt(self.folder / name)
            output_of("patchelf", "--set-soname", name, self.folder / name)
        return self.shipped[library]
