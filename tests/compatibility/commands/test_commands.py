"""Commands, flags, variables and options are only added to, and the manual has each."""

import re
from pathlib import Path

import pytest
import records
import surface
from built import BUILD, SOURCE, attempt, faulty

HERE = Path(__file__).parent
STORED = HERE.parent / "formats/1.0"


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("empty"))
        return {
            *surface.commands(),
            *surface.bundle_flags(),
            *surface.variables(),
            *surface.plugin_options(),
            *surface.cmake_settings(),
        }


def undocumented(lines, pages):
    """Those of which no one page has the command and each word after it, but for the values."""

    def has(page, word):
        return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", page)

    def words_of(line):
        match line.split():
            case [*_, "-h" | "--help"] | ["tenon", _, "--dtype", _]:
                return []
            case ["tenon", name, *rest]:
                return [f"tenon {name}", *rest]
            case ["check", *rest]:
                return ["./dev package check", *rest]
            case ["option", name, *rest] | ["group", "option", name, *rest]:
                return [*name.split("."), *rest]
            case [_, *rest]:
                return rest

    return sorted(
        line
        for line in lines
        if not any(all(has(p, w) for w in words_of(line) if w != "VALUE") for p in pages)
    )


def test_nothing_is_gone_and_nothing_is_unrecorded(today):
    records.check(HERE / "surface.txt", today)


def test_the_manual_has_each(today):
    assert undocumented(today, [page.read_text() for page in SOURCE.glob("docs/*.md")]) == []


def test_the_table_of_variables_has_exactly_those_that_are_read():
    table = (SOURCE / "docs/commands.md").read_text().split("\n## Variables")[1].split("\n## ")[0]
    assert set(re.findall(r"TENON_\w+", table)) == surface.variable_names()


def test_exit_statuses(tmp_path):
    """Each line of the record is a status, a backend and a command. STORED is formats/1.0."""
    backends = {
        "cpu": {},
        "missing": {"TENON_BACKEND": "missing"},
        "wrong_neg": faulty("shout"),
        "no_kernels": {"TENON_BACKEND": BUILD / "test_plugins/libtenon_bare.so"},
    }
    found = []
    for line in records.read(HERE / "statuses.txt"):
        _, backend, _, *words = line.split()
        arguments = [word.replace("STORED", str(STORED)) for word in words]
        ran = attempt(*arguments, folder=tmp_path, **backends[backend])
        found.append(f"{ran.returncode} {line.partition(' ')[2]}")
    records.check(HERE / "statuses.txt", found)


def test_every_command_has_a_recorded_success_and_a_refusal(today):
    recorded = {
        (words[0], *words[2:4]) for words in map(str.split, records.read(HERE / "statuses.txt"))
    }
    for line in today:
        if re.fullmatch(r"tenon \w+", line):
            assert {("0", *line.split()), ("2", *line.split())} <= recorded


@pytest.mark.parametrize(
    "line",
    [
        "tenon replay",
        "tenon conform -j VALUE",
        "tenon conform --level smoke",
        "tenon conform --gtest_filter VALUE",
        "check --rounds VALUE",
        "variable TENON_CPU_ISA avx2",
        "option npu.factors bfloat16",
        "cmake TENON_HIP_ARCHITECTURES",
    ],
)
def test_the_loss_of_each_kind_is_noticed(today, line):
    with pytest.raises(AssertionError, match=f"- {line}"):
        records.check(HERE / "surface.txt", today - {line})


def test_a_new_variable_or_setting_is_found(tmp_path):
    files = {
        "core/a/new.cpp": 'environment("TENON_NEW"); print("TENON_OK");',
        "core/a/new_test.cpp": 'getenv("TENON_OF_A_TEST");',
        "sdk_include/plugin.h": "#define TENON_OK 0 /* unless\nTENON_NEW is set */",
        "CMakeLists.txt": 'option(TENON_A "" ON)\nset(TENON_B 1 CACHE PATH "")\nset(TENON_C 1)',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert surface.variable_names(tmp_path) == {"TENON_NEW"}
    assert sorted(surface.cmake_settings(tmp_path)) == ["cmake TENON_A", "cmake TENON_B"]


def test_a_flag_is_not_documented_by_a_longer_one_or_by_another_command():
    pages = ["`tenon bench --timeout 1`, and TENON_LOG_FILE", "`tenon ops --time 1`"]
    missing = ["tenon bench --time VALUE", "variable TENON_LOG"]
    assert undocumented([*missing, "tenon bench --timeout VALUE"], pages) == missing


def test_every_row_of_a_help_is_read_or_refused():
    rows = """
  -j,     --jobs N            Workers, as with
                              --other flags
          --missing Excludes: --describe --lang
          --lang c|cpp Needs: --describe
"""
    found = [("-j", "N"), ("--jobs", "N"), ("--missing", ""), ("--lang", "c|cpp")]
    assert list(surface.flags_in(rows)) == found
    with pytest.raises(AssertionError, match="cannot be read"):
        list(surface.flags_in("  --size WIDTH HEIGHT  Of the grid"))
