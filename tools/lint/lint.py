"""Checks the layout of the project's files and runs the linters over them."""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parents[2]
C_SOURCES = (".c", ".cpp", ".cu")
C_HEADERS = (".h", ".hpp", ".cl")  # and what else is formatted, but not analysed by itself
# What stands for a release. Checksums forbid the edits that a later linter would ask for.
FROZEN = re.compile(r"tests/compatibility/(\w+/\d+\.\d+/.*|cxx/program_\d+_\d+\.cpp)")


def run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def project_files(under: list[Path]) -> list[Path]:
    """The files that git tracks or would add, relative to the root."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    listing = subprocess.check_output([*command, *map(Path.resolve, under)], cwd=ROOT, text=True)
    return sorted({Path(name) for name in listing.split("\0") if (ROOT / name).is_file()})


def is_test(file: Path) -> bool:
    return "tests" in file.parts or file.stem.startswith("test_") or file.stem.endswith("_test")


def is_shell(file: Path) -> bool:
    with (ROOT / file).open("rb") as stream:
        return file.suffix == ".sh" or re.match(rb"#!.*\b(ba)?sh\b", stream.readline()) is not None


def check_whitespace(file: Path, fix: bool) -> bool:
    """A text file has no trailing spaces, and ends in exactly one newline."""
    text = (ROOT / file).read_bytes()
    if not text or b"\0" in text or file.is_relative_to("tests/fuzz/findings"):
        return True
    lines = text.split(b"\n")
    wanted = b"\n".join(line.rstrip() for line in lines).rstrip() + b"\n"
    if text == wanted:
        return True
    if fix:
        (ROOT / file).write_bytes(wanted)
        return True
    for number, line in enumerate(lines, 1):
        if line != line.rstrip():
            print(f"{file}:{number}: trailing whitespace")
    if not text.endswith(b"\n") or text.endswith(b"\n\n"):
        print(f"{file}:{len(lines)}: the file should end in exactly one newline")
    return False


def check_crate(manifest: Path, build: Path) -> bool:
    options = ["--quiet", "--frozen", "--all-targets", "--target-dir", str(build / "clippy")]
    command = ["cargo-clippy", "clippy", *options, "--manifest-path", str(manifest)]
    return subprocess.run([*command, "--", "-Dwarnings"], cwd=ROOT, check=False).returncode == 0


def as_built(file: Path, build: Path) -> Path:
    """The package is whole only in the build folder, beside its generated files."""
    return build / file if file.is_relative_to("python") else file


def checks(files: list[Path], build: Path, fix: bool) -> dict[str, Callable[[], bool]]:
    c_files = [file for file in files if file.suffix in C_SOURCES + C_HEADERS]
    c_sources = [file for file in files if file.suffix in C_SOURCES]
    python = [file for file in files if file.suffix == ".py"]
    stubs = [file for file in files if file.suffix == ".pyi"]
    rust = [file for file in files if file.suffix == ".rs"]
    manifests = {folder / "Cargo.toml" for file in rust for folder in file.parents}
    crates = [manifest for manifest in manifests if (ROOT / manifest).exists()]
    typed = [as_built(file, build) for file in python if not is_test(file)]
    ruff_format = ["ruff", "format", "-q", *([] if fix else ["--diff"])]
    clang_format = ["-i"] if fix else ["--dry-run", "--Werror"]
    return {
        "whitespace": lambda: [check_whitespace(file, fix) for file in files].count(False) == 0,
        "clang-format": lambda: run(["clang-format", *clang_format], c_files),
        "ruff check": lambda: run(["ruff", "check", "-q", "--fix" if fix else "--no-fix"], python),
        "ruff format": lambda: run(ruff_format, python + stubs),
        "mypy": lambda: run(["mypy", "--no-error-summary"], typed),
        "shellcheck": lambda: run(["shellcheck", "-x"], list(filter(is_shell, files))),
        "rustfmt": lambda: run(["rustfmt", "--edition=2024", *([] if fix else ["--check"])], rust),
        "clippy": lambda: all(check_crate(manifest, build) for manifest in crates),
        "clang-tidy": lambda: tidy.check(ROOT, build, c_sources),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--fix", action="store_true", help="mend layout, and what ruff can")
    parser.add_argument("paths", type=Path, nargs="*", help="files and folders; by default all")
    arguments = parser.parse_args()
    try:
        files = project_files(arguments.paths)
    except (OSError, subprocess.CalledProcessError):
        parser.error("git could not list the files to check")
    if not files or not all(path.exists() for path in arguments.paths):
        parser.error("a path names none of the project's files")

    files = [file for file in files if not FROZEN.fullmatch(file.as_posix())]
    failed = []
    for name, check in checks(files, arguments.build, arguments.fix).items():
        print(f"lint: {name}", flush=True)
        if not check():
            failed.append(name)
    print(f"lint: failed: {', '.join(failed)}" if failed else f"lint: {len(files)} files are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
