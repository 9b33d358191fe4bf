"""Draws each row's ratio as a dot on a logarithmic axis. Sizes of one op share a line."""

import html
import math
import re

from sides import Timing

LEFT, DOUBLING, LINE = 300, 80, 16
TICKS = (0.5, 1, 2, 4, 8, 16, 32)
COLOURS = ("#0969da", "#d1570f")


def x_of(ratio: float) -> int:
    return round(LEFT + DOUBLING * math.log2(min(max(ratio, TICKS[0]), TICKS[-1]) / TICKS[0]))


def text(x: int, y: int, words: str, anchor: str, colour: str = "#1f2328") -> str:
    return (
        f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{html.escape(words)}</text>'
    )


def draw(runs: dict[int, list[Timing]]) -> str:
    """`runs` has the timings for each number of threads."""
    lines: dict[str, list[tuple[int, float]]] = {}
    for series, timings in enumerate(runs.values()):
        for timing in timings:
            name = (
                timing.name
                if timing.group != "kernels"
                else re.sub(r" \d+(x\d+)+", "", timing.name)
            )
            label = f"{timing.group}: {name}" + (", bfloat16" if timing.dtype == "bfloat16" else "")
            if timing.ratio:
                lines.setdefault(label, []).append((series, timing.ratio))
    width, height = x_of(TICKS[-1]) + 30, LINE * (len(lines) + 4)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(LEFT - 10, LINE, "PyTorch's time over Tenon's; a dot for each size", "end"),
    ]
    for series, threads in enumerate(runs):
        words = f"● {threads} thread{'s' * (threads > 1)}"
        parts.append(text(LEFT + 90 * series, LINE, words, "start", COLOURS[series]))
    for tick in TICKS:
        stroke = "#1f2328" if tick == 1 else "#d1d9e0"
        parts.append(f'<path d="M{x_of(tick)} {2.5 * LINE}V{height - LINE}" stroke="{stroke}"/>')
        parts.append(text(x_of(tick), 2 * LINE + 2, f"{tick}x", "middle"))
    for number, (label, dots) in enumerate(lines.items()):
        y = LINE * (number + 3)
        parts.append(text(LEFT - 10, y + 4, label, "end"))
        parts.append(f'<path d="M{LEFT} {y}H{x_of(TICKS[-1])}" stroke="#eef1f4"/>')
        parts += [
            f'<circle cx="{x_of(ratio)}" cy="{y - 2 + 4 * series}" r="3" fill="{COLOURS[series]}"/>'
            for series, ratio in dots
        ]
    return "\n".join([*parts, "</svg>\n"])
