"""NumPy's functions, operators and methods on staged values."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from converter.backends.unsupported import has_old_numpy


def rules_in_force() -> ModuleType | None:
    """Plug NumPy into the runtime, if the program has imported it. NumPy is optional."""
    if sys.modules.get("numpy") is None:
        return None
    if rules := sys.modules.get(name := f"{__name__}.rules"):
        return rules
    return None if has_old_numpy() else importlib.import_module(name)
