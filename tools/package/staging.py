"""The folders that the packages are made of."""

import functools
import os
import re
import shutil
from pathlib import Path

from portable import Libraries, binaries_in
from project import output_of

NO_CACHES = shutil.ignore_patterns("__pycache__")


def mend_links(root: Path) -> None:
    """In the docs, a link to a header goes to include/, and one to other source becomes text."""
    docs = root / "share/doc/tenon"

    def mended(page: Path, link: re.Match[str]) -> str:
        text, path, anchor = link.groups("")
        if (page.parent / path).exists():
            return link[0]
        in_checkout = os.path.relpath(page.parent / path, docs)
        header = root / re.sub("^(sdk_include|core/include)/", "include/", in_checkout)
        if header.is_relative_to(root / "include") and header.exists():
            return f"[{text}]({os.path.relpath(header, page.parent)}{anchor})"
        return text

    link = re.compile(r"(?<![\w\]])\[([^][]+)\]\(([\w./-]*[./][\w./-]*)(#[\w-]*)?\)")
    for page in docs.rglob("*.md"):
        text = link.sub(functools.partial(mended, page), page.read_text("utf-8"))
        page.write_text(text, "utf-8")


def stage_sdk(build: Path, root: Path) -> Libraries:
    """Installs the build, so that it needs nothing outside `root` but the system's libraries."""
    output_of("cmake", "--install", build, "--prefix", root)
    mend_links(root)
    libraries = Libraries(root / "lib", build)
    for binary in binaries_in(root):
        libraries.adopt(binary)
    return libraries


def copy_sdk(libraries: Libraries, root: Path) -> Libraries:
    """Of hard links, so a file may be added or removed, but not changed."""
    shutil.copytree(libraries.folder.parent, root, symlinks=True, copy_function=os.link)
    return libraries.for_copy_in(root / "lib")


def stage_python_package(build: Path, site: Path, libraries: Libraries) -> None:
    shutil.copytree(build / "python/tenon", site / "tenon", ignore=NO_CACHES, dirs_exist_ok=True)
    shutil.copy(build / "python/_tenon_site.py", site)
    for binary in sorted(site.glob("tenon/_*.so")):
        libraries.adopt(binary)
