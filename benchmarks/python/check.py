"""Runs conformance on a device, then times it beside PyTorch, and writes one report.

Arguments that are not listed here go to `tenon conform`.
"""

import argparse
import dataclasses
import html
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import compare
from sides import HEADINGS, Timing

GPU_BACKENDS = ("cuda", "hip", "level_zero")
TENON = Path(sys.executable).with_name("tenon")


def first_usable_gpu() -> str:
    import tenon

    reasons = []
    for name in GPU_BACKENDS:
        try:
            return tenon.device(name).type
        except tenon.SetupError as error:
            reasons.append(str(error))
    print("check: found no GPU. Name another backend with --backend.", *reasons, sep="\n  ")
    sys.exit(2)


def timings_section(timings: list[Timing], lines: list[str]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        "<section><h2>Timings</h2>"
        + "".join(f"<p>{html.escape(line)}</p>" for line in lines)
        + f"<table>{row('th', HEADINGS)}"
        + "".join(row("td", timing.cells()) for timing in timings)
        + "</table></section>"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__, allow_abbrev=False)
    parser.add_argument("--backend", default=os.environ.get("TENON_BACKEND"))
    parser.add_argument(
        "--report", type=Path, default=Path("tenon-report"), help="writes REPORT.html and .json"
    )
    compare.add_options(parser)
    options, for_conformance = parser.parse_known_args()
    backend = options.backend or first_usable_gpu()
    os.environ["TENON_BACKEND"] = backend
    if not os.access(options.report.parent, os.W_OK):
        parser.error(f"cannot write to {options.report.parent}")

    # Beside the report, so that renaming puts each file in place whole.
    with tempfile.TemporaryDirectory(dir=options.report.parent) as folder:
        page, data = Path(folder, "report.html"), Path(folder, "report.json")
        command = [str(TENON), "conform", "--html", str(page), "--json", str(data)]
        status = subprocess.call([*command, *for_conformance])
        if status not in (0, 1):
            return status
        timings, lines = compare.compare(backend, options)
        before, end, after = page.read_text("utf-8").rpartition("</body>")
        page.write_text(before + timings_section(timings, lines) + end + after, "utf-8")
        report = json.loads(data.read_text("utf-8"))
        report["timings"] = {"summary": lines, "rows": [dataclasses.asdict(t) for t in timings]}
        data.write_text(json.dumps(report), "utf-8")
        for file in (page, data):
            print("Wrote", file.replace(f"{options.report}{file.suffix}"))
    return 1 if status != 0 or any(timing.error for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
