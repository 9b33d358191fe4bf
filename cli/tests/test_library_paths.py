"""An empty entry in an RPATH makes the loader search the working directory."""

import re
from pathlib import Path

from vendor_shell import BUILD

MINIMAL = Path(__file__).parents[2] / "samples/minimal_plugin/minimal.c"
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(acme C)
find_package(Tenon REQUIRED)
add_library(driver SHARED driver.c)
set_target_properties(driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY elsewhere)
tenon_add_plugin(minimal SOURCES minimal.c user.c LIBRARIES driver)
set_property(TARGET tenon_minimal APPEND PROPERTY INSTALL_RPATH /opt/acme/lib)
install(TARGETS driver DESTINATION ${TENON_PLUGIN_INSTALL_DIR})
"""


def searched(shell, binary):
    found = re.findall(r"Library r(?:un)?path: \[(.*)\]", shell(f"readelf -d '{binary}'"))
    return [entry for path in found for entry in path.split(":")]


def is_anchored(entry):
    return entry.startswith(("/", "$ORIGIN"))


def test_nothing_that_is_built_searches_the_working_directory(shell):
    libraries = [*BUILD.glob("lib/**/*.so"), *BUILD.glob("python/tenon/*.so")]
    assert libraries
    for binary in [BUILD / "bin/tenon", *libraries]:
        assert all(map(is_anchored, searched(shell, binary))), binary


def test_nor_does_a_vendors_plugin_which_still_finds_its_driver(shell):
    (shell.folder / "CMakeLists.txt").write_text(PROJECT)
    (shell.folder / "driver.c").write_text("int drive(void) { return 0; }")
    (shell.folder / "user.c").write_text("int drive(void); int use(void) { return drive(); }")
    shell(f"cp '{MINIMAL}' .; cmake -B build; cmake --build build")
    built = "build/libtenon_minimal.so"
    assert all(map(is_anchored, searched(shell, built)))
    shell(f"TENON_BACKEND={built} tenon conform --tier runtime --list")

    shell("DESTDIR=$PWD/staged cmake --install build --prefix /usr --strip; rm -r build")
    installed = "staged/usr/lib/tenon/libtenon_minimal.so"
    assert searched(shell, installed) == ["$ORIGIN", "/opt/acme/lib"]
    shell(f"TENON_BACKEND={installed} tenon conform --tier runtime --list")
