"""Packs folders, with nothing in them of who packed them or where."""

import gzip
import os
import tarfile
import time
import zipfile
from pathlib import Path

from elf import is_elf

TIME = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
ZIP_EPOCH = 315532800  # 1980


def mode_of(file: Path) -> int:
    return 0o755 if file.is_dir() or file.stat().st_mode & 0o100 or is_elf(file) else 0o644


def add_tree(archive: tarfile.TarFile, root: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = mode_of(root.parent / entry.name)
        return entry.replace(mtime=TIME, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    archive.add(root, root.name, filter=anonymous)


def write_tar_gz(root: Path, target: Path, level: int) -> None:
    with (
        gzip.GzipFile(target, "wb", level, mtime=TIME) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        add_tree(archive, root)


def write_tar_xz(root: Path, target: Path) -> None:
    with tarfile.open(target, "w:xz", preset=1) as archive:
        add_tree(archive, root)


def write_zip(root: Path, files: list[Path], target: Path, level: int) -> None:
    date = time.gmtime(max(TIME, ZIP_EPOCH))[:6]
    with zipfile.ZipFile(target, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(str(file.relative_to(root)), date)
            entry.external_attr = (0o100000 | mode_of(file)) << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, level)
