"""Draws kernels.svg from the row of performance.md that compares run times with Numba's."""

import math
import re
from pathlib import Path

HERE = Path(__file__).parent
ROW, LEFT, PER_DOUBLING, TICKS = 18, 170, 56, (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)


def x_of(ratio):
    return round(LEFT + PER_DOUBLING * math.log2(ratio / TICKS[0]), 1)


def main():
    page = (HERE.parent / "performance.md").read_text("utf-8")
    parts = re.search(r"^\| Loop kernels: run time, over Numba .*", page, re.M)[0]
    kernels = sorted((float(n), name) for name, n in re.findall(r"`(\w+)` ([\d.]+)", parts))
    bottom, width = 40 + ROW * len(kernels), x_of(TICKS[-1]) + 40
    shapes = [f'<text x="{LEFT}" y="20" font-weight="bold">Run time over Numba\'s</text>']
    for tick in TICKS:
        x, colour = x_of(tick), "#333" if tick == 1 else "#ddd"
        shapes.append(f'<path d="M{x} 32V{bottom}" stroke="{colour}"/>')
        shapes.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{tick:.2g}x</text>')
    for row, (ratio, name) in enumerate(kernels):
        y, colour = 44 + ROW * row, "#2a7f62" if ratio <= 1 else "#4a6fa5"
        shapes.append(f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{name}</text>')
        shapes.append(
            f'<path d="M{x_of(1)} {y}H{x_of(ratio)}" stroke="{colour}" stroke-width="12"/>'
        )
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        "</svg>\n",
    ]
    (HERE / "kernels.svg").write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    main()
