"""Which functions are staged, and on which frameworks. The manual's list is made from this."""

from __future__ import annotations

import importlib

import numpy as np

from converter.backends.numpy_layer import NumpyLayer
from converter.runtime.library.numpy import (
    calls,  # noqa: F401  # It fills the tables.
    looping,
)
from converter.runtime.library.numpy.table import DEFINED, HANDLERS, TABLE, real_function

#: What these need of a layer, where that is not a function of their own name.
_BUILT_ON = {
    "diag": "diagflat",
    "divmod": "floor_divide",
    "modf": "trunc",
    "unique": "argsort",
    "unique_values": "argsort",
}


def _ufuncs(module: str, prefix: str) -> dict[str, str]:
    """Each by its public name, with the name that a layer knows it by."""
    members = vars(importlib.import_module(module)).items()
    found = {name: f for name, f in members if isinstance(f, np.ufunc) and not name.startswith("_")}
    return {prefix + name: prefix + ufunc.__name__ for name, ufunc in found.items()}


def names() -> dict[str, str | None]:
    """Each function that may be staged, with what it needs of a layer."""
    own = dict.fromkeys((*HANDLERS, *looping.NAMES))
    tabled = {name: DEFINED[name][1] if name in DEFINED else name for name in TABLE}
    every = _ufuncs("numpy", "") | scipy_ufuncs() | own | tabled
    return {name: needs for name, needs in (every | _BUILT_ON).items() if real_function(name)}


def scipy_ufuncs() -> dict[str, str]:
    return _ufuncs("scipy.special", "scipy.special.")


def is_staged(needs: str | None, layer: NumpyLayer) -> bool:
    return needs is None or layer.function(needs) is not None
