"""What a script or a build can name, read from the programs and their source. Each is one line."""

import re
import sys

from built import SOURCE, attempt, run, tenon_command

SHIPPED = ("core", "cli", "conformance", "plugins", "bridge", "python")
CODE = (".c", ".cpp", ".hpp", ".cu", ".py")
# For work on Tenon itself.
UNPROMISED_SETTINGS = {
    "TENON_BUILD_BENCHMARKS",
    "TENON_COMPILERS_PREFIX",
    "TENON_SANITIZE",
    "TENON_UNITY_BUILD",
    "TENON_WERROR",
}
# No flag or variable takes it, so each that has choices lists them.
NONSENSE = "?"


def flags_in(help_text):
    """Each with what stands for its value, if it takes one."""
    flags = r"^ +(?:(-\w)(?: \w+)?, +)?(--[\w-]+)"
    notes = r"(?: \.\.\.| REQUIRED| (?:Excludes|Needs):(?: [\w-]+)+)*"
    row = re.compile(rf"{flags}( \S+)??{notes}(?: {{2,}}|\s*$)")
    # A description that goes on in the next line is indented further.
    for line in re.findall(r"^ {1,12}-.*", help_text, re.MULTILINE):
        parsed = row.match(line)
        assert parsed, f"this row of the help cannot be read: {line!r}"
        short, long, value = parsed.groups("")
        yield from ((flag, value.strip()) for flag in (short, long) if flag)


def choices_in(message):
    listed = re.search(r"not in \{(.*)\}|expected one of (.*)|Use (.* or \w+)\.", message)
    return re.split(r", ?| or ", listed[listed.lastindex]) if listed else []


def commands():
    overview = tenon_command("--help")
    yield from (f"tenon {flag}" for flag, _ in flags_in(overview))
    for name in re.findall(r"^  ([a-z]+) {2,}\S", overview, re.MULTILINE):
        yield f"tenon {name}"
        for flag, value in flags_in(tenon_command(name, "--help")):
            yield f"tenon {name} {flag}{' VALUE' if value else ''}"
            if "|" in value:
                yield from (f"tenon {name} {flag} {one}" for one in value.split("|"))
            elif value:
                # With a backend that does not exist, nothing runs or is written.
                refusal = attempt(name, flag, NONSENSE, "--no-such-flag", TENON_BACKEND="none")
                yield from (f"tenon {name} {flag} {one}" for one in choices_in(refusal.stderr))
    for flag in choices_in(tenon_command("conform", "--gtest_none", status=2)):
        yield f"tenon conform {flag.replace('=', ' VALUE')}"


def bundle_flags():
    ran = run([sys.executable, "-B", SOURCE / "benchmarks/python/check.py", "--help"])
    assert ran.returncode == 0, ran.stderr
    options = ran.stdout.partition("\noptions:")[2]
    return [f"check {flag}{' VALUE' if value else ''}" for flag, value in flags_in(options)]


def shipped_code(root):
    for folder in SHIPPED:
        for path in (root / folder).rglob("*"):
            is_test = path.stem.endswith("_test") or "tests" in path.relative_to(root).parts
            if path.suffix in CODE and not is_test:
                yield path


def variable_names(root=SOURCE):
    """Every string in the code that is only TENON_SOMETHING, unless the SDK declares that name."""
    headers = "\n".join(path.read_text() for path in (root / "sdk_include").rglob("*.h*"))
    declared = re.sub(r"/\*(?s:.*?)\*/|//.*", "", headers)
    code = " ".join(path.read_text() for path in shipped_code(root))
    return set(re.findall(r'"(TENON_\w+)"', code)) - set(re.findall(r"TENON_\w+", declared))


def variables():
    for name in variable_names():
        yield f"variable {name}"
        refusal = attempt("conform", "--list", "--op", "ALLOC-5", **{name: NONSENSE})
        yield from (f"variable {name} {one}" for one in choices_in(refusal.stderr))


def plugin_options():
    for block in re.split(r"\n(?=\S)", tenon_command("backends")):
        plugin = block.split()[0]
        for name, expected in re.findall(r"^  option (\w+)=.*?: (.*)", block, re.MULTILINE):
            yield f"option {plugin}.{name}"
            if expected.startswith("one of "):
                choices = choices_in(f"expected {expected}")
                yield from (f"option {plugin}.{name} {one}" for one in choices)
    for path in shipped_code(SOURCE):
        for names in re.findall(r"kGroupOptions\[\] = \{(.*?)\}", path.read_text(), re.DOTALL):
            plugin = path.relative_to(SOURCE / "plugins").parts[0]
            yield from (f"group option {plugin}.{name}" for name in re.findall(r'"(\w+)"', names))


def cmake_settings(root=SOURCE):
    paths = [root / "CMakeLists.txt", *root.glob("cmake/*.cmake")]
    paths += [*root.glob("plugins/*/CMakeLists.txt"), *root.glob("plugins/*/*.cmake")]
    text = "\n".join(path.read_text() for path in paths)
    calls = re.findall(r"^ *(option|set|find_\w+)\((TENON_\w+)([^)]*)", text, re.MULTILINE)
    names = {
        name
        for command, name, rest in calls
        if (
            re.search(r"\bCACHE (?!INTERNAL)", rest) if command == "set" else "NO_CACHE" not in rest
        )
    }
    return [f"cmake {name}" for name in names - UNPROMISED_SETTINGS]
