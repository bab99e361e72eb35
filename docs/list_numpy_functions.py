"""Writes numpy-functions.md from the converter's table. It needs SciPy and all three frameworks.

python docs/list_numpy_functions.py
"""

import contextlib
import importlib
import itertools
import pkgutil
import re
from pathlib import Path

import jax
import numpy as np

from converter.frameworks.jax import versions
from converter.frameworks.jax.foreign import slopes
from converter.runtime.library import numpy
from converter.runtime.library.numpy import listing
from converter.runtime.library.scipy import definitions, solvers

FRAMEWORKS = {"JAX": "jax", "PyTorch": "torch", "TensorFlow": "tensorflow"}
INTRODUCTION = """\
# NumPy and SciPy functions

These functions are staged. On JAX, any other that is pure is
[converted or runs on the host](scipy.md). Elsewhere it raises `StagingError` with its name.
[NumPy and Numba](numpy.md) has the rules.
`python docs/list_numpy_functions.py` writes this page.
"""
ABOUT_SCIPY = """\
## SciPy

An option that a staged routine lacks, and a routine that is not here, take
[the next way](scipy.md#three-ways). The methods of `rv_continuous` and `rv_discrete` are staged
for [the common distributions](scipy.md#distributions-and-special-functions).
"""


def has_gradient(function):
    """Whether JAX can differentiate it by all its floats, for some kind of arguments."""
    vector, matrix, pivots = np.full(3, 0.5), np.eye(3), np.arange(3, dtype=np.int32)
    calls = [(lambda *x: function(*x), [x] * n) for x in (vector, matrix) for n in (1, 2, 3, 4)]
    calls += [(function, [vector, vector[1:]])]
    calls += [(lambda x: function(x, 3), [vector]), (lambda x: function(2, x), [vector])]
    calls += [(lambda a, b, c=c: function((a, c), b), [matrix] * 2) for c in (False, pivots)]
    for call, arguments in calls:
        try:
            jax.eval_shape(call, *arguments)
        except Exception:  # It takes other arguments.
            continue
        with contextlib.suppress(NotImplementedError, TypeError, ValueError):
            jax.eval_shape(lambda *x, call=call: jax.jvp(call, x, x), *arguments)
            return True
        return False
    return False


def slopes_of(name):
    known = [slope is not None for slope in slopes.slopes_of(name)]
    return "No" if not known else "Yes" if all(known) else "Not by every argument"


def scipys_rows(staged, layer):
    """The subpackage, the rank and the words of a way, and a name."""
    for name, (needs, titles) in staged.items():
        if needs and slopes.is_better_on_host(needs):
            yield name, 2, "JAX", "On the host", slopes_of(needs)
            if others := titles.removeprefix("JAX").removeprefix(", "):
                yield name, 0, others, "Staged", "The framework's"
            continue
        function = layer.function(needs) if needs else None
        is_smooth = function is None or has_gradient(function)
        yield name, 0, titles, "Staged", "Yes" if is_smooth else "Not by every argument"
    for module in pkgutil.iter_modules(importlib.import_module(definitions.STAGED).__path__):
        definitions.load(module.name)
    defined = {
        each.name: each
        for each in definitions.DEFINITIONS.values()
        if not re.search(r"\._[a-z]", each.name)
    }
    for name, definition in defined.items():
        gradient = "Not by every argument" if definition.draws else "Yes"
        yield name, 0, "JAX", "Staged", gradient
    for name in solvers.RULES:
        yield name, 1, "JAX", "On the host", "From its equation"
    subpackages = map(importlib.import_module, ["scipy.integrate", "scipy.optimize"])
    known = solvers.COMPILED | solvers.LONG - {"solve_bvp"}  # Its mesh has no fixed size.
    others = {f"{each.__name__}.{x}" for each in subpackages for x in known.intersection(dir(each))}
    ufuncs = listing.scipy_ufuncs()
    for name in {*others, *ufuncs} - {*staged, *defined, *solvers.RULES}:
        yield name, 2, "JAX", "On the host", slopes_of(ufuncs.get(name, name))


def tables(rows, heading, columns):
    """Each row has a module, a rank, the cells before the names, and a name."""
    lines = []
    for module, members in itertools.groupby(sorted(set(rows)), lambda row: row[0]):
        lines += [f"{heading} `{module}`", "", f"| {columns} | Functions |"]
        lines.append("|---" * (columns.count("|") + 2) + "|")
        for cells, group in itertools.groupby(members, lambda row: row[2]):
            lines.append(f"| {cells} | {' '.join(f'`{row[3]}`' for row in group)} |")
        lines.append("")
    return lines


def page():
    numpy.rules_in_force()
    layers = {
        title: importlib.import_module(f"converter.frameworks.{package}").BACKEND.numpy_layer()
        for title, package in FRAMEWORKS.items()
    }
    numpys, staged = [], {}
    for name, needs in listing.names().items():
        titles = [title for title, layer in layers.items() if listing.is_staged(needs, layer)]
        if titles and name.startswith("scipy."):
            staged[name] = needs, ", ".join(titles)
        elif titles:
            module, _, function = f"np.{name}".rpartition(".")
            numpys.append((module, -len(titles), ", ".join(titles), function))
    scipys = []
    with versions.with_64_bits():
        for name, rank, *cells in scipys_rows(staged, layers["JAX"]):
            _, subpackage, rest = name.split(".", 2)
            scipys.append((f"scipy.{subpackage}", (rank, -len(cells[0])), " | ".join(cells), rest))
    lines = [INTRODUCTION, *tables(numpys, "##", "On"), ABOUT_SCIPY]
    return "\n".join(lines + tables(scipys, "###", "On | How | Gradient"))


if __name__ == "__main__":
    Path(__file__).with_name("numpy-functions.md").write_text(page(), "utf-8")
