"""NumPy's functions, operators and methods on staged values."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType


def rules_in_force() -> ModuleType | None:
    """Plug NumPy into the runtime, if the program has imported it. NumPy is optional."""
    if sys.modules.get("numpy") is None:
        return None
    return sys.modules.get(name := f"{__name__}.rules") or importlib.import_module(name)
