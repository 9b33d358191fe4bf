"""CMakeLists.txt sets the variables that these tests read."""

import os
import subprocess

import pytest
from public_api import Headers


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation of the build."""
    folder = tmp_path_factory.mktemp("prefix")
    command = [os.environ["CMAKE"], "--install", os.environ["BINARY_DIR"], "--prefix", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture(scope="session")
def clang():
    if os.environ["CLANGXX"].endswith("NOTFOUND"):
        pytest.skip("no clang++")
    return os.environ["CLANGXX"]


@pytest.fixture(scope="session")
def header_names(prefix):
    """Those of the C++ API. The SDK's have a record of their own."""
    names = (file.relative_to(prefix / "include") for file in prefix.glob("include/tenon/**/*.hpp"))
    return sorted(str(name) for name in names if name.parts[1] != "sdk")


@pytest.fixture(scope="session")
def headers(clang, prefix, header_names):
    source = "".join(f"#include <{name}>\n" for name in header_names)
    return Headers(clang, source, [prefix / "include"])
