"""Gathers the licences of what a package holds, from the records of the conda environment."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from portable import ENVIRONMENT
from project import PROJECT, SOURCE, VERSION, PackagingError

# Their code is in our binaries, or their headers among ours.
COMPILED_IN = ("cli11", "dlpack", "eigen", "nanobind", "nlohmann_json")
CUDA_RUNTIME = ("cuda-runtime", "", "LicenseRef-NVIDIA-CUDA", "https://docs.nvidia.com/cuda/eula/")
# conda has it in libgcc's package, under libgcc's licence, which is not its own.
QUADMATH = "libquadmath"

type Record = dict[str, Any]


def recipe_files(record: Record) -> Path:
    folder = Path(record.get("extracted_package_dir", "")) / "info"
    if not (folder / "about.json").is_file():
        raise PackagingError(
            f"the licence of {record['name']} is in conda's package cache, which has been cleaned. "
            f"Remove {ENVIRONMENT}, and it will be installed again."
        )
    return folder


def copy_texts(record: Record, target: Path) -> None:
    target.mkdir()
    if (texts := recipe_files(record) / "licenses").is_dir():
        shutil.copytree(texts, target, dirs_exist_ok=True)
    for file in record["files"]:
        if file.startswith("share/licenses/"):
            shutil.copy(ENVIRONMENT / file, target)
    if not any(target.iterdir()):
        raise PackagingError(f"{record['name']} would be shipped, but comes with no licence text")


def describe_quadmath(record: Record, target: Path) -> tuple[str, str, str, str]:
    """Writes its licence and where its source is, from its package's record. Returns its row."""
    target.mkdir()
    shutil.copy(Path(__file__).with_name("LGPL-2.1.txt"), target / "COPYING.LIB")
    release = f"gcc-{record['version']}"
    source = f"https://ftp.gnu.org/gnu/gcc/{release}/{release}.tar.gz"
    package = f"conda-forge's package {record['subdir']}/{record['fn']}"
    (target / "SOURCE").write_text(
        f"{QUADMATH} is under the GNU Lesser General Public License, version 2.1 or later.\n"
        f"Its source is the folder {QUADMATH}/ of\n  {source}\n"
        f"The recipe and the patches that built it are in info/recipe/ of\n  {package}\n"
        "Tenon renames the library and sets its search path, and changes none of its code.\n"
        "A build of your own may replace it, under the same file name.\n"
    )
    return QUADMATH, record["version"], "LGPL-2.1-or-later", source


def write_licences(root: Path, shipped: Iterable[Path], target: Path) -> str:
    """For the tree at `root`, which holds those files of the environment.

    Returns the SPDX expression that covers it all.
    """
    target.mkdir(parents=True)
    shutil.copy(SOURCE / "LICENSE", target)
    paths = (ENVIRONMENT / "conda-meta").glob("*.json")
    records = {record["name"]: record for record in map(json.loads, map(Path.read_bytes, paths))}
    files = {str(f.relative_to(ENVIRONMENT)) for f in shipped if f.is_relative_to(ENVIRONMENT)}
    quadmath = {file for file in files if Path(file).name.startswith(f"{QUADMATH}.")}

    def owners_of(some: set[str]) -> set[str]:
        return {name for name, record in records.items() if not some.isdisjoint(record["files"])}

    rows = [("tenon", VERSION, PROJECT["license"], "")]
    for name in sorted({*owners_of(files - quadmath), *COMPILED_IN}):
        record = records[name]
        copy_texts(record, target / name)
        if record["license"].startswith("GPL-3.0"):
            # GCC's packages have only their exception to it.
            binutils = recipe_files(records[f"binutils_impl_{record['subdir']}"])
            shutil.copy(binutils / "licenses/COPYING3", target / name)
        about = json.loads((recipe_files(record) / "about.json").read_bytes())
        rows.append((name, record["version"], record["license"], about.get("home", "")))
    if quadmath:
        (owner,) = owners_of(quadmath)
        rows.append(describe_quadmath(records[owner], target / QUADMATH))
    if (root / "lib/tenon/libtenon_cuda.so").exists():
        rows.append(CUDA_RUNTIME)
    (target / "packages.txt").write_text("".join("\t".join(row).rstrip() + "\n" for row in rows))
    expressions = dict.fromkeys(row[2] for row in rows)
    return " AND ".join(f"({each})" if " OR " in each else each for each in expressions)
