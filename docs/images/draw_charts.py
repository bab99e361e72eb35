"""Draws kernels.svg and calibration.svg from the figures in performance.md."""

import math
import re
from pathlib import Path

HERE = Path(__file__).parent
LEFT, WIDTH = 170, 400
OURS, OTHERS = "#2a7f62", "#4a6fa5"


def draw(name, title, bars, ticks, unit, origin, row=18):
    """On a logarithmic axis. Each bar is a label, a value, a colour and the text at its end."""

    def x_of(value):
        return round(LEFT + WIDTH * math.log(value / ticks[0], ticks[-1] / ticks[0]), 1)

    bottom = 40 + row * len(bars)
    shapes = [f'<text x="{LEFT}" y="20" font-weight="bold">{title}</text>']
    for tick in ticks:
        x, colour = x_of(tick), "#333" if tick == origin else "#ddd"
        shapes.append(f'<path d="M{x} 32V{bottom}" stroke="{colour}"/>')
        label = f"{tick:.3g}{unit}"
        shapes.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{label}</text>')
    for at, (label, value, colour, end) in enumerate(bars):
        y, x = 36 + row * at + row // 2, x_of(value)
        shapes.append(f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{label}</text>')
        bar = f'd="M{x_of(origin)} {y}H{x}" stroke="{colour}" stroke-width="{row * 2 // 3}"'
        shapes.append(f"<path {bar}/>")
        shapes += [f'<text x="{x + 6}" y="{y + 4}">{end}</text>'] if end else []
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}"'
        f' height="{bottom + 28}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        "</svg>\n",
    ]
    (HERE / name).write_text("\n".join(lines), "utf-8")


def main():
    page = (HERE.parent / "performance.md").read_text("utf-8")
    parts = re.search(r"^\| Loop kernels: run time, over Numba .*", page, re.M)[0]
    kernels = sorted((float(n), name) for name, n in re.findall(r"`(\w+)` ([\d.]+)", parts))
    bars = [(name, ratio, OURS if ratio <= 1 else OTHERS, "") for ratio, name in kernels]
    draw("kernels.svg", "Run time over Numba's", bars, [1 / 64, 1 / 16, 1 / 4, 1, 4], "x", 1)

    fits = re.findall(r"^\| Fitting the river model: (.*?) \| ([\d.]+) s", page, re.M)
    bars = [(x, float(n), OURS if x == "converter" else OTHERS, f"{n} s") for x, n in fits]
    title = "Time to fit the model (logarithmic scale)"
    draw("calibration.svg", title, bars, [0.01, 0.1, 1, 10, 100], " s", 0.01, row=30)


if __name__ == "__main__":
    main()
