"""What the SDK takes from the Python environment that it is installed in, and the `tenon` command.

This is outside the package so that the command starts without loading the library, and it keeps
to syntax that old Pythons read so that it can refuse them.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

if sys.version_info < (3, 12):  # noqa: UP036
    raise ImportError(
        f"tenon needs Python 3.12 or later, and {sys.executable} is {sys.version.split()[0]}. "
        "Install tenon-sdk into an environment of a later Python."
    )


def plugin_folders() -> list[Path]:
    """Each `tenon_plugins` that an installer wrote on the import path, in that path's order."""

    def has_installed_plugins(site: Path) -> bool:
        # Python puts the working directory, or the script's, on its path unasked.
        try:
            return (
                site.is_absolute()
                and (site / "tenon_plugins").is_dir()
                and not site.samefile(os.curdir)
                and any(site.glob("*.dist-info"))
            )
        except OSError:
            return False

    sites = [Path(entry) for entry in sys.path if isinstance(entry, str)]
    return [site / "tenon_plugins" for site in sites if has_installed_plugins(site)]


def main() -> None:
    """Replaces this process with the binary, so that signals and the exit status are its own."""
    import signal

    # Python ignores these, and that would outlast exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # The variables as they were given: in the C locale, Python sets LC_CTYPE.
    given = Path("/proc/self/environ").read_bytes().split(b"\0")
    variables = {name: value for name, _, value in (x.partition(b"=") for x in given) if name}
    if folders := [bytes(folder) for folder in plugin_folders() if ":" not in str(folder)]:
        path = [variables.get(b"TENON_PLUGIN_PATH", b""), *folders]
        variables[b"TENON_PLUGIN_PATH"] = b":".join(filter(None, path))
    binary = Path(__file__).with_name("tenon") / "bin/tenon"
    try:
        os.execve(binary, [str(binary), *sys.argv[1:]], variables)
    except OSError as error:
        print(
            f"tenon: cannot run {binary}: {error.strerror}. Install tenon-sdk again.",
            file=sys.stderr,
        )
        sys.exit(2)
