"""Makes docs/report.png, the README's picture: the report on its plugin with the wrong kernel.

    ./dev build tenon && ./dev exec python tests/docs/picture.py

It needs Debian's chromium and pngquant.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from pages import ROOT
from readme_plugin import WRONG_KERNEL, set_out

FILTER = "--tier runtime,kernel"
SIZE = "1100,900"


def report_in(folder):
    commands = set_out(folder, WRONG_KERNEL)
    assert FILTER in commands
    commands = commands.replace(FILTER, f"{FILTER} --html report.html --artifacts failures")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TENON_")}
    ran = subprocess.run(["bash", "-e", "-c", commands], cwd=folder, env=plain, check=False)
    assert ran.returncode == 1, "the run should fail"
    # The picture leaves out this machine's folders, and is otherwise the report as it was written.
    report = folder / "report.html"
    text = report.read_text().replace(shutil.which("tenon"), "tenon").replace(str(folder), ".")
    report.write_text(text)
    return report


with tempfile.TemporaryDirectory() as name:
    folder = Path(name).resolve()
    shot = folder / "shot.png"
    browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
    options = [f"--user-data-dir={folder}/browser", f"--window-size={SIZE}", f"--screenshot={shot}"]
    subprocess.run([*browser, *options, report_in(folder)], check=True)
    target = ROOT / "docs/report.png"
    subprocess.run(["pngquant", "--force", "--nofs", "--output", target, "64", shot], check=True)
