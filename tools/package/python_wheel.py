"""Writes the wheel. The folder of the package `tenon` is also the SDK's prefix."""

import base64
import csv
import hashlib
import shutil
from pathlib import Path

from archives import write_zip
from licences import write_licences
from portable import Libraries, platform_tag
from project import DISTRIBUTION, PROJECT, SOURCE, VERSION, core_metadata
from staging import copy_sdk, stage_python_package


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


def entry_points() -> str:
    groups = {"console_scripts": PROJECT["scripts"], **PROJECT["entry-points"]}
    return "\n".join(
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for group, entries in groups.items()
    )


def add_cmake_signpost(site: Path) -> None:
    folder = site / f"{DISTRIBUTION}.data/data/share/cmake/Tenon"
    folder.mkdir(parents=True)
    shutil.copy(SOURCE / "cmake/TenonConfigOfEnvironment.cmake", folder / "TenonConfig.cmake")
    shutil.copy(site / "tenon/lib/cmake/Tenon/TenonConfigVersion.cmake", folder)


def replace_link(library: Path) -> None:
    """A wheel holds no symbolic links. For `-ltenon`, a linker script does as well."""
    target = library.readlink()
    library.unlink()
    library.write_text(f"/* GNU ld script */\nINPUT({target})\n")


def write_record(site: Path, files: list[Path], record: Path) -> None:
    with record.open("w", newline="", encoding="utf-8") as stream:
        rows = csv.writer(stream, lineterminator="\n")
        for file in files:
            data = file.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.writerow([file.relative_to(site), f"sha256={digest}", len(data)])
        rows.writerow([record.relative_to(site), "", ""])


def write_wheel(build: Path, sdk: Libraries, work: Path, level: int) -> Path:
    site = work / "site"
    libraries = copy_sdk(sdk, site / "tenon")
    stage_python_package(build, site, libraries)
    add_cmake_signpost(site)
    replace_link(site / "tenon/lib/libtenon.so")
    files = files_in(site)

    info = site / f"{DISTRIBUTION}.dist-info"
    texts = info / "licenses"
    licence = write_licences(site / "tenon", libraries.shipped, texts)
    fields = [f"License-File: {file.relative_to(texts)}" for file in files_in(texts)]
    metadata = core_metadata([f"License-Expression: {licence}", *fields])
    (info / "METADATA").write_text(metadata, "utf-8")
    tag = f"cp312-abi3-{platform_tag(site)}"
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: tenon {VERSION}\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    (info / "entry_points.txt").write_text(entry_points())
    files += files_in(info)
    write_record(site, files, info / "RECORD")

    wheel = work / f"{DISTRIBUTION}-{tag}.whl"
    write_zip(site, [*files, info / "RECORD"], wheel, level)
    return wheel
