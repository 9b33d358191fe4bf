"""Writes the bundle: all that checks and times a device, for a machine with nothing installed.

It runs under the Python that the package was built for, and takes that Python along.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(sys.prefix)
STDLIB = Path(sysconfig.get_path("stdlib"))
# Parts of the standard library that nothing here imports, and that are large or need libraries.
LEFT_OUT = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "config-*", "test", "idlelib", "tkinter", "turtledemo"),
    *("ensurepip", "pydoc_data", "sqlite3", "curses", "dbm", "_ssl*", "_hashlib*", "_sqlite3*"),
    *("_curses*", "_tkinter*", "_test*", "readline*", "_codecs_*", "_uuid*", "xx*"),
)
LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec "$here/bin/python" -E -s -B "$here/share/tenon/check.py" "$@"
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def binaries_in(folder: Path) -> list[Path]:
    def is_elf(file: Path) -> bool:
        with file.open("rb") as stream:
            return stream.read(4) == b"\x7fELF"

    return [file for file in folder.rglob("*") if file.is_file() and is_elf(file)]


def copy_programs(build: Path, root: Path) -> None:
    python = root / "lib" / STDLIB.name
    shutil.copytree(STDLIB, python, ignore=LEFT_OUT)
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(build / "python/tenon", python / "site-packages/tenon", ignore=no_caches)
    shutil.copytree(build / "lib/tenon", root / "lib/tenon")
    shutil.copytree(SOURCE / "benchmarks/device", root / "share/tenon", ignore=no_caches)
    shutil.copy(build / "lib/libtenon.so", root / "lib")
    (root / "bin").mkdir()
    shutil.copy(build / "bin/tenon", root / "bin")
    shutil.copy(sys.executable, root / "bin/python")
    (root / "check").write_text(LAUNCHER)
    (root / "check").chmod(0o755)


def copy_libraries(root: Path) -> set[Path]:
    """Copies what the binaries need of the environment. Drivers and libc stay the machine's."""
    needed = {
        Path(os.path.normpath(path))
        for binary in binaries_in(root)
        for path in re.findall(r"=> (/\S+)", output_of("ldd", original_of(binary, root)))
    }
    libraries = {path for path in needed if (PREFIX / "lib" / path.name).exists()}
    for library in libraries:
        shutil.copy(library, root / "lib")
    return libraries


def original_of(binary: Path, root: Path) -> Path:
    """Python's own binaries find their libraries only from where they were installed."""
    installed = PREFIX / binary.relative_to(root)
    return installed if installed.exists() else binary


def copy_licences(files: set[Path], target: Path) -> None:
    target.mkdir(parents=True)
    shutil.copy(SOURCE / "LICENSE", target / "tenon")
    wanted = {"/".join(file.resolve().parts[-2:]) for file in files}
    for record in (PREFIX / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if wanted.intersection(package["files"]):
            texts = Path(package.get("extracted_package_dir", "")) / "info/licenses"
            if texts.is_dir():
                shutil.copytree(texts, target / package["name"])
            with (target / "packages.txt").open("a") as listing:
                print(package["name"], package["version"], package["license"], file=listing)


def make_relocatable(root: Path) -> None:
    commands = []
    for binary in binaries_in(root):
        subprocess.run(["strip", "--strip-unneeded", binary], check=True)
        if re.search(r"\(R(UN)?PATH\).*[\[:]/", output_of("readelf", "--dynamic", binary)):
            to_lib = os.path.relpath(root / "lib", binary.parent)
            commands.append(f"file(RPATH_SET FILE [[{binary}]] NEW_RPATH [[$ORIGIN/{to_lib}]])\n")
    with tempfile.NamedTemporaryFile("w", suffix=".cmake") as script:
        script.writelines(commands)
        script.flush()
        output_of("cmake", "-P", script.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("target", type=Path, help="the folder that gets the archive")
    options = parser.parse_args()
    version = output_of(options.build / "bin/tenon", "--version").split()[1]
    name = f"tenon-check-{version}-linux-{platform.machine()}"
    options.target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.target) as folder:
        root = Path(folder, name)
        copy_programs(options.build, root)
        libraries = copy_libraries(root)
        copy_licences({*libraries, Path(sys.executable)}, root / "share/licenses")
        make_relocatable(root)
        packed = Path(folder, f"{name}.tar.xz")
        with tarfile.open(packed, "w:xz", preset=1) as archive:
            archive.add(root, name)
        plugins = sorted(file.stem.removeprefix("libtenon_") for file in root.glob("lib/tenon/*"))
        bundle = packed.replace(options.target / packed.name)
    print(f"{bundle}: {bundle.stat().st_size / 1e6:.1f} MB, with {', '.join(plugins)}")


if __name__ == "__main__":
    main()
