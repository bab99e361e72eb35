"""Writes numpy-functions.md from the converter's table. It needs SciPy and all three frameworks.

python docs/list_numpy_functions.py
"""

import importlib
import itertools
from pathlib import Path

from converter.runtime.library import numpy
from converter.runtime.library.numpy import listing

FRAMEWORKS = {"JAX": "jax", "PyTorch": "torch", "TensorFlow": "tensorflow"}
INTRODUCTION = """\
# NumPy and SciPy functions

These functions take traced values. Any other raises `StagingError` with its name, as does an
argument that the framework's counterpart lacks. [NumPy and Numba](numpy.md) has the rules.
`python docs/list_numpy_functions.py` writes this page.
"""


def page():
    numpy.rules_in_force()
    layers = {
        title: importlib.import_module(f"converter.frameworks.{package}").BACKEND.numpy_layer()
        for title, package in FRAMEWORKS.items()
    }
    rows = []
    for name, needs in listing.names().items():
        module, _, function = (name if name.startswith("scipy.") else f"np.{name}").rpartition(".")
        if titles := [title for title, layer in layers.items() if listing.is_staged(needs, layer)]:
            rows.append((module, -len(titles), ", ".join(titles), function))
    lines = [INTRODUCTION]
    for module, members in itertools.groupby(sorted(rows), lambda row: row[0]):
        lines += [f"## `{module}`", "", "| On | Functions |", "|---|---|"]
        for titles, group in itertools.groupby(members, lambda row: row[2]):
            lines.append(f"| {titles} | {' '.join(f'`{row[3]}`' for row in group)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("numpy-functions.md").write_text(page(), "utf-8")
