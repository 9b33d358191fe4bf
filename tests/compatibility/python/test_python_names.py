"""The package keeps every name and call in names.txt, and shows nothing that is not there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import records
import signatures
import surface

import tenon

RECORD = Path(__file__).with_name("names.txt")


def check(record=RECORD):
    kept = surface.still_kept(records.read(record), surface.lines(inherited=True))
    records.check(record, surface.lines() | kept)


def test_the_surface_is_the_recorded_one():
    check()


def test_the_surface_does_not_depend_on_the_backend_or_on_hashing():
    program = "import surface; print(*surface.lines(), sep='\\n')"
    variables = os.environ | {"TENON_BACKEND": "absent", "PYTHONHASHSEED": "1"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", program],
        cwd=RECORD.parent,
        env=variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert set(done.stdout.splitlines()) == surface.lines()


def strays():
    """What a public module shows of Tenon's own, although no public module exports it."""
    exported = set(map(id, surface.public_objects().values()))
    for module in surface.public_modules():
        for name, value in vars(module).items():
            home = getattr(value, "__module__", None) or getattr(value, "__name__", "")
            is_ours = home.partition(".")[0] == "tenon"
            if surface.is_public(name) and is_ours and id(value) not in exported:
                yield f"{module.__name__}.{name}"


def test_no_helper_shows_in_a_public_module(monkeypatch):
    assert list(strays()) == []
    monkeypatch.setattr(tenon.linalg, "outline", tenon._trees.outline, raising=False)
    assert list(strays()) == ["tenon.linalg.outline"]


class OnlyRuntimeError(RuntimeError):
    __module__ = "tenon"


@pytest.mark.parametrize(
    ("owner", "name", "value", "lost"),
    [
        (tenon.nn, "ReLU", None, "tenon.nn.ReLU(inplace=False)"),
        (
            tenon.Tensor,
            "numpy",
            lambda self, *, force=True: None,
            "tenon.Tensor.numpy(*, force=False)",
        ),
        (tenon.Tensor, "real", property(id), "tenon.Tensor.real can be set"),
        (tenon, "DTypeError", OnlyRuntimeError, "tenon.DTypeError is a TypeError"),
    ],
)
def test_a_break_fails_and_cannot_be_recorded(monkeypatch, tmp_path, owner, name, value, lost):
    record = tmp_path / RECORD.name
    record.write_text(RECORD.read_text())
    monkeypatch.setenv("RECORD_ADDITIONS", "1")
    if value is None:
        monkeypatch.delattr(owner, name)
    else:
        monkeypatch.setattr(owner, name, value)
    with pytest.raises(AssertionError, match="gone or changed") as caught:
        check(record)
    assert f"  - {lost}" in str(caught.value).splitlines()
    assert record.read_text() == RECORD.read_text()


def test_additions_fail_until_they_are_recorded(monkeypatch, tmp_path):
    record = tmp_path / RECORD.name
    record.write_text(RECORD.read_text())
    monkeypatch.delenv("RECORD_ADDITIONS", raising=False)
    monkeypatch.setattr(tenon.nn, "novel", lambda input: None, raising=False)
    monkeypatch.setattr(tenon, "is_tensor", lambda obj, strict=False: None)
    with pytest.raises(AssertionError, match=records.COMMAND):
        check(record)
    monkeypatch.setenv("RECORD_ADDITIONS", "1")
    check(record)
    added = "tenon.is_tensor(obj, strict=False)\ntenon.nn.novel(input)\n"
    assert record.read_text() == RECORD.read_text() + added


@pytest.mark.parametrize(
    ("old", "new", "is_compatible"),
    [
        ("(a, b=1)", "(a, b=1.0, c=2, *more, d=3, **others)", True),
        ("(a, b)", "(a, b=1)", True),
        ("(a, /)", "(renamed)", True),
        ("(a, *, b=1, c=2)", "(a, c=2, *, b=1)", True),
        ("(*args, **kwargs)", "(*given, option=1, **named)", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, c=1)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, c=2, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b)", "(b, a)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(a, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(*, a=1)", "(a=1, /)", False),
        ("(*, a=1)", "(**others)", False),
        ("(a, *more)", "(a, b=1, *more)", False),
        ("(a, *more)", "(a)", False),
        ("(a, **others)", "(a)", False),
    ],
)
def test_which_changes_of_a_signature_keep_its_calls(old, new, is_compatible):
    found = signatures.takes_all_calls_of(signatures.parsed(new), signatures.parsed(old))
    assert found == is_compatible
