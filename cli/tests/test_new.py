"""The tutorial's test builds the C++ project."""

import shlex

import pytest


def test_a_c_project_builds_without_warnings_and_passes_its_test(shell):
    # A keyword of both languages, since the name must never become an identifier.
    shell("tenon new int --lang c")
    shell("cd int; cmake -B build -DCMAKE_C_FLAGS='-std=c99 -Werror'; cmake --build build")
    assert "conformance ....." in shell("ctest --test-dir int/build --output-on-failure")
    listing = shell("TENON_BACKEND=int/build/libtenon_int.so tenon backends")
    assert "version 0.1.0" in listing
    assert "int:0  int device" in listing


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_a_project_has_no_field_left_to_fill_in_and_usual_permissions(shell, language):
    shell(f"umask 022; tenon new acme --lang {language}")
    assert [path.name for path in shell.folder.iterdir()] == ["acme"]
    files = [path for path in shell.folder.rglob("*") if path.is_file()]
    assert {".gitignore", "README.md", f"kernels.{language}"} < {path.name for path in files}
    assert not [path for path in files if "@" in path.read_text()]
    modes = {path.stat().st_mode & 0o777 for path in shell.folder.rglob("*")}
    assert modes == {0o644, 0o755}


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("", "a letter first"),
        ("Acme", "lower-case"),
        ("9lives", "a letter first"),
        ("my-chip", "lower-case letters, digits and _"),
        ("a\nb", "lower-case"),
        ("../acme", "it is a path"),
        ("a" * 65, "longer than 64"),
        ("acme_", "wheel"),
        ("sdk", "tenon-sdk"),
        ("cpu", "libtenon_cpu.so"),
    ],
)
def test_a_bad_name_is_refused_with_the_reason(shell, name, reason):
    assert reason in shell.refusal(f"tenon new {shlex.quote(name)}")
    assert not list(shell.folder.iterdir())


@pytest.mark.parametrize(
    "making", ["echo mine > acme", "mkdir acme; echo mine > acme/README.md", "ln -s nowhere acme"]
)
def test_nothing_is_overwritten(shell, making):
    before = shell(f"{making}; find . -printf '%p %s %i\\n'")
    assert "./acme exists" in shell.refusal("tenon new acme")
    assert shell("find . -printf '%p %s %i\\n'") == before


def test_a_failed_write_leaves_nothing(shell):
    message = shell.refusal("trap '' XFSZ; ulimit -f 2; tenon new acme")
    assert "cannot write ./acme: File too large" in message
    assert not list(shell.folder.iterdir())
