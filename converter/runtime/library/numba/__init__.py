"""Numba's functions, classes and containers, staged from their Python with Numba's meaning."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from converter.python import origins
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.library import numpy


def rules_in_force() -> ModuleType | None:
    """Plug Numba into the runtime, if the program has imported it. Numba is optional."""
    if sys.modules.get("numba") is None:
        return None
    if rules := sys.modules.get(name := f"{__name__}.rules"):
        return rules
    return importlib.import_module(name) if numpy.rules_in_force() else None


def is_compiled(callee: object) -> bool:
    """Whether one of Numba's decorators has made it of a Python function that can be staged."""
    rules = rules_in_force() if origins.library_of_class(type(callee)) == "numba" else None
    return rules is not None and bool(rules.is_compiled(callee))


@precedence.CALLEES.add("Numba")
def _prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    rules = rules_in_force()  # The function that is being traced may be the first to import it.
    return rules.prepared(runtime, callee) if rules else None
