"""The build backend for pip. It runs `./dev package`, so that there is only one kind of wheel."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path


def refuse_what_could_not_install() -> None:
    """Otherwise the installer would say so only after the build, and not why."""
    if sys.version_info < (3, 12):  # noqa: UP036
        found = f"{sys.executable} is {platform.python_version()}"
    elif sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        found = f"{sys.executable} is another kind of Python"
    elif (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        found = f"this is {platform.system()} on {platform.machine()}"
    else:
        return
    sys.exit(f"tenon-sdk needs CPython 3.12 or later, with the GIL, on x86-64 Linux, and {found}.")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    refuse_what_could_not_install()
    # An installer isolates a build through PYTHONPATH, which would hide ./dev's own packages.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    # Where there is no conda client, ./dev starts from python3.
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"
    with tempfile.TemporaryDirectory() as folder:
        command = ["bash", "dev", "package", "wheel", "--output", folder]
        if status := subprocess.run(command, env=variables, check=False).returncode:
            sys.exit(status)
        (wheel,) = Path(folder).iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    refuse_what_could_not_install()
    from archives import write_tar_gz
    from project import DISTRIBUTION, SOURCE, core_metadata, output_of

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, DISTRIBUTION)
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in output_of("git", "-C", SOURCE, *listing).split("\0"):
            if (SOURCE / name).is_file():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, root / name)
        # The wheel's licences are also those of the libraries in it.
        metadata = core_metadata(["Dynamic: License-Expression", "Dynamic: License-File"])
        (root / "PKG-INFO").write_text(metadata, "utf-8")
        write_tar_gz(root, Path(sdist_directory, f"{DISTRIBUTION}.tar.gz"), level=9)
    return f"{DISTRIBUTION}.tar.gz"
