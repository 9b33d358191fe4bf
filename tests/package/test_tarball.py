import re
import shlex

import pytest
from machine import files_in, mentions_of_the_checkout


@pytest.fixture
def user(machine, prefix):
    return machine.with_first_on_path(prefix / "bin")


def test_no_file_names_the_checkout(prefix):
    assert mentions_of_the_checkout(prefix) == []


def test_the_command_finds_its_own_plugins(user, prefix):
    assert user.run("tenon", "prefix") == f"{prefix}\n"
    listing = user.run_apart("tenon", "backends")
    for name in ("cpu", "reference", "sim", "npu"):
        assert f"{name}  {prefix}/lib/tenon/libtenon_{name}.so" in listing
        assert f"  {name}:0  " in listing


def test_cpu_computes_halves_with_the_shipped_conversions(user):
    # Without F16C, the compiler converts through libgcc.
    command = ("tenon", "conform", "--op", "add", "--dtype", "float16", "--tier", "kernel", "-j1")
    user.having(TENON_CPU_ISA="baseline").run_apart(*command)


def test_cpu_factorises_with_the_shipped_lapack(user):
    assert " 0 failed" in user.run("tenon", "conform", "--op", "qr,svd", "--level", "smoke")


def test_a_new_c_plugin_passes_and_installs_where_it_is_found(user, tmp_path):
    user.run("tenon", "new", "plain", "--lang", "c", cwd=tmp_path)
    build = tmp_path / "build"
    user.cmake(tmp_path / "plain", build)
    assert user.exports_of(build / "libtenon_plain.so") == ["tenon_plugin_init"]
    user.run("cmake", "--build", build, "--target", "test")
    user.run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    selected = user.having(
        TENON_PLUGIN_PATH=tmp_path / "installed/lib/tenon", TENON_BACKEND="plain"
    )
    assert re.search(r"plain:0 .*\(selected\)", selected.run_apart("tenon", "backends"))


def test_the_systems_compiler_builds_a_program_through_cmake(user, outside, tmp_path):
    user.cmake(outside, tmp_path, "-DMINIMAL_PLUGIN=minimal.c")
    selected = user.having(TENON_BACKEND=tmp_path / "libtenon_minimal.so")
    assert "1 + 4 + 9 = 14 on minimal:0" in selected.run_apart(tmp_path / "program")


def test_pkg_config_has_the_flags_for_a_plugin_and_a_program(machine, prefix, outside, tmp_path):
    def flags(name):
        user = machine.having(PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        return shlex.split(user.run("pkg-config", "--cflags", "--libs", name))

    plugin, program = tmp_path / "minimal.so", tmp_path / "program"
    machine.run("cc", "-shared", "-fPIC", outside / "minimal.c", "-o", plugin, *flags("tenon-sdk"))
    machine.run("c++", "-std=c++20", outside / "program.cpp", "-o", program, *flags("tenon"))
    assert "= 14 on minimal:0" in machine.having(TENON_BACKEND=plugin).run_apart(program)


def test_each_library_has_a_name_of_its_own_and_a_licence(prefix):
    owners = {"libdnnl": "onednn", "libhwy": "libhwy", "libgomp": "libgomp"}
    owners |= {"libhwy_contrib": "libhwy", "libopenblasp": "libopenblas"}
    owners |= {"libgfortran": "libgfortran5", "libquadmath": "libquadmath"}
    shipped = {file.name for file in prefix.glob("lib/*.so*")}
    shipped = {name for name in shipped if not re.match(r"libtenon(-lapack)?\.so", name)}
    assert len(shipped) >= 8
    for name in shipped:
        library = re.fullmatch(r"(\w+)(?:-r[\d.]+)?-tenon-[0-9a-f]{8}\.so[.\d]*", name)[1]
        if library != "libnewer_symbols":
            owner = owners.get(library, library.removeprefix("lib"))
            assert files_in(prefix / "share/licenses/tenon" / owner), name
    licence = prefix / "share/licenses/tenon/libgomp/COPYING3"
    assert "GNU GENERAL PUBLIC LICENSE" in licence.read_text()


def test_libquadmath_is_under_the_lgpl_and_says_where_its_source_is(prefix):
    licences = prefix / "share/licenses/tenon"
    row = r"^libquadmath\t[\d.]+\tLGPL-2\.1-or-later\t(https://\S+)$"
    source = re.search(row, (licences / "packages.txt").read_text(), re.M)[1]
    assert source in (licences / "libquadmath/SOURCE").read_text()
    assert "Version 2.1, February 1999" in (licences / "libquadmath/COPYING.LIB").read_text()


def test_the_docs_links_lead_somewhere(prefix):
    docs = prefix / "share/doc/tenon"
    assert "](../../../../include/tenon/plugin.h)" in (docs / "docs/plugins.md").read_text()
    for page in docs.rglob("*.md"):
        for path in re.findall(r"\]\(([\w./-]*[./][\w./-]*)[#)]", page.read_text()):
            assert (page.parent / path).exists(), page
