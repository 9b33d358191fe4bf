"""Runs clang-tidy with the build's own flags, and remembers the findings.

Files that the build compiles together are read together. A result stands while a file, all that it
includes, its flags and the checks are the same. Paths are recorded relative to the checkout, so
clones share results.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "clang-tidy"
STARTED = time.time()
FINDING = re.compile(r"^(?=(?:\S+:\d+:\d+: )?(?:fatal )?error: )", re.MULTILINE)


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


@cache
def version() -> str:
    return subprocess.check_output(["clang-tidy", "--version"], text=True)


@cache
def system_flags(compiler: str, language: str) -> list[str]:
    """Makes clang read the libraries' headers that GCC reads, but its own intrinsics."""
    command = [compiler, "-x", language, "-E", "-v", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    folders = [Path(os.path.normpath(name)) for name in re.findall(r"^ (/\S+)$", report, re.M)]
    libc = [folder for folder in folders if (folder / "stdio.h").exists()]
    gccs_own = [folder for folder in folders if (folder / "stdarg.h").exists()]
    flags = ["-nostdlibinc"]
    flags += [f"-isystem{folder}" for folder in folders if folder not in libc + gccs_own]
    flags += [f"-idirafter{folder}" for folder in libc + gccs_own]
    # GCC's omp.h uses a form of this attribute that clang lacks.
    return [*flags, "-D__malloc__(deallocator)=__malloc__"]


def compile_flags(build: Path) -> dict[Path, list[str]]:
    """For each source file, clang's form of the flags that GCC first compiles it with.

    GPU kernels are read as the emulator builds them. The GPU plugins' own projects add host code.
    """
    name = "compile_commands.json"
    databases = [build / name, *sorted(build.glob(f"plugins/*/build/{name}"))]
    flags: dict[Path, list[str]] = {}
    for entry in (entry for path in databases for entry in json.loads(path.read_text())):
        file = Path(entry["file"])
        compiler, *words = shlex.split(entry["command"])
        if Path(compiler).name in ("nvcc", "hipcc"):
            continue
        own = [word for word in words[: words.index("-o")] if not word.startswith("-W")]
        flags.setdefault(file, own + system_flags(compiler, "c" if file.suffix == ".c" else "c++"))
    return flags


def members_of(unit: Path) -> tuple[Path, ...]:
    """The source files of a translation unit: itself, unless CMake made it to unite several."""
    if unit.parent.name != "Unity":
        return (unit,)
    return tuple(map(Path, re.findall(r'^#include "(.+)"$', unit.read_text(), re.MULTILINE)))


def run_clang_tidy(root: Path, files: tuple[Path, ...], flags: list[str]) -> tuple[str, list[Path]]:
    """Returns the findings, and the files that they depend on: none if parsing failed."""
    with tempfile.TemporaryDirectory() as folder:
        rule = Path(folder) / "rule"
        file = files[0]
        if len(files) > 1:
            # Only under this name does the analyzer look into the files that a unit includes.
            file = Path(folder) / "UnifiedSource.cpp"
            file.write_text("".join(f'#include "{name}"  // NOLINT\n' for name in files))
        command = ["clang-tidy", "--quiet", f"--config-file={root / '.clang-tidy'}"]
        command += [f"--extra-arg=-Wp,-MD,{rule}", str(file), "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0 and not result.stdout:
            return f"{file}:1:1: error: clang-tidy failed\n{result.stderr}", []
        if "clang-diagnostic-error" in result.stdout:
            return result.stdout, []
        names = rule.read_text().partition(":")[2].replace("\\\n", " ").split()
        return result.stdout, [Path(name) for name in names if not name.startswith(folder)]


def findings(root: Path, files: tuple[Path, ...], flags: list[str]) -> str:
    def relative(text: str) -> str:
        return text.replace(f"{root}/", "").replace(str(root), ".")

    settings = [version(), digest(root / ".clang-tidy"), digest(Path(__file__)), *flags]
    key = hashlib.sha256(relative("\n".join([*map(str, files), *settings])).encode()).hexdigest()
    record = CACHE / f"{key}.json"
    try:
        known = json.loads(record.read_text())
        if all(digest(root / name) == value for name, value in known["inputs"].items()):
            return str(known["findings"])
    except (OSError, ValueError):
        pass

    text, inputs = run_clang_tidy(root, files, flags)
    # A file that was edited during this run may differ from what clang read.
    if inputs and all(path.stat().st_mtime < STARTED for path in inputs):
        digests = {relative(str(path)): digest(path) for path in inputs}
        CACHE.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"inputs": digests, "findings": relative(text)}))
    return relative(text)


def check(root: Path, build: Path, sources: list[Path]) -> bool:
    """Prints the findings in `sources` and in their headers, each once. True if there are none."""
    wanted = {root / file for file in sources}
    units: dict[tuple[Path, ...], list[str]] = {}
    for unit, flags in compile_flags(build).items():
        if files := tuple(file for file in members_of(unit) if file in wanted):
            units[files] = flags
            wanted.difference_update(files)
    if unbuilt := sorted(str(file.relative_to(root)) for file in wanted):
        print(f"not part of this build, so not checked: {' '.join(unbuilt)}", flush=True)
    seen: set[str] = set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for text in pool.map(partial(findings, root), units, units.values()):
            for finding in filter(None, FINDING.split(text)):
                if (headline := finding.partition("\n")[0]) not in seen:
                    seen.add(headline)
                    print(finding, end="", flush=True)
    return not seen
