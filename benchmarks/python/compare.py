"""Times ops on a device, beside PyTorch on the same one. The two take turns, and must agree."""

import argparse
import re
import sys

from device_rows import ROWS
from sides import HEADINGS, Side, SideError, Timing, summary, time_row

TORCH_DEVICES = {"cuda": "cuda", "hip": "cuda", "level_zero": "xpu", "cpu": "cpu"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--torch-python", default="python3", help="a Python that has PyTorch")
    parser.add_argument("--rows", default="", help="only the ops that this pattern finds")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    parser.add_argument(
        "--divide-sizes", dest="shrink", metavar="N", type=int, default=1, help="of the large ops"
    )


def open_peer(backend: str, options: argparse.Namespace) -> tuple[list[Side], str]:
    """PyTorch's side, if there is one, and a sentence on it."""
    name, _, index = backend.partition(":")
    if name not in TORCH_DEVICES:
        return [], f"PyTorch has no device that matches {name}, so there are no ratios."
    device = TORCH_DEVICES[name] + (f":{index}" if index else "")
    try:
        peer = Side(options.torch_python, "device_rows", "torch", device, options.shrink)
        return [peer], f"Beside PyTorch {peer.ask('version')}, both called from Python."
    except (OSError, SideError) as error:
        return [], f"There are no ratios, as {options.torch_python} cannot run PyTorch ({error})."


def compare(backend: str, options: argparse.Namespace) -> tuple[list[Timing], list[str]]:
    """Prints each row as it is measured. Gives them, and the lines of the summary."""
    peer, note = open_peer(backend, options)
    sides = [Side(sys.executable, "device_rows", "tenon", backend, options.shrink), *peer]
    layout = "{:9}{:40}{:10}{:>12}{:>13}  {}"
    print(layout.format(*HEADINGS))
    timings = []
    for number, row in enumerate(ROWS):
        if re.search(options.rows, row.title):
            timings.append(time_row(number, row, sides, options.rounds))
            print(layout.format(*timings[-1].cells()), flush=True)
    for side in sides:
        side.close()
    lines = [note, *summary(timings)]
    print("", *lines, sep="\n")
    return timings, lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", help="a plugin's name, perhaps with :index")
    add_options(parser)
    options = parser.parse_args()
    timings, _ = compare(options.backend, options)
    if not timings:
        parser.error(f"--rows {options.rows} finds no op")
    return 1 if any(timing.error for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
