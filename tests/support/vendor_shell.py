"""Runs the real `tenon`, and builds against it, as a vendor would."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["TENON_BINARY_DIR"])


class Shell:
    """Starts in an empty folder, with `tenon` on its PATH and no TENON_* variable."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("TENON_", "GTEST_"))
        }
        self.environment["PATH"] = f"{BUILD / 'bin'}:{os.environ['PATH']}"
        self.environment["TMPDIR"] = str(folder.parent)
        self.environment["BUILD"] = str(BUILD)

    def __call__(self, command, status=0):
        """Gives what it printed, on both streams."""
        ran = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert ran.returncode == status, f"{command}\n{ran.stdout}"
        return ran.stdout

    def refusal(self, command):
        """The one line of a wrong call."""
        message = self(command, status=2)
        assert message.startswith("tenon: ") and message.count("\n") == 1, message
        return message


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "work").mkdir()
    return Shell(tmp_path / "work")
