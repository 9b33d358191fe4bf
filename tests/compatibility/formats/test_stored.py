"""The stored files stay as they were written, and the comparisons of the other tests can fail."""

import hashlib
from pathlib import Path

import records
from stored import differences, fields_of

HERE = Path(__file__).parent


def test_no_stored_file_has_changed():
    sums = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(HERE)}"
        for path in HERE.glob("[0-9]*/*")
    ]
    records.check(HERE / "checksums.txt", sums)


def test_a_lost_or_changed_field_is_a_difference_and_an_added_one_is_not():
    old = {"a": [{"b": 1, "text": "x"}], "c": None}
    assert not [*differences(old, {"a": [{"b": 1, "text": "y", "new": 2}], "c": None}, ["text"])]
    assert [*differences(old, {"a": [{"b": 2}]}, ["text"])] == [
        ".a[0].b was 1, and is 2",
        ".a[0].text is gone",
        ".c is gone",
    ]
    assert [*differences([1, 2], [1])] == [" was [1, 2], and is [1]"]


def test_a_field_has_its_path_and_type():
    assert fields_of({"a": [{"b": 1}, {"b": 0.5}, {"b": "x"}], "c": True}) == {
        ".a: list",
        ".a[].b: number",
        ".a[].b: str",
        ".c: bool",
    }
