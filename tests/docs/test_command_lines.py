"""Each `tenon`, `./dev` and script that the pages call has the command and flags that they give."""

import functools
import re
import subprocess

import pytest
from pages import PAGES, ROOT, blocks_of, spans_of
from vendor_shell import BUILD

TENON = BUILD / "bin/tenon"
DEV = ROOT / "dev"
# What says which flags ./dev takes beyond those of its own help.
PASSED_ON = {
    "run": (TENON, "conform"),
    "emulate": (TENON, "conform"),
    "test": ("ctest",),
    "faults": (BUILD / "tests/bin/check_faults",),
    "bench": (DEV, "bench"),
}


@functools.cache
def help_of(*command):
    ran = subprocess.run([*command, "--help"], capture_output=True, text=True, check=False)
    return ran.stdout + ran.stderr


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text))


def entries_of(command, usage):
    """The paragraphs of a list of commands that are about this one."""
    return "".join(re.findall(rf"^  {re.escape(command)}\b.*\n(?: {{4}}.*\n)*", usage, re.M))


def help_of_tenon(command, *_):
    if command.startswith("-"):
        return help_of(TENON)
    return entries_of(command, help_of(TENON)) and help_of(TENON, command)


def help_of_dev(command, *rest):
    own = entries_of(command, help_of(DEV))
    words = re.findall(r"\w+", own)
    if command == "bench" and rest and re.fullmatch("[a-z]+", rest[0]) and rest[0] not in words:
        return ""
    if command in PASSED_ON:
        return own + help_of(*PASSED_ON[command]).partition("usage: ./dev COMMAND")[0]
    return own


def mistakes_in(line):
    words = re.sub(r"\s#.*|\s-- .*", "", line).split()
    while words and re.match(r"\w+=", words[0]):
        del words[0]
    match words:
        case (
            ["./dev", "exec", *rest]
            | ["mpiexec", "-n", _, *rest]
            | ["gdb", "--args", *rest]
            | ["python", "-m", "pytest", "-s", *rest]
        ):
            return mistakes_in(" ".join(rest))
        case ["tenon", _, *_]:
            known = help_of_tenon(*words[1:])
        case ["./dev", _, *_]:
            known = help_of_dev(*words[1:])
        case ["python", script, *_] if re.fullmatch(r"\w+/.*\.py", script):
            known = (ROOT / script).read_text() if (ROOT / script).exists() else ""
        case _:
            return []
    if not known:
        return [f"{line}: there is no such command"]
    unknown = flags_in(" ".join(words)) - flags_in(known) - {"--help"}
    return [f"{line}: there is no {flag}" for flag in sorted(unknown)]


def command_lines_of(page):
    scripts = [block.text.replace("\\\n", "") for block in blocks_of(page, "sh")]
    for text in scripts + spans_of(page):
        yield from re.split(r"\n|&&|\|\s|;\s|\$\(|\)", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_their_flags_exist(page):
    assert not [mistake for line in command_lines_of(page) for mistake in mistakes_in(line)]


@pytest.mark.parametrize(
    "line",
    [
        "tenon confirm",
        "tenon ops --op add",
        "TENON_BACKEND=sim ./dev exec mpiexec -n 3 tenon conform --tiers op",
        "./dev tests",
        "./dev run --sanitize",
        "./dev bench kernel",
        "./dev bench kernels --round 5",
        "python samples/models/gpt3.py",
        "python samples/models/gpt2.py --words 40",
    ],
)
def test_a_wrong_line_is_noticed(line):
    assert len(mistakes_in(line)) == 1
