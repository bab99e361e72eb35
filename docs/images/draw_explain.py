"""Draws explain.svg. Run it as `python docs/images/draw_explain.py`; it needs JAX."""

import io
import os
from pathlib import Path

import jax.numpy as jnp
from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from converter import explain


def root(a, steps=2, verbose=False):
    x = a
    while jnp.abs(x * x - a) > 1e-5:
        for _ in range(steps):
            x = (x + a / x) / 2
    if verbose:
        print(x)
    return clip(x, 10.0)


def clip(x, limit):
    if x > limit:
        x = limit + jnp.log(x / limit)
    return x


# Rich's own template fetches a font from the web.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" width="620" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{
    font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace;
    font-size: {char_height}px;
}}
{styles}
</style>
<defs>
{lines}
</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">
{matrix}
</g>
</g>
</svg>
"""

if __name__ == "__main__":
    os.chdir(Path(__file__).parent)  # So that the picture shows a short path.
    explanation = explain(root, jnp.float32(2))
    width = max(map(len, explanation.text.splitlines())) + 2
    console = Console(file=io.StringIO(), record=True, width=width)
    console.print(explanation)
    console.save_svg(
        "explain.svg", title="", theme=DIMMED_MONOKAI, code_format=TEMPLATE, unique_id="explain"
    )
