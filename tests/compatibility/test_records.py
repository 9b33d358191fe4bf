import pytest
from records import COMMAND, check

TEXT = "# Release 1.0\n\nb\na\n"


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.delenv("RECORD_ADDITIONS", raising=False)
    path = tmp_path / "names.txt"
    path.write_text(TEXT)
    return path


def test_order_and_comments_do_not_count(record):
    check(record, ["a", "b", "a"])


def test_a_new_line_fails_with_the_command_that_records_it(record):
    with pytest.raises(AssertionError, match=rf"\+ c\n.*{COMMAND}"):
        check(record, ["a", "b", "c"])
    assert record.read_text() == TEXT


@pytest.mark.parametrize("recording", ["0", "1"])
def test_a_changed_line_fails_and_is_never_recorded(record, monkeypatch, recording):
    monkeypatch.setenv("RECORD_ADDITIONS", recording)
    with pytest.raises(AssertionError, match=r"gone or changed.*\n  - b\n.*\n  \+ c"):
        check(record, ["a", "c"])
    assert record.read_text() == TEXT


@pytest.mark.parametrize("text", [TEXT, TEXT.rstrip()])
def test_recording_only_appends(record, monkeypatch, text):
    record.write_text(text)
    monkeypatch.setenv("RECORD_ADDITIONS", "1")
    check(record, ["d", "a", "c", "b"])
    assert record.read_text() == TEXT + "c\nd\n"


def test_a_record_that_is_gone_fails(record):
    record.unlink()
    with pytest.raises(AssertionError, match="lacks"):
        check(record, ["a"])
    with pytest.raises(AssertionError, match="nothing was found"):
        check(record, [])


@pytest.mark.parametrize("line", ["", "a\nb", " a", "#define A"])
def test_a_line_that_would_not_read_back_is_refused(record, line):
    with pytest.raises(ValueError, match="cannot be a line"):
        check(record, ["a", "b", line])
