import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from machine import BUILD, CHECKOUT, PACKAGERS, Machine


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    assert not folder.is_relative_to(CHECKOUT), "set TMPDIR to a folder outside the checkout"
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def machine(work):
    if not all(shutil.which(compiler, path="/usr/bin:/bin") for compiler in ("cc", "c++")):
        pytest.skip("the system has no C and C++ compilers")
    # For a system that lacks them.
    tools = work / "tools"
    tools.mkdir()
    (tools / "cmake").symlink_to(Path(sys.prefix, "bin/cmake"))
    (tools / "ninja").symlink_to(Path(sys.prefix, "bin/ninja"))
    (tools / "pkg-config").symlink_to(PACKAGERS / "bin/pkgconf")
    return Machine({"PATH": f"/usr/bin:/bin:{tools}", "HOME": str(work), "TMPDIR": str(work)})


@pytest.fixture(scope="session")
def dist(work):
    command = [sys.executable, "-B", CHECKOUT / "tools/package/package.py", "--level=0"]
    path = f"{sys.prefix}/bin:{PACKAGERS}/bin"
    subprocess.run(
        [*command, BUILD, work / "dist", "tarball", "wheel"],
        env=os.environ | {"PATH": path},
        check=True,
    )
    return work / "dist"


@pytest.fixture(scope="session")
def prefix(dist, work):
    """The unpacked tarball, under another name."""
    (tarball,) = dist.glob("*.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(work / "unpacked", filter="data")
    return (work / "unpacked" / tarball.name.removesuffix(".tar.gz")).rename(work / "sdk")


@pytest.fixture(scope="session")
def wheel(dist):
    (file,) = dist.glob("*.whl")
    return file


@pytest.fixture(scope="session")
def venv(wheel, machine, work):
    """A clean environment with the wheel in it, of the oldest Python that the wheel is for."""
    # Without conda's C++ runtime, this Python loads the system's, as the system's Python does.
    left_out = shutil.ignore_patterns("libstdc++*", "libgcc_s*", "libgomp*", "*.a", "test", "tcl*")
    for part in ("bin", "lib"):
        shutil.copytree(PACKAGERS / part, work / "python" / part, symlinks=True, ignore=left_out)
    machine.run(work / "python/bin/python3", "-m", "venv", work / "venv")
    machine.run(work / "venv/bin/pip", "install", "--no-index", "--no-compile", wheel)
    return work / "venv"


@pytest.fixture(scope="session")
def site(venv):
    return venv / "lib/python3.12/site-packages"


@pytest.fixture(scope="session")
def activated(machine, venv):
    return machine.with_first_on_path(venv / "bin")


@pytest.fixture(scope="session")
def outside(work):
    """A project of a plugin and a program."""
    folder = shutil.copytree(CHECKOUT / "tests/package/outside", work / "project")
    shutil.copy(CHECKOUT / "samples/minimal_plugin/minimal.c", folder)
    return folder
