"""Follows docs/tutorial.md, block by block.

sh           is run. It must succeed, or exit with 1 if it ends in `# fails`.
text         is looked for in the output of the last commands. `...` stands for anything.
cpp, python  is written to the file that its first line names.
diff         edits the file that its first line names. A line `...` parts its hunks.
"""

import os
import sys
from pathlib import Path

from pages import ROOT, blocks_of, expect


def run(shell, commands):
    """The next commands start in the folder and with the variables that these leave."""
    state = shell.folder.parent / "state"
    script = f"trap 'env -0 > \"{state}\"' EXIT\n{commands.replace(' && ', '; ')}"
    output = shell(script, status=int(commands.endswith("# fails\n")))
    shell.environment = dict(entry.split("=", 1) for entry in state.read_text().split("\0")[:-1])
    shell.folder = Path(shell.environment["PWD"])
    return output


def edit(path, hunks):
    text = path.read_text()
    for hunk in hunks.split("\n...\n"):
        old, new = (
            "".join(line[1:] + "\n" for line in hunk.splitlines() if line[0] in signs)
            for signs in (" -", " +")
        )
        assert text.count(old) == 1, f"{path} should have once:\n{old}"
        text = text.replace(old, new)
    path.write_text(text)


def activate_environment(shell):
    """One in which Tenon is importable, and pip needs no index."""
    prefix = shell.folder.parent / "venv"
    shell(f"'{sys.executable}' -m venv --without-pip --system-site-packages '{prefix}'")
    shell.environment |= {
        "PATH": f"{prefix / 'bin'}:{shell.environment['PATH']}",
        "PYTHONPATH": f"{os.environ['TENON_BINARY_DIR']}/python",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of build_isolation
        "PIP_NO_CACHE_DIR": "1",
        "CXXFLAGS": "-Werror",
    }


def test_the_tutorials_commands_and_code_give_the_output_that_it_shows(shell):
    activate_environment(shell)
    blocks = blocks_of(ROOT / "docs/tutorial.md")
    assert {block.kind for block in blocks} == {"sh", "text", "cpp", "python", "diff"}
    output = ""
    for kind, text, _ in blocks:
        first, _, rest = text.partition("\n")
        if kind == "sh":
            output = run(shell, text)
        elif kind == "text":
            expect(output, text)
        elif kind == "diff":
            edit(shell.folder / first.removeprefix("--- "), rest)
        else:
            (shell.folder / first.split()[1]).write_text(text)
