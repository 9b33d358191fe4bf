"""A user's machine: the system's compiler, and nothing of the checkout in its variables."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TENON_BINARY_DIR"])
PACKAGERS = Path(os.environ["TENON_PACKAGING_PREFIX"])
# Each folder of the checkout by itself, since the checkout's own path may be as short as /tenon.
FORBIDDEN = [*(f"{entry}/" for entry in CHECKOUT.iterdir() if entry.is_dir()), f"{BUILD}/"]


@dataclass(frozen=True)
class Machine:
    variables: dict[str, str]

    def having(self, **variables):
        return Machine(self.variables | {name: str(value) for name, value in variables.items()})

    def with_first_on_path(self, folder):
        return self.having(PATH=f"{folder}:{self.variables['PATH']}")

    def with_package_index(self):
        wanted = re.compile(r"PIP_.*|.*_PROXY|SSL_CERT_.*|REQUESTS_CA_BUNDLE|HOME", re.IGNORECASE)
        return self.having(**{k: v for k, v in os.environ.items() if wanted.fullmatch(k)})

    def run(self, *command, status=0, cwd=None):
        """Returns all that it printed."""
        result = subprocess.run(
            list(map(str, command)),
            env=self.variables,
            cwd=cwd or self.variables["TMPDIR"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def run_apart(self, *command):
        """Also checks that no process even looks for a library in the checkout, or loads a C++
        runtime other than the system's."""
        with tempfile.TemporaryDirectory() as folder:
            output = self.having(LD_DEBUG="libs", LD_DEBUG_OUTPUT=f"{folder}/log").run(*command)
            log = "".join(file.read_text() for file in Path(folder).iterdir())
        loaded = set(re.findall(r"calling init: (.*)", log))
        assert any("/libtenon.so." in path for path in loaded)
        assert [path for path in FORBIDDEN if path in log] == []
        (runtime,) = {Path(path).resolve() for path in loaded if "libstdc++" in path}
        assert runtime.is_relative_to("/usr") or runtime.is_relative_to("/lib")
        return output

    def cmake(self, source, build, *options):
        self.run("cmake", "-G", "Ninja", "-S", source, "-B", build, *options)
        self.run("cmake", "--build", build)

    def exports_of(self, library):
        symbols = self.run("nm", "--dynamic", "--defined-only", "--format=posix", library)
        return [line.split()[0] for line in symbols.splitlines()]


def files_in(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def mentions_of_the_checkout(folder):
    contents = ((file, file.read_bytes()) for file in files_in(folder))
    return [(file, path) for file, data in contents for path in FORBIDDEN if path.encode() in data]
