"""NumPy's functions, operators and methods on staged values."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from converter.backends.unsupported import has_old_numpy

_RULES = f"{__name__}.rules"
_OF_GENERATORS = "converter.runtime.library.random.rules"
_OF_PANDAS = "converter.runtime.library.tabular.frames"


def rules_in_force() -> ModuleType | None:
    """Plug NumPy into the runtime, if the program has imported it. NumPy is optional."""
    if sys.modules.get("numpy") is None:
        return None
    if _OF_GENERATORS not in sys.modules:
        if has_old_numpy():
            return None
        importlib.import_module(_RULES)
        importlib.import_module(_OF_GENERATORS)
    if _OF_PANDAS not in sys.modules and hasattr(sys.modules.get("pandas"), "DataFrame"):
        importlib.import_module(_OF_PANDAS)
    return sys.modules[_RULES]
