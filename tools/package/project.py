"""What the checkout says about the project."""

import re
import subprocess
import tomllib
from collections.abc import Iterable
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((SOURCE / "pyproject.toml").read_text("utf-8"))["project"]
(VERSION,) = re.findall(r"project\(Tenon VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())
# How the names of the wheel, its .dist-info and the source distribution begin.
DISTRIBUTION = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"


class PackagingError(Exception):
    """Says why no package can be made, and what to do."""


def output_of(*command: str | Path) -> str:
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except subprocess.CalledProcessError as error:
        raise PackagingError(f"{' '.join(map(str, command))} failed:\n{error.stderr}") from error


def core_metadata(more_fields: Iterable[str]) -> str:
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Classifier: {classifier}" for classifier in PROJECT["classifiers"]),
        *more_fields,
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*fields, "", (SOURCE / PROJECT["readme"]).read_text("utf-8")])
