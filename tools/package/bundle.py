"""Writes the bundle: all that checks and times a device, for a machine with nothing installed.

It takes along the Python that it runs under.
"""

import platform
import shutil
import sys
import sysconfig
from pathlib import Path

from archives import write_tar_xz
from licences import write_licences
from portable import Libraries, binaries_in
from project import SOURCE, VERSION
from staging import NO_CACHES, copy_sdk, stage_python_package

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


def write_bundle(build: Path, sdk: Libraries, work: Path, _level: int) -> Path:
    root = work / f"tenon-check-{VERSION}-linux-{platform.machine()}"
    libraries = copy_sdk(sdk, root)
    stdlib = root / "lib" / STDLIB.name
    shutil.copytree(STDLIB, stdlib, ignore=LEFT_OUT)
    shutil.copy(sys.executable, root / "bin/python")
    for binary in [root / "bin/python", *binaries_in(stdlib)]:
        libraries.adopt(binary)
    stage_python_package(build, stdlib / "site-packages", libraries)
    shutil.copytree(
        SOURCE / "benchmarks/python", root / "share/tenon", ignore=NO_CACHES, dirs_exist_ok=True
    )
    (root / "check").write_text(LAUNCHER)
    (root / "check").chmod(0o755)
    shipped = [*libraries.shipped, Path(sys.executable).resolve()]
    write_licences(root, shipped, root / "share/licenses/tenon")
    bundle = work / f"{root.name}.tar.xz"
    write_tar_xz(root, bundle)
    return bundle
